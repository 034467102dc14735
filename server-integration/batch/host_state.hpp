// What the server knows of a host.
#pragma once

#include <map>
#include <set>

#include "common/model/duration.hpp"
#include "common/model/job.hpp"
#include "common/wire/host.pb.h"

namespace sublet::server {

// A host that the server does not switch is always on.
enum class Power { on, off, starting, set_aside };
std::string_view power_name(Power power);

bool is_virtual_machine(const pb::SlotDescription& slot);

inline const std::string& exec_host_for(const pb::SlotDescription& slot) {
  return slot.ip().empty() ? slot.name() : slot.address();
}

// The name under which another site is kept among the hosts. No machine can have it.
inline std::string host_for_site(std::string_view site) { return "@" + std::string(site); }
inline bool is_for_a_site(std::string_view host) { return host.starts_with('@'); }
inline std::string site_of_host(const std::string& host) { return host.substr(1); }

struct HostState {
  pb::HostDescription description;
  bool connected = false;
  std::vector<pb::SlotReport> slots;  // in the description's order; down while it is not connected
  // By bootable slot: what it runs, or has been told to run. Kept while the host is away.
  std::map<std::string, pb::Assignment> assignments;
  struct {
    bool is_unsettled = false;  // the host has yet to say what became of the assignment
    std::string leaving;        // the image that it may still be running until then
    Time ready_at{};            // when the boot ended, or is expected to
  } boot;
  // That have not ended: each job's number, and which of its parts. Only in a virtual cluster can a
  // job have several.
  std::set<std::pair<JobNumber, int>> parts;
  pb::FromHost::Reclaims reclaims;
  pb::Owners owners;
  pb::Gauges gauges;
  struct {
    Power state = Power::on;
    std::string note;
    Milliseconds start_time{};
    Time ready_at{};
    bool is_expected = false;  // it is starting, and no daemon of an earlier start can connect
    bool is_retiring = false;  // it takes no more jobs
  } power;

  const std::string& name() const { return description.name(); }
  // Why the card is out of service; empty if it is not.
  std::string_view trouble_with(int card) const {
    return card < gauges.card_troubles_size() ? gauges.card_troubles(card) : std::string_view();
  }
  // The host in the server's own directory is not: it cannot be cut off, and needs no lease.
  bool is_remote() const { return !description.link_address().empty(); }
  bool is_bare() const { return description.source() == pb::HostDescription::METAL; }
  bool is_rented() const { return description.source() == pb::HostDescription::CLOUD; }
  bool is_switched() const { return is_bare() || is_rented(); }
  bool is_site() const { return description.source() == pb::HostDescription::SITE; }
  // Of a host that is switched, which has one slot.
  const pb::Assignment& assignment() const {
    return assignments.empty() ? pb::Assignment::default_instance() : assignments.begin()->second;
  }
  // What stands for the slot's report while its daemon gives none.
  pb::SlotReport absent(const pb::SlotDescription& slot) const;
};

struct NodeRef {
  const HostState& host;
  int slot;

  const pb::SlotDescription& description() const { return host.description.slots(slot); }
  const pb::SlotReport& report() const { return host.slots[slot]; }
};

}  // namespace sublet::server
