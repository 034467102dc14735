#include "server-integration/sources/sources.hpp"

namespace sublet::server {
namespace {

using Command = pb::SourceCommand;

template <class Desk>
pb::Reply answer_at(Desk& desk, const Command& command, Command::Verb own_verb,
                    void (Desk::*act_on)(const std::string&)) {
  if (command.verb() == Command::RELOAD) {
    desk.reload();
  } else if (command.verb() == own_verb) {
    for (const std::string& name : command.names()) (desk.*act_on)(name);
  } else if (command.verb() != Command::LIST) {
    fail(Fault::bad_request, "this server is too old for that request");
  }
  pb::Reply reply;
  *reply.mutable_sources() = desk.list();
  return reply;
}

}  // namespace

Sources::Sources(SourceServices services)
    : services_(std::move(services)),
      federation_(services_),
      metal_(services_),
      cloud_(services_) {}

void Sources::start() {
  federation_.start();
  metal_.start();
  cloud_.start();
}

void Sources::record(const Effects& effects) {
  federation_.record(effects);
  for (const std::string& name : effects.switched_hosts) {
    const auto host = services_.batch.hosts().find(name);
    if (host == services_.batch.hosts().end()) continue;
    host->second.is_bare() ? metal_.observe(host->second) : cloud_.observe(host->second);
  }
}

pb::Reply Sources::on_request(const Caller& caller, const Command& command) {
  const Settings& settings = services_.batch.settings();
  if (command.verb() == Command::RETRY && !is_operator(settings, caller))
    fail(Fault::unauthorized, "only an operator or a manager may do that");
  if (command.verb() != Command::LIST && command.verb() != Command::RETRY &&
      !is_manager(settings, caller))
    fail(Fault::unauthorized, "only a manager may do that");
  switch (command.source()) {
    case pb::HostDescription::SITE:
      return answer_at(federation_, command, Command::FORGET, &Federation::forget);
    case pb::HostDescription::METAL:
      return answer_at(metal_, command, Command::RETRY, &MetalDesk::retry);
    case pb::HostDescription::CLOUD:
      return answer_at(cloud_, command, Command::RETRY, &CloudDesk::retry);
    default:
      fail(Fault::bad_request, "this server is too old for that request");
  }
}

}  // namespace sublet::server
