#include <algorithm>

#include "cli/explanation/text.hpp"
#include "cli/sublet/cluster_status.hpp"
#include "cli/sublet/commands.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

std::string describe(const pb::Reclaim& reclaim) {
  const std::string user = printable(reclaim.user());
  if (reclaim.by_login()) return fmt::format("reclaimed while {} is logged in", user);
  if (reclaim.until() == 0) return fmt::format("reclaimed by {} until it is released", user);
  return fmt::format("reclaimed by {} until {}", user, format_moment(reclaim.until()));
}

std::string summary_of(const pb::ClusterStatus::Slot& slot) {
  constexpr int most_named = 4;
  std::vector<std::string> jobs;
  for (const auto& job : slot.jobs()) {
    if (jobs.size() == most_named)
      return fmt::format("{} and {} more", join(jobs, ", "), slot.jobs_size() - most_named);
    std::vector<std::string> facts;
    if (!job.user().empty()) facts.push_back(printable(job.user()));
    facts.push_back(fmt::format("{} CPU{}", job.cpus(), job.cpus() == 1 ? "" : "s"));
    if (job.own_slot()) facts.push_back(job.image().empty() ? "own slot" : printable(job.image()));
    if (job.state() == "S") facts.emplace_back("stopped");
    jobs.push_back(fmt::format("{} ({})", job.id(), join(facts, ", ")));
  }
  return jobs.empty() ? "-" : join(jobs, ", ");
}

std::string slots_as_text(const Host& host, std::string_view indent) {
  Rows rows{{"SLOT", "DRIVER", "PRIORITY", "QUEUE", "STATE", "JOBS"}};
  const bool has_bootable =
      std::ranges::any_of(host.description().slots(), &pb::SlotDescription::bootable);
  if (has_bootable) rows[0].insert(rows[0].end() - 1, "IMAGE");
  std::string notes;
  for (int index = 0; index < host.slots_size(); ++index) {
    const pb::SlotDescription& slot = host.description().slots(index);
    const pb::SlotReport& report = host.slots(index).report();
    rows.push_back(
        {slot.name(), slot.driver(),
         slot.preempt().empty() ? slot.priority()
                                : fmt::format("{} ({})", slot.priority(), slot.preempt()),
         slot.queue().empty() ? "-" : slot.queue(), report.state(), summary_of(host.slots(index))});
    if (has_bootable) {
      const std::string& image = report.image().name();
      rows.back().insert(rows.back().end() - 1, image.empty() ? "-" : printable(image));
    }
    if (report.note().empty() || !host.connected()) continue;
    notes += fmt::format("{}{}: {}\n", indent, slot.name(), printable_lines(report.note(), "    "));
  }
  return table(rows, indent) + notes;
}

std::string cards_as_text(const Host& host, const CardHolders& holders) {
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  Rows rows{{"GPU", "MODEL", "UUID", "STATE", "JOB"}};
  for (int index = 0; index < host.description().cards_size(); ++index) {
    const pb::Card& card = host.description().cards(index);
    const std::string job = holder_of(host, index, holders);
    const char* state = job.empty() ? "free" : "in use";
    if (!trouble_with(host, index).empty()) state = "out of service";
    rows.push_back({std::to_string(index), or_dash(card.model()), or_dash(card.uuid()),
                    host.connected() ? state : "down", or_dash(job)});
  }
  return rows.size() == 1 ? "" : table(rows, "  ");
}

// From the node attribute gpu_status: "gpu[0]=NAME=VALUE;...,gpu[1]=...".
void add_holders(CardHolders& holders, const pb::Objects::Object& node) {
  constexpr std::string_view key = "gpu_job=";
  const auto& attributes = node.attributes();
  const auto host = std::ranges::find(attributes, "host", &pb::Attribute::name);
  const auto status = std::ranges::find(attributes, "gpu_status", &pb::Attribute::name);
  if (host == attributes.end() || status == attributes.end()) return;
  int index = 0;
  for (const std::string_view card : split(status->value(), ',')) {
    for (const std::string_view field : split(card, ';')) {
      if (field.starts_with(key)) holders[{host->value(), index}] = field.substr(key.size());
    }
    ++index;
  }
}

std::string host_as_text(const Host& host, const CardHolders& card_holders) {
  const pb::HostDescription& description = host.description();
  const std::vector<std::string> holders = holders_of(host);
  std::string holding = holders.empty() ? "idle" : "held by " + join(holders, " and ");
  if (!host.connected()) holding = "its daemon is not connected (`sublet up` starts it)";
  if (is_without_power(host)) holding = host.power();
  if (host.revoked()) holding = "revoked";
  if (host.slots().empty())
    return fmt::format("Login node {}: {}\n", description.name(),
                       host.connected() ? "up" : holding);
  std::string text = fmt::format("Host {}: {} CPUs, {}, sharing {}; {}\n{}", description.name(),
                                 description.cpus(), approximate_size(description.memory()),
                                 description.sharing(), holding, slots_as_text(host, "  "));
  text += cards_as_text(host, card_holders);
  for (const std::string& remark : remarks_on(host)) text += fmt::format("  Note: {}\n", remark);
  for (const std::string& warning : description.warnings())
    text += fmt::format("  Note: {}\n", printable(warning));
  return text;
}

}  // namespace

pb::ClusterStatus fetch_status(const os::ClusterDir& dir) {
  pb::Request request;
  request.mutable_status();
  return wire::Client(dir).call(request).status();
}

CardHolders fetch_card_holders(const os::ClusterDir& dir, const pb::ClusterStatus& cluster) {
  const auto has_cards = [](const Host& host) { return host.description().cards_size() > 0; };
  if (std::ranges::none_of(cluster.hosts(), has_cards)) return {};
  pb::Request request;
  request.mutable_manage()->set_kind(pb::Manage::NODE);
  const pb::Reply reply = wire::Client(dir).call(request);
  CardHolders holders;
  for (const auto& node : reply.objects().objects()) add_holders(holders, node);
  return holders;
}

std::vector<std::string> remarks_on(const Host& host) {
  std::vector<std::string> remarks;
  if (is_without_power(host) && !host.slots(0).report().note().empty())
    remarks.push_back(printable(host.slots(0).report().note()));
  if (host.drained()) remarks.push_back(host.note());
  if (!host.gauges().illness().empty())
    remarks.push_back("its health check fails: " + printable(host.gauges().illness()));
  for (int card = 0; card < host.gauges().card_troubles_size(); ++card) {
    if (const std::string& trouble = host.gauges().card_troubles(card); !trouble.empty())
      remarks.push_back(fmt::format("GPU {} is out of service: {}", card, printable(trouble)));
  }
  if (host.lending_stopped()) remarks.emplace_back("its owner has stopped lending it");
  for (const pb::Reclaim& reclaim : host.reclaims()) remarks.push_back(describe(reclaim));
  return remarks;
}

void status(const os::ClusterDir& dir, bool json) {
  const pb::ClusterStatus cluster = fetch_status(dir);
  const CardHolders holders = fetch_card_holders(dir, cluster);
  if (json) {
    Json hosts = Json::array();
    for (const Host& host : cluster.hosts()) hosts.push_back(host_as_json(host, holders));
    return print_json({{"server", cluster.server()},
                       {"directory", dir.path().string()},
                       {"queued_jobs", cluster.queued_jobs()},
                       {"held_jobs", cluster.held_jobs()},
                       {"trouble", or_null(cluster.trouble())},
                       {"hosts", hosts}});
  }
  print(fmt::format("Server {} in {}: {} queued, {} held\n", cluster.server(), dir.path().string(),
                    cluster.queued_jobs(), cluster.held_jobs()));
  for (const Host& host : cluster.hosts()) print(host_as_text(host, holders));
  if (!cluster.trouble().empty()) warn(cluster.trouble());
}

void list_slots(const os::ClusterDir& dir, bool json) {
  const pb::ClusterStatus cluster = fetch_status(dir);
  Json slots = Json::array();
  for (const Host& host : cluster.hosts()) {
    if (!json && host.slots_size() > 0) print(slots_as_text(host, ""));
    for (int index = 0; index < host.slots_size(); ++index)
      slots.push_back(slot_as_json(host, index));
  }
  if (json) print_json(slots);
}

}  // namespace sublet::cli
