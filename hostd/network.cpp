#include "hostd/network.hpp"

#include <net/if.h>
#include <netdb.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "common/config/membership.hpp"
#include "common/model/text.hpp"
#include "common/os/interfaces.hpp"
#include "common/os/machine.hpp"
#include "common/os/worker.hpp"

namespace sublet::hostd {
namespace {

using Texts = std::vector<std::string>;
using AddressList =
    std::unique_ptr<addrinfo, decltype([](addrinfo* list) { ::freeaddrinfo(list); })>;

AddressList look_up(const std::string& name, int flags = 0) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_DGRAM};
  addrinfo* list = nullptr;
  return AddressList(::getaddrinfo(name.c_str(), "9", &hints, &list) == 0 ? list : nullptr);
}

std::string text_of(const sockaddr* address, int flags = NI_NUMERICHOST) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return ::getnameinfo(address, size, text.data(), text.size(), nullptr, 0, flags) == 0
             ? text.data()
             : "";
}

bool is_ipv6(const std::string& ip) { return ip.find(':') != std::string::npos; }
// Whether it means the same on another machine.
bool travels(const std::string& ip) {
  return !ip.empty() && !os::is_loopback(ip) && !ip.starts_with("fe80:");
}
bool contains(const Texts& texts, const std::string& text) {
  return std::ranges::find(texts, text) != texts.end();
}

Texts addresses_of(const std::string& name) {
  Texts found;
  const AddressList list = look_up(name);
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next)
    found.push_back(text_of(entry->ai_addr));
  return found;
}

// Those of one interface, or of all.
Texts own_addresses(std::string_view interface = "") {
  Texts found;
  for (const auto& [name, address] : os::interface_addresses()) {
    if (interface.empty() || interface == name) found.push_back(address);
  }
  return found;
}

// Connecting a datagram socket chooses a route, and sends nothing.
Texts sources_towards(const std::string& server) {
  Texts found;
  const AddressList list = look_up(server);
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    const os::Fd socket(::socket(entry->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage storage{};
    auto* const source = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (socket && ::connect(socket.get(), entry->ai_addr, entry->ai_addrlen) == 0 &&
        ::getsockname(socket.get(), source, &size) == 0) {
      found.push_back(text_of(source));
    }
  }
  return found;
}

std::string interface_of_default_route() {
  const std::string routes = os::try_read_file("/proc/net/route").value_or("");
  for (const std::string_view line : split(routes, '\n')) {
    const auto fields = words(line);
    if (fields.size() > 1 && fields[1] == "00000000") return std::string(fields[0]);
  }
  return "";
}

std::string full_host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::string first_own(const Texts& candidates) {
  const Texts own = own_addresses();
  const auto found = std::ranges::find_if(
      candidates, [&](const std::string& ip) { return travels(ip) && contains(own, ip); });
  return found == candidates.end() ? "" : *found;
}

struct Question {
  std::string guest_ip;  // if set, only its name is wanted
  std::string interface;
  std::string address;
  std::string server;
  Texts names;  // to try, the best first

  auto operator<=>(const Question&) const = default;
};

std::string choose_ip(const Question& question) {
  if (!question.guest_ip.empty()) return question.guest_ip;
  std::string ip;
  if (!question.interface.empty()) {
    ip = first_own(own_addresses(question.interface));
    if (ip.empty()) fail("the interface {} is down or has no address", question.interface);
  } else if (!question.address.empty()) {
    const Texts meant = addresses_of(question.address);
    ip = first_own(meant);
    if (meant.empty()) fail("the address {} does not resolve", question.address);
    if (ip.empty()) fail("{} is not an address at which others reach this host", question.address);
  } else {
    if (!question.server.empty()) ip = first_own(sources_towards(question.server));
    // The server's own machine has no way to it but the loopback.
    if (ip.empty()) ip = first_own(addresses_of(full_host_name()));
    if (ip.empty()) ip = first_own(own_addresses(interface_of_default_route()));
    if (ip.empty()) fail("this host has no address but the loopback");
  }
  return ip;
}

std::string choose_name(const Question& question, const std::string& ip) {
  const auto leads_there_only = [&](const std::string& name) {
    if (look_up(name, AI_NUMERICHOST)) return false;
    Texts found = addresses_of(name);
    std::erase_if(found,
                  [&](auto& other) { return !travels(other) || is_ipv6(other) != is_ipv6(ip); });
    return !found.empty() && std::ranges::count(found, ip) == std::ssize(found);
  };
  for (const std::string& name : question.names) {
    if (leads_there_only(name)) return name;
  }
  const AddressList number = look_up(ip, AI_NUMERICHOST);
  const std::string registered = number ? text_of(number->ai_addr, NI_NAMEREQD) : "";
  if (!is_plain_name(registered)) return ip;
  for (const std::string& name : {std::string(split(registered, '.').front()), registered}) {
    // Debian's /etc/hosts gives the host's own name 127.0.1.1, and so hides here what the site's
    // DNS tells everyone else.
    const Texts found = addresses_of(name);
    const bool hidden = name == registered && question.guest_ip.empty() && !found.empty() &&
                        std::ranges::all_of(found, os::is_loopback);
    if (hidden || leads_there_only(name)) return name;
  }
  return ip;
}

// One question's latest answer. It is shared with the thread that asks, which may never return.
class Inquiry : public std::enable_shared_from_this<Inquiry> {
 public:
  explicit Inquiry(Question question) : question_(std::move(question)) {}

  void refresh() {
    const std::lock_guard lock(mutex_);
    if (asking_) return;
    if (question_.guest_ip.empty() && !contains(own_addresses(), answer_.ip)) {
      answer_ = {};
      settled_ = false;
    }
    os::start_thread([self = shared_from_this()](const std::stop_token&) { self->ask(); }).detach();
    asking_ = true;
  }

  SlotAddress answer(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    answered_.wait_until(lock, deadline, [this] { return settled_; });
    settled_ = true;  // a name service that hangs is waited for only once
    if (answer_.ip.empty() && answer_.trouble.empty())
      return {.trouble = "the name service does not answer"};
    return answer_;
  }

 private:
  void ask() {
    SlotAddress found;
    try {
      found.name = found.ip = choose_ip(question_);
      if (const std::lock_guard lock(mutex_); answer_.ip != found.ip) answer_ = found;
      found.name = choose_name(question_, found.ip);
    } catch (const std::exception& error) {
      found.trouble = error.what();
    }
    const std::lock_guard lock(mutex_);
    // While the name service is down, what it said before is the best there is.
    if (answer_.ip.empty() || (found.ip == answer_.ip && found.name != found.ip)) answer_ = found;
    asking_ = false;
    settled_ = true;
    answered_.notify_all();
  }

  const Question question_;
  std::mutex mutex_;
  std::condition_variable answered_;
  SlotAddress answer_;
  bool asking_ = false;
  bool settled_ = false;
};

std::optional<Question> question_for(const HostConfig& host, const SlotConfig& slot,
                                     const os::ClusterDir& dir) {
  if (is_virtual_machine(slot.driver)) {
    if (slot.network.bridge.empty()) return std::nullopt;
    return Question{.guest_ip = slot.network.ip, .names = {slot.name}};
  }
  Question question{.interface = host.interface,
                    .address = host.address,
                    .names = {os::host_name(), host.name, full_host_name()}};
  if (!host.address.empty()) question.names.insert(question.names.begin(), host.address);
  if (!host.interface.empty() || !host.address.empty()) return question;
  const auto membership = config::read_membership(dir);
  if (membership) question.server = membership->server;
  if (membership || exists(dir.server_config())) return question;
  return std::nullopt;
}

}  // namespace

std::vector<SlotAddress> slot_addresses(const HostConfig& config, const os::ClusterDir& dir,
                                        Milliseconds patience) {
  static std::map<Question, std::shared_ptr<Inquiry>> inquiries;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::vector<SlotAddress> addresses(config.slots.size());
  std::map<Inquiry*, std::vector<std::size_t>> askers;
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    try {
      const auto question = question_for(config, config.slots[index], dir);
      if (!question) continue;
      auto& inquiry = inquiries[*question];
      if (!inquiry) inquiry = std::make_shared<Inquiry>(*question);
      if (!askers.contains(inquiry.get())) inquiry->refresh();
      askers[inquiry.get()].push_back(index);
    } catch (const std::exception& error) {
      addresses[index].trouble = error.what();
    }
  }
  for (const auto& [inquiry, indexes] : askers) {
    const SlotAddress answer = inquiry->answer(deadline);
    for (const std::size_t index : indexes) addresses[index] = answer;
  }
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    const SlotConfig& slot = config.slots[index];
    if (addresses[index].name.empty())
      addresses[index].name = is_virtual_machine(slot.driver) ? slot.name : os::host_name();
  }
  return addresses;
}

HostAddress host_address(const HostConfig& config, const os::ClusterDir& dir,
                         Milliseconds patience) {
  HostConfig bare = config;
  bare.slots = {SlotConfig()};
  const std::string ip = slot_addresses(bare, dir, patience).front().ip;
  for (const auto& [interface, own] : os::interface_addresses()) {
    if (own == ip) return {ip, interface};
  }
  return {};
}

}  // namespace sublet::hostd
