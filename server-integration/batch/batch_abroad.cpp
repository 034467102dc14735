// This site's jobs at other sites.
//
// To the life cycle another site is a host without slots. So a move is an attempt like any other:
// it is stored before its order leaves, the site keeps the result until it is told to forget it,
// and a run that its snapshot lacks has never arrived. Unlike a host, a site has no lease. It
// carries on when it is cut off, and its jobs are never given up.
#include "common/wire/versions.hpp"
#include "scheduler-hooks/quotas.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

// A part of the job for each posting at this site, on just that node.
scheduler::Shape share_at_home(const Job& job, std::span<const Posting> postings) {
  scheduler::Shape share = *job.shape;
  share.parts.clear();
  for (int index = 0; const Posting& posting : postings) {
    const auto& required = job.needs_of(index++).required();
    if (!posting.site.empty()) continue;
    share.parts.push_back(
        {.demand = posting.demand, .required = {required.begin(), required.end()}});
    share.parts.back().required.push_back(posting.node);
  }
  return share;
}

// Its address stands for a node, since two sites may each have one of a name.
Part part_abroad(const Posting& posting) {
  Part part;
  part.set_is_abroad(true);
  part.set_host(host_for_site(posting.site));
  part.set_node(posting.node + part.host());
  part.set_exec_host(posting.ip.empty() ? posting.site : posting.ip);
  part.set_ip(posting.ip);
  *part.mutable_demand() = wire::to_message(posting.demand);
  return part;
}

}  // namespace

HostState& Batch::host_for(const std::string& site) {
  if (const auto known = hosts_.find(host_for_site(site)); known != hosts_.end())
    return known->second;
  pb::HostDescription description;
  description.set_name(host_for_site(site));
  description.set_source(pb::HostDescription::SITE);
  description.set_sharing(std::string(name_of(Sharing::split)));
  description.set_link_address(description.name());
  description.set_latest_protocol(wire::latest_protocol);
  return describe_host(description);
}

Submission Batch::rehearse_for_any_site(const pb::Submit& request, const Caller& caller) {
  try {
    return rehearse(request, caller, Feasibility::required);
  } catch (const Error& error) {
    if (!fits_elsewhere_ ||
        (error.fault() != Fault::exceeds_limits && error.fault() != Fault::no_route))
      throw;
    Submission submission = rehearse(request, caller, Feasibility::ignored);
    const scheduler::Shape shape = shape_of(submission.record);
    if (submission.record.has_cluster() || why_never_allowed(cluster(), shape) ||
        !fits_elsewhere_(shape))
      throw;
    submission.warnings.emplace_back("the job needs another site's nodes");
    return submission;
  }
}

bool Batch::send_abroad(JobNumber number, std::span<const Posting> postings) {
  Job& job = own_record_for(number);
  const scheduler::Shape share = share_at_home(job, postings);
  scheduler::Placement here;
  if (share.parts.empty()) {
    scheduler_.resume(number, job.shape);
  } else {
    scheduler::Decisions decisions = scheduler_.start_or_refuse(number, job.shape, share);
    if (decisions.placements.empty()) return false;
    here = std::move(decisions.placements[0]);
  }
  pb::JobRecord::Attempt attempt;
  auto next_here = here.shares.begin();
  for (const Posting& posting : postings)
    *attempt.add_parts() =
        posting.site.empty() ? part_for(*next_here++, here.ready_at) : part_abroad(posting);
  begin_attempt(job, std::move(attempt));
  return true;
}

void Batch::site_connected(const std::string& site, const pb::FromHost& snapshot) {
  HostState& host = host_for(site);
  host.connected = true;
  for (const auto& [number, index] : host.parts) jobs_.at(number).exchanges[index] = {};
  host_reported(host.name(), snapshot);
  account_for_unreported(host, snapshot, true);
  for (const auto& [number, index] : host.parts) send_revision(jobs_.at(number), host.name());
}

// A job that spans sites would keep its room at the others for as long as the link is down. It can
// do without that site's word, unless the script is there.
void Batch::site_disconnected(const std::string& site) {
  HostState& host = host_for(site);
  host.connected = false;
  for (const auto& [number, index] : std::set(host.parts)) {
    const Job& job = jobs_.at(number);
    if (job.first_part().host() != host.name() && !job.first_part().report().ran() &&
        host.parts.contains({number, index}))
      write_off(number, index, pb::RunReport::LOST, fmt::format("site {} is out of reach", site));
  }
}

void Batch::locate(const std::string& site, RunId run, const std::string& node,
                   const std::string& exec_hosts) {
  const auto index = part_on(host_for_site(site), run);
  if (!index) return;
  Part& part = jobs_.at(run.job).part(*index);
  part.set_node(node + part.host());
  part.set_exec_hosts(exec_hosts);
}

}  // namespace sublet::server
