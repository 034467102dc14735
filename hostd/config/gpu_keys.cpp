#include "hostd/config/gpu_keys.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/model/text.hpp"
#include "hostd/config/values.hpp"

namespace sublet::hostd {
namespace {

using config::TableReader;

constexpr auto nodes_of_everyone =
    std::to_array<std::string_view>({"/dev/null", "/dev/zero", "/dev/full", "/dev/random",
                                     "/dev/urandom", "/dev/tty", "/dev/ptmx"});

// Also as lspci prints it, without the domain, and as nvidia-smi does, with a longer one.
std::string parse_pci(const std::string& text) {
  std::string address = lower_case(text);
  if (std::ranges::count(address, ':') == 1) address.insert(0, "0000:");
  while (address.starts_with('0') && address.find(':') > 4) address.erase(0, 1);
  std::string shape = address;
  std::ranges::replace_if(shape, [](unsigned char c) { return std::isxdigit(c) != 0; }, '0');
  if ((shape != "0000:00:00.0" && shape != "00000:00:00.0") || address.back() > '7')
    fail("'{}' is not a PCI address, such as 0000:3b:00.0; `lspci -D` lists them", printable(text));
  return address;
}

std::string parse_uuid(const std::string& text) {
  if (!lower_case(text).starts_with("gpu-") || !is_plain_name(text))
    fail(
        "'{}' is not a card's UUID, which starts with GPU-; `nvidia-smi -L` and `rocminfo` list "
        "them",
        printable(text));
  return "GPU-" + text.substr(std::string_view("GPU-").size());
}

bool is_a_cards(const gpu::Config& gpus, const os::Path& node) {
  return std::ranges::any_of(gpus.cards, [&](const gpu::ListedCard& card) {
    return std::ranges::count(card.nodes, node) > 0;
  });
}

void read_card(TableReader& table, const os::Path& file, gpu::Config& gpus) {
  gpu::ListedCard card;
  const auto unique = [&](std::string value, std::string gpu::ListedCard::* key) {
    if (std::ranges::count(gpus.cards, value, key) > 0) fail("another card has {}", value);
    return value;
  };
  table.each_item("nodes", [&](auto& text) {
    const os::Path node = parse_path(text, file);
    const std::string name = node.filename();
    if (name == "nvidiactl" || name.starts_with("nvidia-") || name == "kfd" ||
        std::ranges::count(gpus.shared_nodes, node) > 0)
      fail("{} serves all cards, and every job gets it; list only this card's own", node.string());
    if (is_a_cards(gpus, node))
      fail("another card has {}; one that they share goes in shared_nodes", node.string());
    card.nodes.push_back(node);
  });
  table.text("model", [&](auto& text) { card.model = parse_name(lower_case(text)); });
  table.text("uuid",
             [&](auto& text) { card.uuid = unique(parse_uuid(text), &gpu::ListedCard::uuid); });
  table.text("pci", [&](auto& text) { card.pci = unique(parse_pci(text), &gpu::ListedCard::pci); });
  table.forbid_the_rest();
  if (card.nodes.empty()) table.refuse("this card needs nodes, such as [\"/dev/nvidia0\"]");
  gpus.cards.push_back(std::move(card));
}

template <class Items>
void write_list(toml::table& table, std::string_view key, const Items& items) {
  toml::array array;
  for (const auto& item : items) array.push_back(std::string(item));
  if (!array.empty()) table.insert(key, std::move(array));
}

void write_text(toml::table& table, std::string_view key, const std::string& text) {
  if (!text.empty()) table.insert(key, text);
}

// A node that is missing only keeps its card out of service: the host must still come up.
void check_nodes(const gpu::Config& gpus) {
  std::map<dev_t, const gpu::ListedCard*> cards_by_device;
  for (const gpu::ListedCard& card : gpus.cards) {
    for (const os::Path& node : card.nodes) {
      struct stat status{};
      if (::stat(node.c_str(), &status) != 0) continue;
      if (!S_ISCHR(status.st_mode))
        fail("gpus: {} is not a character device; list each of a card's nodes", node.string());
      if (std::ranges::count(nodes_of_everyone, canonical(node).string()) > 0)
        fail("gpus: {} is a device that every program needs, and not a card", node.string());
      if (cards_by_device.try_emplace(status.st_rdev, &card).first->second != &card)
        fail("gpus: {} is the same device as a node of another card", node.string());
    }
  }
}

}  // namespace

void read_gpu_keys(TableReader& table, const os::Path& file, HostConfig& host) {
  gpu::Config& gpus = host.gpus;
  table.each_table("gpus", [&](TableReader& keys) {
    keys.text("discover", [&](auto& text) { gpus.discover = parse_flag(text); });
    keys.each_item("shared_nodes",
                   [&](auto& text) { gpus.shared_nodes.push_back(parse_path(text, file)); });
    keys.each_item("libraries",
                   [&](auto& text) { gpus.libraries.push_back(parse_path(text, file)); });
    keys.text("checkpoint", [&](auto& text) { gpus.checkpoint = parse_path(text, file); });
    keys.each_item("tolerated", [&](auto& text) {
      if (text.empty()) fail("give a program's name or path");
      const bool is_path = text.find('/') != std::string::npos;
      gpus.tolerated.push_back(is_path ? parse_path(text, file).string() : text);
    });
    keys.text("release_timeout", [&](auto& text) { gpus.release_timeout = parse_timeout(text); });
    keys.text("checkpoint_timeout",
              [&](auto& text) { gpus.checkpoint_timeout = parse_timeout(text); });
    keys.each_table("card", [&](TableReader& card) { read_card(card, file, gpus); });
    keys.forbid_the_rest();
    if (host.role == Role::login) keys.refuse("a login node runs no jobs; drop its [gpus]");
    toml::table written;
    write_gpu_keys(host, written);
    if (!gpus.discover && gpus.cards.empty() && !written.empty())
      keys.refuse("there are no cards for these keys; add discover = true, or a [[gpus.card]]");
  });
}

void write_gpu_keys(const HostConfig& host, toml::table& table) {
  const gpu::Config& gpus = host.gpus;
  const gpu::Config usual;
  toml::table keys;
  if (gpus.discover) keys.insert("discover", true);
  write_list(keys, "shared_nodes", gpus.shared_nodes);
  write_list(keys, "libraries", gpus.libraries);
  write_list(keys, "tolerated", gpus.tolerated);
  write_text(keys, "checkpoint", gpus.checkpoint);
  if (gpus.release_timeout != usual.release_timeout)
    keys.insert("release_timeout", format_duration(gpus.release_timeout));
  if (gpus.checkpoint_timeout != usual.checkpoint_timeout)
    keys.insert("checkpoint_timeout", format_duration(gpus.checkpoint_timeout));
  toml::array cards;
  for (const gpu::ListedCard& card : gpus.cards) {
    toml::table listed;
    write_list(listed, "nodes", card.nodes);
    write_text(listed, "model", card.model);
    write_text(listed, "uuid", card.uuid);
    write_text(listed, "pci", card.pci);
    cards.push_back(std::move(listed));
  }
  if (!cards.empty()) keys.insert("card", std::move(cards));
  if (!keys.empty()) table.insert("gpus", std::move(keys));
}

void check_gpu_keys(const HostConfig& host) {
  check_nodes(host.gpus);
  for (const os::Path& library : host.gpus.libraries) {
    std::error_code ignored;
    if (!is_regular_file(library, ignored))
      fail("gpus: {} is not a file; list each of the libraries", library.string());
  }
  const os::Path& checkpoint = host.gpus.checkpoint;
  if (!checkpoint.empty() && ::access(checkpoint.c_str(), X_OK) != 0)
    os::fail_errno("gpus: cannot run the checkpoint program {}", checkpoint.string());
}

}  // namespace sublet::hostd
