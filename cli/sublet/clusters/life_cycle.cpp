// `sublet cluster create`, `list`, `show`, `resize` and `delete`.
#include <unistd.h>

#include <thread>

#include "cli/sublet/clusters/output.hpp"
#include "cli/sublet/clusters/people.hpp"
#include "cli/sublet/commands.hpp"
#include "cli/sublet/moment.hpp"
#include "cli/sublet/output.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"

namespace sublet::cli {
namespace {

using namespace std::chrono_literals;
using Verb = pb::ClusterCommand;
using Node = pb::ClusterList::Node;

// Rides out a restart of the server.
pb::Reply insistently(const std::function<pb::Reply()>& call) {
  for (const auto deadline = os::uptime() + 60s;; std::this_thread::sleep_for(100ms)) {
    try {
      return call();
    } catch (const wire::Unreachable&) {
      if (os::uptime() > deadline) throw;
    }
  }
}

ClusterView find_cluster(wire::Client& client, const std::string& name) {
  const pb::ClusterList list = ask(client, Verb::LIST, name).clusters();
  if (name.empty() || list.clusters().empty())
    fail("there is no cluster '{}'; see `sublet cluster list`", printable(name));
  return list.clusters(0);
}

// Tells of its progress until it is as wanted. Nothing once the cluster that is that job is gone.
std::optional<ClusterView> follow(wire::Client& client, const std::string& name,
                                  const std::string& job,
                                  const std::function<bool(const ClusterView&)>& is_done) {
  pb::ClusterCommand watch;
  std::string said;
  for (;;) {
    const pb::ClusterList list =
        insistently([&] { return ask(client, Verb::AWAIT, name, watch); }).clusters();
    if (list.clusters().empty() || list.clusters(0).job_id() != job) return std::nullopt;
    const ClusterView& cluster = list.clusters(0);
    if (is_done(cluster)) return cluster;
    watch.set_progress(cluster.progress());
    // A forecast's countdown is no news.
    const std::string line = progress_of(cluster);
    const std::string gist = line.substr(0, line.find(". Expected"));
    if (cluster.state() != "ending" && std::exchange(said, gist) != gist)
      os::write_all(STDERR_FILENO, fmt::format("{}: {}\n", cluster.name(), line));
  }
}

[[noreturn]] void fail_with_comment(wire::Client& client, const std::string& what,
                                    const std::string& job) {
  pb::Request request;
  request.mutable_list_jobs()->set_job(job);
  request.mutable_list_jobs()->set_full(true);
  std::string why = "the server's log says why";
  try {
    const pb::Reply reply = client.call(request);
    for (const pb::JobSummary& summary : reply.jobs().jobs()) {
      for (const pb::Attribute& attribute : summary.attributes()) {
        if (attribute.name() == "comment") why = attribute.value();
      }
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::unknown_job) throw;
  }
  fail("{}. {}", what, why);
}

struct Creation {
  explicit Creation(Command command)
      : name(command.operand("NAME", "For the cluster; its nodes are NAME-1, NAME-2...")),
        image(command.option("--image", "IMAGE", "What the nodes run; see `sublet image list`")),
        nodes(command.option("--nodes", "N",
                             "How many (default: 1); or as for qsub, such as 2:debian13+1:win11")),
        cpus(command.option("--cpus", "N", "Of each node (default: 1)")),
        memory(command.option("--memory", "SIZE", "Of each node, such as 4gb")),
        walltime(command.option("--walltime", "DURATION", "When it ends by itself, such as 14d")),
        start(command.option("--start", "TIME", "Book it for '2027-03-01 08:00', or +2h")),
        queue(command.option("--queue", "QUEUE", "Whose hosts it gets (default: the server's)")),
        never_preempted(command.flag("--never-preempted", "Keep to hosts that no owner reclaims")),
        network(command.option("--network", "NAME", "A named network, instead of a private one")),
        subnet(command.option("--subnet", "SUBNET", "Of the private network, such as 10.0.0.0/24")),
        nat(command.flag("--nat", "Let the private network reach the outside")),
        groups(
            command.repeated_option("--group", "A,B", "The Unix groups whose users are members")),
        members(command.option("--members", "FILE", "Lines of NAME, or of NAME and an SSH key")),
        login(
            command.flag("--login", "Add a login node, with SSH for the members and root for you")),
        keys(command.repeated_option("--ssh-key", "FILE",
                                     "Yours (with --login, by default ~/.ssh/id_*.pub)")),
        volume(command.option("--volume", "NAME",
                              "Keep /shared and the homes there; made if it is new")),
        user_data(command.option("--user-data", "FILE", "For cloud-init in a whole disk")) {}

  const std::string& name;
  const Command::Text& image;
  const Command::Text& nodes;
  const Command::Text& cpus;
  const Command::Text& memory;
  const Command::Text& walltime;
  const Command::Text& start;
  const Command::Text& queue;
  const bool& never_preempted;
  const Command::Text& network;
  const Command::Text& subnet;
  const bool& nat;
  const std::vector<std::string>& groups;
  const Command::Text& members;
  const bool& login;
  const std::vector<std::string>& keys;
  const Command::Text& volume;
  const Command::Text& user_data;
};

std::string node_spec(const Creation& wish) {
  std::string sizes;
  if (wish.cpus) sizes += fmt::format(":ppn={}", parse_count("--cpus", *wish.cpus));
  if (wish.memory) sizes += ":mem=" + canonical_size(*wish.memory);
  const std::string nodes = wish.nodes.value_or("1");
  const std::size_t globals = std::min(nodes.find('#'), nodes.size());
  std::vector<std::string> parts;
  for (const std::string_view part : split(std::string_view(nodes).substr(0, globals), '+'))
    parts.push_back(std::string(part) + sizes);
  return join(parts, "+") + nodes.substr(globals);
}

pb::ClusterOptions cluster_options(const Creation& wish) {
  pb::ClusterOptions options;
  options.set_login(wish.login);
  if (wish.volume && wish.volume->empty()) fail("--volume: a name is missing");
  options.set_volume(wish.volume.value_or(""));
  if (wish.start) options.set_start(parse_moment("--start", *wish.start));
  if (wish.user_data) options.set_user_data(read_text(*wish.user_data));
  for (const std::string& group : items_in(wish.groups)) options.add_groups(group);
  if (wish.members) {
    for (const pb::Member& member : parse_members(read_text(*wish.members), *wish.members))
      *options.add_members() = member;
  }
  for (const std::string& file : wish.keys) {
    for (const std::string& key : keys_in(file)) options.add_ssh_keys(key);
  }
  if (!wish.login || !wish.keys.empty()) return options;
  for (const std::string& key : own_keys()) options.add_ssh_keys(key);
  if (options.ssh_keys().empty())
    fail(
        "a login node needs your SSH key: make one with ssh-keygen, or name one with --ssh-key "
        "FILE");
  return options;
}

pb::Request submission_for(const Creation& wish) {
  if (wish.network && (wish.nat || wish.subnet))
    fail("a named network has its own subnet and NAT; give those to `sublet network create`");
  pb::Request request;
  request.mutable_submit()->set_request_id(os::random_number());
  pb::JobOptions& options = *request.mutable_submit()->mutable_options();
  options.set_name(wish.name);
  options.set_queue(wish.queue.value_or(""));
  options.set_submit_directory("/");
  options.set_never_preempted(wish.never_preempted);
  *options.mutable_cluster() = cluster_options(wish);
  wire::Variables& resources = *options.mutable_resources();
  wire::append(resources, "cluster", "create");
  wire::append(resources, "nodes", node_spec(wish));
  if (wish.image) wire::append(resources, "image", *wish.image);
  if (wish.walltime) wire::append(resources, "walltime", *wish.walltime);
  if (wish.network) wire::append(resources, "net", *wish.network);
  if (wish.nat || wish.subnet)
    wire::append(
        resources, "net",
        fmt::format("private{}{}", wish.nat ? ":nat" : "", wish.subnet ? ":" + *wish.subnet : ""));
  return request;
}

const bool& no_wait_flag(Command command) {
  return command.flag("--no-wait", "Return once the server has the request");
}

void add_create(Command group) {
  const Command command = group.add("create", "Ask for a cluster, and wait until it is up");
  const Creation wish(command);
  command.footer(
      "A cluster is a job: it queues, and counts against your share. Ctrl-C stops only the "
      "waiting.\n"
      "Send it jobs with `qsub -l cluster=NAME`. With --login or --volume it is sealed: it has "
      "its\n"
      "own accounts, and none of the site's files.");
  command.action([wish, &no_wait = no_wait_flag(command), &json = command.json_flag(),
                  &dir = command.dir_option()] {
    const pb::Request request = submission_for(wish);
    wire::Client client(found_dir(dir));
    ask(client, Verb::LIST, wish.name);  // fails at once if there is no server
    const pb::Reply reply = insistently([&] { return client.call(request); });
    for (const std::string& warning : reply.warnings()) warn(warning);
    const auto cluster = follow(client, wish.name, reply.job_id(), [&](const ClusterView& now) {
      return no_wait || now.state() == "up" || now.state() == "booked" || now.state() == "held";
    });
    if (!cluster) fail_with_comment(client, "the cluster did not come up", reply.job_id());
    print_cluster(*cluster, json);
  });
}

void add_resize(Command group) {
  const Command command =
      group.add("resize", "Add nodes like the last one, or give the last ones back");
  command.footer(
      "New nodes queue as a job of their own. A node that has jobs leaves when they have ended.");
  const auto& name = command.operand("NAME", "The cluster");
  const auto& size = command.operand("NODES", "How many it is to have, besides a login node");
  command.action([&name, &size, &no_wait = no_wait_flag(command), &json = command.json_flag(),
                  &dir = command.dir_option()] {
    wire::Client client(found_dir(dir));
    const std::string founder = find_cluster(client, name).job_id();
    pb::ClusterCommand change;
    change.set_nodes(parse_count("NODES", size, 0));
    const std::string added = ask(client, Verb::RESIZE, name, change).job_id();
    const auto cluster = follow(client, name, founder, [&](const ClusterView& now) {
      if (no_wait || now.state() == "booked" || now.state() == "held") return true;
      // The nodes that a resize has added leave together with the first of them.
      const auto is_draining = [](const Node& node) {
        return node.state() == "leaving" && !node.jobs().empty();
      };
      const bool must_wait = std::ranges::any_of(now.nodes(), is_draining);
      return std::ranges::all_of(now.nodes(), [&](const Node& node) {
        return node.state() == "leaving"
                   ? must_wait
                   : added.empty() || node.state() == "up" || node.state() == "frozen";
      });
    });
    if (!cluster) fail_with_comment(client, "the cluster has ended", founder);
    if (cluster->size() < change.nodes() && !added.empty())
      fail_with_comment(client, "the new nodes did not come up", added);
    print_cluster(*cluster, json);
  });
}

void add_delete(Command group) {
  const Command command = group.add("delete", "End a cluster with its jobs; its volume stays");
  command.action([&name = command.operand("NAME", "The cluster"), &no_wait = no_wait_flag(command),
                  &dir = command.dir_option()] {
    wire::Client client(found_dir(dir));
    const std::string job = find_cluster(client, name).job_id();
    ask(client, Verb::DELETE, name);
    follow(client, name, job, [&](const ClusterView& now) {
      const bool is_stuck = now.comment().find("out of reach") != std::string::npos;
      if (is_stuck) warn(fmt::format("the cluster is still ending. {}", now.comment()));
      return no_wait || is_stuck;
    });
  });
}

}  // namespace

void add_cluster_commands(Command sublet) {
  const Command group =
      sublet.group("cluster", "Make and use virtual clusters on private networks");
  add_create(group);

  const Command list = group.add("list", "Show the clusters");
  list.action([&json = list.json_flag(), &dir = list.dir_option()] {
    print_clusters(ask(dir, Verb::LIST, "").clusters(), json);
  });

  const Command show = group.add("show", "Show a cluster's nodes, network and members");
  show.action([&name = show.operand("NAME", "The cluster"), &json = show.json_flag(),
               &dir = show.dir_option()] {
    wire::Client client(found_dir(dir));
    print_cluster(find_cluster(client, name), json);
  });

  add_resize(group);
  add_delete(group);
  add_cluster_access_commands(group);
  add_console_command(group);
}

}  // namespace sublet::cli
