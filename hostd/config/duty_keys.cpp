#include "hostd/config/duty_keys.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "common/os/script.hpp"
#include "hostd/config/values.hpp"

namespace sublet::hostd {
namespace {

constexpr auto script_keys = std::to_array<std::pair<const char*, os::Path DutyConfig::*>>(
    {{"prologue", &DutyConfig::prologue},
     {"epilogue", &DutyConfig::epilogue},
     {"health_check", &DutyConfig::health_check},
     {"reboot_command", &DutyConfig::reboot_command}});

constexpr auto time_keys = std::to_array<std::pair<const char*, Seconds DutyConfig::*>>(
    {{"prologue_timeout", &DutyConfig::prologue_timeout},
     {"health_interval", &DutyConfig::health_interval},
     {"health_timeout", &DutyConfig::health_timeout}});

constexpr std::chrono::days longest_time{7};

void check_scratch(const os::Path& folder) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))
    fail("scratch: {} is not a directory; make it, or mount it", folder.string());
  if (::access(folder.c_str(), W_OK | X_OK) != 0)
    os::fail_errno("scratch: cannot write in {}", folder.string());
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && (status.st_mode & S_ISVTX) == 0)
    fail("scratch: users could swap jobs' directories; run `chmod +t {}`", folder.string());
  if (::geteuid() != 0) return;
  if (status.st_uid != 0)
    fail("scratch: its owner could swap jobs' directories; run `chown root {}`", folder.string());
  if ((status.st_mode & S_IXOTH) == 0)
    fail("scratch: users could not reach their directories; run `chmod o+x {}`", folder.string());
}

}  // namespace

void read_duty_keys(config::TableReader& table, const os::Path& file, HostConfig& host) {
  DutyConfig& duties = host.duties;
  table.text("scratch", [&](auto& text) {
    duties.scratch = parse_path(text, file);
    if (duties.scratch == "/") fail("name a directory for it, such as /scratch");
  });
  for (const auto& key : script_keys)
    table.text(key.first, [&](auto& text) { duties.*key.second = parse_path(text, file); });
  if (duties.prologue.empty() && duties.epilogue.empty())
    table.forbid("prologue_timeout", "there is no prologue or epilogue");
  for (const char* key : {"health_interval", "health_timeout"}) {
    if (duties.health_check.empty()) table.forbid(key, "there is no health_check");
  }
  for (const auto& key : time_keys) {
    table.text(key.first, [&](auto& text) {
      duties.*key.second = parse_timeout(text);
      if (duties.*key.second > longest_time) fail("it must be at most a week");
    });
  }
}

void write_duty_keys(const HostConfig& host, toml::table& table) {
  const DutyConfig& duties = host.duties;
  if (!duties.scratch.empty()) table.insert("scratch", duties.scratch.string());
  for (const auto& [key, script] : script_keys) {
    if (!(duties.*script).empty()) table.insert(key, (duties.*script).string());
  }
  for (const auto& [key, time] : time_keys) {
    if (duties.*time != DutyConfig().*time) table.insert(key, format_duration(duties.*time));
  }
}

void check_duty_keys(const HostConfig& host) {
  if (!host.duties.scratch.empty()) check_scratch(host.duties.scratch);
  for (const auto& [key, script] : script_keys) {
    try {
      if (!(host.duties.*script).empty()) os::check_trusted_script(host.duties.*script);
    } catch (const Error& error) {
      fail("{}: {}", key, error.what());
    }
  }
}

}  // namespace sublet::hostd
