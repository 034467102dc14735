// Hosts that are off until a job or an image needs them: bare metal, and a cloud's workers.
//
// A job is placed on such a host as on any other, but no order for it leaves until all of its hosts
// are on. So whatever goes wrong before that, the job has not run, and simply waits again.
#include "scheduler-hooks/mix.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {

void Batch::check_declarable(const pb::HostDescription& description) const {
  const std::string& name = description.name();
  if (const auto known = hosts_.find(name);
      known != hosts_.end() && known->second.description.source() != description.source())
    fail(Fault::node_exists, "the cluster has a host {} already; choose another name", name);
  if (const auto objection = objection_to(description.slots(0), name, true))
    fail(Fault::bad_value, "{}", *objection);
}

void Batch::declare_host(const pb::HostDescription& description) {
  create_queues_for(description);
  if (!hosts_.contains(description.name())) hosts_[description.name()].power.state = Power::off;
  store_assignment(describe_host(description));
}

void Batch::show_power(HostState& host, Power power, const std::string& note) {
  if (power == Power::starting && host.power.state != power)
    host.power.ready_at = now_ + host.power.start_time;
  host.power.state = power;
  host.power.note = note;
  host.power.is_expected = false;
  set_slot_report(host, 0, host.absent(host.description.slots(0)));
  effects_.switched_hosts.insert(host.name());
}

void Batch::set_power(const std::string& name, Power power, const std::string& note) {
  HostState& host = hosts_.at(name);
  const bool is_off = power != Power::starting;
  const bool forgets_image = is_off && host.assignment().has_image();
  if (forgets_image) host.assignments.begin()->second.clear_image();
  const bool was_leaving = !std::exchange(host.boot.leaving, "").empty();
  host.boot.is_unsettled = false;
  if (forgets_image || was_leaving) store_assignment(host);
  if (is_off) host.connected = false;
  show_power(host, power, note);
  host.power.is_expected = !is_off;
  is_off ? give_up_on(name, fmt::format("host {}: {}", name, note)) : publish_load(host);
}

void Batch::set_start_time(const std::string& name, Milliseconds time) {
  hosts_.at(name).power.start_time = time;
}

void Batch::set_retiring(const std::string& name, bool is_retiring) {
  HostState& host = hosts_.at(name);
  if (std::exchange(host.power.is_retiring, is_retiring) != is_retiring) publish_load(host);
}

bool Batch::can_spare(const HostState& host) const {
  if (!host.parts.empty()) return false;
  const scheduler::HostView& view = cluster().hosts.at(host.name());
  if (!scheduler::is_in_service(view, 0)) return true;
  if (view.booking || quiet_until(view, cluster().policy) > now_) return false;
  if (view.boot.image.empty()) return true;
  const scheduler::ImageCount count = count_mix(cluster()).images[view.boot.image];
  return count.serving > count.least;
}

void Batch::await_hosts(Job& job) {
  for (const Part& part : job.parts()) {
    HostState& host = hosts_.at(part.host());
    if (host.is_switched()) effects_.switched_hosts.insert(host.name());
    if (host.power.state == Power::off) show_power(host, Power::starting, "");
    if (host.power.state != Power::on) job.record.mutable_attempt()->set_awaits_hosts(true);
  }
}

// Only now are their hosts' incarnations and addresses known.
void Batch::start_awaiting_jobs(HostState& host) {
  if (host.boot.is_unsettled) *order(host.name()).mutable_assignment() = host.assignment();
  const auto is_on = [this](const Part& part) {
    return hosts_.at(part.host()).power.state == Power::on;
  };
  for (const auto& [number, which] : host.parts) {
    Job& job = jobs_.at(number);
    if (!job.record.attempt().awaits_hosts() || !std::ranges::all_of(job.parts(), is_on)) continue;
    job.record.mutable_attempt()->clear_awaits_hosts();
    for (Part& part : *job.record.mutable_attempt()->mutable_parts()) {
      part.set_incarnation(hosts_.at(part.host()).description.incarnation());
      if (const auto node = node_named(part.node()))
        part.set_exec_host(exec_host_for(node->description()));
    }
    changed(job);
    order_starts(job);
  }
}

void Batch::cancel_wait(Job& job) {
  job.record.mutable_attempt()->mutable_verdict()->set_outcome(pb::RunReport::REFUSED);
  for (int index = 0; index < job.parts().size(); ++index) {
    pb::RunReport& report = *job.part(index).mutable_report();
    report.set_phase(pb::RunReport::ENDED);
    report.set_outcome(pb::RunReport::REFUSED);
    HostState& host = hosts_.at(job.part(index).host());
    host.parts.erase({job.number(), index});
    publish_load(host);
  }
  on_run_ended(job);
}

}  // namespace sublet::server
