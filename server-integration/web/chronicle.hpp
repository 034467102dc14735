#pragma once

#include "server-integration/web/takebacks.hpp"

namespace sublet::server {

// What has happened since the server started: counted for the metrics, and the latest of it in
// full for the event stream.
class Chronicle {
 public:
  Chronicle(const Batch& batch, const Takebacks& takebacks);

  // Call once they are on disk. Nobody can ask for events while the web is off.
  void add(const Effects& effects, const std::vector<pb::Takeback>& takebacks, bool keeps_events);

  pb::WebEvents events_after(std::uint64_t id, const Caller& caller) const;
  pb::Tallies tallies() const;

 private:
  pb::WebEvent& add_event(Time time);
  void count(const JobEvent& event);

  const Batch& batch_;
  const Takebacks& takebacks_;
  std::deque<pb::WebEvent> events_;
  std::uint64_t last_id_;
  pb::Tallies tallies_;
};

}  // namespace sublet::server
