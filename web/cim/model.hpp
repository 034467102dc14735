#pragma once

#include <set>

#include "web/call.hpp"
#include "web/cim/schema.hpp"

namespace sublet::web::cim {

struct Name {
  Kind kind;
  std::string key;  // the value of its class's own key

  auto operator<=>(const Name&) const = default;
};

// In the order of the association's ends.
using Link = std::array<Name, 2>;

// The cluster as one user may see it, for the length of one request. It asks the server only for
// what it comes to need.
class Model {
 public:
  static constexpr std::size_t most_jobs = 20'000;

  explicit Model(const Session& session) : session_(session) {}

  std::vector<Name> names(Kind kind);
  bool exists(const Name& name);
  // By the properties' names, with null for what is unknown. Times are in seconds.
  Json keys_of(const Name& name);
  Json properties_of(const Name& name);

  std::vector<Link> links(const Association& association);
  std::vector<Link> links_of(const Association& association, const Name& name);

 private:
  struct Job {
    pb::JobSummary summary;
    Json attributes;
    std::set<std::string> resources;
    std::set<std::string> hosts;  // while it runs
  };
  using Host = pb::Survey::Host;
  using Hosts = std::vector<const Host*>;

  void load_hosts();
  void load_jobs(const std::string& id, const std::string& states = "");
  Job job_of(pb::JobSummary summary);
  const std::map<std::string, Json>& queues();
  const std::map<std::string, Job>& jobs();

  Json of_cluster();
  Json of_resource(const std::string& name);
  Json of_queue(const std::string& name);
  Json of_job(const Job& job) const;
  Hosts hosts_of_queue(const std::string& name);
  std::vector<Name> partners(const Association& association, const Name& second);

  const Session& session_;
  std::optional<pb::Survey> survey_;
  std::map<std::string, const Host*> hosts_;
  std::map<std::string, std::string> hosts_by_slot_;
  std::map<std::string, Hosts> resources_;
  std::optional<std::map<std::string, Json>> queues_;
  std::map<std::string, Job> jobs_;      // by id
  std::set<std::string> loaded_states_;  // "" for all
};

}  // namespace sublet::web::cim
