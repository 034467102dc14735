#include "libtorque/connection.hpp"

#include <dlfcn.h>
#include <pbs_ifl.h>

#include <cstring>
#include <map>
#include <mutex>

#include "cli/torque/calls.hpp"
#include "common/model/job.hpp"
#include "common/os/machine.hpp"

int pbs_errno = 0;
char* pbs_server = nullptr;

namespace sublet::libtorque {
namespace {

struct Connection {
  wire::Client client;
  std::string server;
  std::string complaint;
};

struct Library {
  std::mutex mutex;
  std::map<int, std::shared_ptr<Connection>> connections;
  int last_number = 0;
  std::map<std::string, std::string> lasting;

  // For a text that C is handed and never frees.
  char* keep(const std::string& text) {
    const std::scoped_lock lock(mutex);
    return lasting.try_emplace(text, text).first->second.data();
  }

  std::shared_ptr<Connection> find(int number) {
    const std::scoped_lock lock(mutex);
    const auto found = connections.find(number);
    return found == connections.end() ? nullptr : found->second;
  }
};

Library& library() {
  static Library one;
  return one;
}

int attempt(Connection& connection, const std::function<void(wire::Client&)>& call) noexcept {
  int error = PBSE_SYSTEM;
  connection.complaint.clear();
  try {
    call(connection.client);
    error = PBSE_NONE;
  } catch (const wire::Unreachable& failure) {
    connection.complaint = failure.what();
    error = PBSE_NOSERVER;
  } catch (const Error& failure) {
    connection.complaint = failure.what();
    if (failure.fault() != Fault::other)
      error = failure.fault() == Fault::usage ? PBSE_BADATVAL : static_cast<int>(failure.fault());
  } catch (const std::exception& failure) {
    connection.complaint = failure.what();
  }
  return pbs_errno = error;
}

// Null if it fails.
std::shared_ptr<Connection> open(const std::string& wanted) {
  find_programs();
  auto connection = std::make_shared<Connection>();
  const int error = attempt(*connection, [&](wire::Client& client) {
    connection->server =
        torque::list_objects(client, pb::Manage::SERVER, "").objects().at(0).name();
    const std::string name = wanted.substr(0, wanted.find(':'));
    if (!name.empty() && name != "localhost" && !same_host(name, connection->server))
      throw wire::Unreachable("that is another server");
  });
  return error == 0 ? connection : nullptr;
}

}  // namespace

void find_programs() {
  static std::once_flag once;
  std::call_once(once, [] {
    Dl_info self{};
    std::error_code none;
    if (::dladdr(&once, &self) != 0)
      os::set_programs_directory(
          std::filesystem::canonical(self.dli_fname, none).parent_path().parent_path() / "bin");
  });
}

int with_client(int connection, const std::function<void(wire::Client&)>& call) noexcept {
  const auto found = library().find(connection);
  return found ? attempt(*found, call) : pbs_errno = PBSE_IVALREQ;
}

}  // namespace sublet::libtorque

using sublet::libtorque::library;

int pbs_connect(const char* server) {
  auto connection = sublet::libtorque::open(sublet::libtorque::text_of(server));
  if (!connection) return -pbs_errno;
  pbs_server = library().keep(connection->server);
  const std::scoped_lock lock(library().mutex);
  library().connections[++library().last_number] = std::move(connection);
  return library().last_number;
}

// It leaves pbs_errno alone, since callers look at that afterwards.
int pbs_disconnect(int connection) {
  const std::scoped_lock lock(library().mutex);
  return library().connections.erase(connection) > 0 ? 0 : -1;
}

char* pbs_default() {
  const auto connection = sublet::libtorque::open("");
  return connection ? library().keep(connection->server) : nullptr;
}

char* pbs_geterrmsg(int connection) {
  const auto found = library().find(connection);
  return found && !found->complaint.empty() ? ::strdup(found->complaint.c_str()) : nullptr;
}

char* pbs_strerror(int error) {
  std::string_view text = sublet::torque_text(static_cast<sublet::Fault>(error));
  if (error == PBSE_NONE) text = "no error";
  if (error == PBSE_NOSERVER) text = "No server to connect to";
  return library().keep(std::string(text.empty() ? "System error occurred" : text));
}
