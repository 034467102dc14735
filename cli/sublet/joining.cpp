#include <unistd.h>

#include "cli/sublet/commands.hpp"
#include "cli/sublet/delegated.hpp"
#include "cli/sublet/json.hpp"
#include "common/config/server_config.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

[[noreturn]] void run_joining(const Delegated& command, const std::string& verb) {
  command.run("sublet-join", {verb, own_dir(command.dir()).path()});
}

void add_init(Command server) {
  const Command command =
      server.add("init", "Set up and start a server that other machines can join");
  Delegated init(command);
  init.option("name", "ADDRESS", "The name or address by which other machines reach this one");
  init.option("listen", "ADDRESS", "Listen on this numeric address only");
  init.option("port", "N", fmt::format("The TCP port; by default {}", config::default_port));
  init.option("keytab", "FILE", "Take Kerberos from login nodes, with this keytab");
  init.flag("munge", "Take MUNGE from login nodes");
  init.option("munge-socket", "PATH", "The same, with MUNGE's socket at another place");
  init.option("database", "URL",
              "Keep the store in PostgreSQL, and move it there if that is empty");
  init.option("standby", "ADDRESS", "The other server of a pair that shares the database; or none");
  command.footer(
      "Run again, it keeps the hosts, queues and jobs, and applies the flags and DIR/server.toml.");
  command.action([init] { run_joining(init, "init"); });
}

void print_token(const os::ClusterDir& dir, const std::string& host, const Command::Text& time,
                 bool json) {
  const Seconds lifetime = time ? parse_duration(*time) : config::default_token_lifetime;
  if (lifetime == Seconds::zero()) fail("--for: it must be at least one second");
  pb::Request request;
  request.mutable_invitation()->set_host(host);
  request.mutable_invitation()->set_lifetime_s(lifetime.count());
  const std::string token = wire::Client(dir).call(request).text();
  if (!json) return print(token + "\n");
  print_json({{"token", token},
              {"host", host.empty() ? Json() : Json(host)},
              {"lifetime_s", lifetime.count()}});
}

void add_token(Command server) {
  const Command command = server.add("token", "Print a token with which one machine can join");
  const auto& host = command.optional_operand(
      "HOST", "The name that the machine must have; it may then replace a host of that name");
  const auto& time = command.option("--for", "TIME", "How long it lasts; by default 24h");
  command.action([&host, &time, &dir = command.dir_option(), &json = command.json_flag()] {
    print_token(found_dir(dir), host.value_or(""), time, json);
  });
}

// So that the token is on no command line while the slots boot.
void put_on_standard_input(const std::string& token) {
  const os::Pipe pipe = os::make_pipe();
  os::set_nonblocking(pipe.write.get());
  if (!os::write_all(pipe.write.get(), token) || ::dup2(pipe.read.get(), STDIN_FILENO) < 0)
    os::fail_errno("cannot pass the token on");
}

void add_join(Command host) {
  const Command command = host.add("join", "Make this machine a host of a cluster, and start it");
  const auto& token =
      command.operand("TOKEN", "From `sublet server token`, or - to read it from standard input");
  Delegated join(command);
  join.option("server", "ADDRESS[:PORT]", "Reach the server here, and not where the token says");
  join.flag("login", "Be a login node, which submits jobs and runs none");
  join.option("munge-socket", "PATH", "MUNGE's socket on this machine, if not the usual one");
  for (const auto& [name, type] : {std::pair{"cpus", "N"},
                                   {"memory", "SIZE"},
                                   {"driver", "NAME"},
                                   {"preempt", "MODE"},
                                   {"config", "FILE"}})
    join.option(name, type, "As for `sublet up`");
  command.footer("Afterwards `sublet down` and `sublet up` stop and start this host.");
  command.action([join, &token] {
    if (token != "-") put_on_standard_input(token);
    run_joining(join, "join");
  });
}

}  // namespace

void add_joining_commands(Command sublet) {
  const Command server = sublet.group("server", "Set up a server for many machines");
  add_init(server);
  add_token(server);
  add_join(host_group(sublet));
}

}  // namespace sublet::cli
