// `sublet site`, `sublet metal` and `sublet cloud`: the further sources of nodes.
#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "common/model/host_range.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Source = pb::HostDescription::Source;
using Verb = pb::SourceCommand::Verb;
using Show = void (*)(const pb::SourceList&, bool json);

pb::SourceList send(const Command::Text& dir, Source source, Verb verb,
                    const std::vector<std::string>& names = {}) {
  pb::Request request;
  pb::SourceCommand& command = *request.mutable_source_command();
  command.set_source(source);
  command.set_verb(verb);
  command.mutable_names()->Assign(names.begin(), names.end());
  return wire::Client(found_dir(dir)).call(request).sources();
}

void show_sites(const pb::SourceList& list, bool json) {
  Json entries = Json::array();
  Rows rows{{"SITE", "LINK", "HOSTS", "CPUS", "FREE FOR US", "RUNNING", "QUEUED", "OURS THERE",
             "THEIRS HERE", "NOTE"}};
  for (const pb::SourceList::Site& site : list.sites()) {
    const auto known = [&site](std::uint64_t count) {
      return site.connected() ? Json(count) : Json();
    };
    const auto shown = [&site](std::uint64_t count) {
      return site.connected() ? std::to_string(count) : "-";
    };
    entries.push_back({{"name", site.name()},
                       {"connected_to", site.connected()},
                       {"connected_from", site.visits()},
                       {"hosts", known(site.hosts())},
                       {"cpus", known(site.cpus())},
                       {"offered_cpus", known(site.offered_cpus())},
                       {"running_jobs", known(site.running_jobs())},
                       {"queued_jobs", known(site.queued_jobs())},
                       {"jobs_there", site.jobs_there()},
                       {"jobs_here", site.jobs_here()},
                       {"note", or_null(site.note())}});
    constexpr std::array links{"down", "out", "in", "both"};
    rows.push_back({site.name(), links[(site.connected() ? 1 : 0) + (site.visits() ? 2 : 0)],
                    shown(site.hosts()), shown(site.cpus()), shown(site.offered_cpus()),
                    shown(site.running_jobs()), shown(site.queued_jobs()),
                    std::to_string(site.jobs_there()), std::to_string(site.jobs_here()),
                    printable(site.note())});
  }
  if (json) return print_json(entries);
  print(entries.empty() ? "There are no other sites; `sublet site reload` reads sites.toml.\n"
                        : table(rows));
}

Json as_json(const pb::SourceList::Machine& machine) {
  return {{"name", machine.name()},
          {"power", machine.power()},
          {"image", or_null(machine.image())},
          {"jobs", machine.jobs()},
          {"note", or_null(machine.note())}};
}

void show_metal(const pb::SourceList& list, bool json) {
  Json entries = Json::array();
  Rows rows{{"HOST", "POWER", "IMAGE", "JOBS", "NOTE"}};
  for (const pb::SourceList::Machine& machine : list.machines()) {
    entries.push_back(as_json(machine));
    rows.push_back({machine.name(), machine.power(), or_dash(machine.image()),
                    std::to_string(machine.jobs()), printable(machine.note())});
  }
  if (json) return print_json(entries);
  print(entries.empty() ? "There is no bare metal; `sublet metal reload` reads metal.toml.\n"
                        : table(rows));
}

void show_cloud(const pb::SourceList& list, bool json) {
  Json pools = Json::array();
  Rows pool_rows{{"POOL", "TENANT", "WORKERS", "MIN", "MAX", "NOTE"}};
  for (const pb::SourceList::Pool& pool : list.pools()) {
    pools.push_back({{"name", pool.name()},
                     {"tenant", or_null(pool.tenant())},
                     {"workers", pool.workers()},
                     {"min", pool.least()},
                     {"max", pool.most()},
                     {"trouble", or_null(pool.trouble())}});
    pool_rows.push_back({pool.name(), or_dash(pool.tenant()), std::to_string(pool.workers()),
                         std::to_string(pool.least()), std::to_string(pool.most()),
                         printable(pool.trouble())});
  }
  Json workers = Json::array();
  Rows worker_rows{{"HOST", "POWER", "INSTANCE", "JOBS", "NOTE"}};
  for (const pb::SourceList::Machine& worker : list.machines()) {
    workers.push_back(as_json(worker));
    workers.back().update({{"pool", worker.pool()}, {"instance", worker.instance()}});
    worker_rows.push_back({worker.name(), worker.power(), worker.instance(),
                           std::to_string(worker.jobs()), printable(worker.note())});
  }
  if (json) return print_json({{"pools", pools}, {"workers", workers}});
  print(pools.empty() ? "There are no pools; `sublet cloud reload` reads cloud.toml.\n"
                      : table(pool_rows));
  if (!workers.empty()) print("\n" + table(worker_rows));
}

void add_list_and_reload(Command group, Source source, const std::string& what,
                         const std::string& file, Show show) {
  const Command listing = group.add("list", "Show " + what);
  listing.action([source, show, &dir = listing.dir_option(), &json = listing.json_flag()] {
    show(send(dir, source, pb::SourceCommand::LIST), json);
  });
  const Command reloading = group.add("reload", fmt::format("Apply the server's DIR/{}", file));
  reloading.footer("The server stores what it has read, and reads the file at no other time.");
  reloading.action([source, show, &dir = reloading.dir_option()] {
    show(send(dir, source, pb::SourceCommand::RELOAD), false);
  });
}

void add_site_commands(Command group) {
  constexpr Source source = pb::HostDescription::SITE;
  add_list_and_reload(group, source, "the other sites, and how busy they are", "sites.toml",
                      show_sites);
  const Command key = group.add("key", "Print what other sites know this one by; it is no secret");
  key.action([&dir = key.dir_option()] {
    const std::string text = send(dir, source, pb::SourceCommand::LIST).key();
    if (text.empty()) fail("this cluster is on no network; run `sublet server init` first");
    print(text + "\n");
  });
  const Command forget = group.add("forget", "Give up a site that will not come back");
  forget.footer(
      "Our jobs there are requeued, and its jobs here are deleted. If that site does still run\n"
      "ours, they run twice.");
  forget.action([&site = forget.operand("SITE", "Its name"), &dir = forget.dir_option()] {
    send(dir, source, pb::SourceCommand::FORGET, {lower_case(site)});
  });
}

void add_retry(Command group, Source source, const std::string& summary, const std::string& operand,
               const std::string& help) {
  const Command retry = group.add("retry", summary);
  retry.action([source, &names = retry.operand(operand, help), &dir = retry.dir_option()] {
    send(dir, source, pb::SourceCommand::RETRY, expand_host_range(names));
  });
}

}  // namespace

void add_source_commands(Command sublet) {
  add_site_commands(sublet.group("site", "Share jobs with other sites"));

  const Command metal = sublet.group("metal", "Boot diskless machines when jobs need them");
  add_list_and_reload(metal, pb::HostDescription::METAL,
                      "the machines, their power and their images", "metal.toml", show_metal);
  add_retry(metal, pb::HostDescription::METAL, "Return machines that were set aside to service",
            "HOSTS", "One host, or several as in m[01-16]");

  const Command cloud = sublet.group("cloud", "Start workers in a cloud when jobs need them");
  add_list_and_reload(cloud, pb::HostDescription::CLOUD, "the pools, and their workers",
                      "cloud.toml", show_cloud);
  add_retry(cloud, pb::HostDescription::CLOUD,
            "End the pause of a pool whose workers did not start", "POOL", "Its name");
}

}  // namespace sublet::cli
