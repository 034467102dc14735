#include "agent/household.hpp"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <set>

#include "common/model/sealed.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"

namespace sublet::agent {
namespace {

namespace fs = std::filesystem;

using Fields = std::vector<std::string_view>;
using Names = std::set<std::string, std::less<>>;

constexpr unsigned patience_s = 60;

// The node's root may have put a pipe there, or gigabytes.
std::string read_accounts(const os::Path& file) {
  std::error_code not_a_file;
  if (file_size(file, not_a_file) > 16 * mebibyte || not_a_file) return "";
  return os::try_read_file(file).value_or("");
}

// Rewrites a file like /etc/passwd without the lines that are `unwanted`, and with those `added`.
void rewrite(const os::Path& file, const std::function<bool(const Fields&)>& unwanted,
             const std::string& added) {
  const std::string before = read_accounts(file);
  std::string text;
  for (const std::string_view line : split(before, '\n')) {
    const Fields fields = split(line, ':');
    if (fields.size() > 2 && !unwanted(fields)) text += fmt::format("{}\n", line);
  }
  os::replace_file(file, text + added, 0644);
}

bool is_members_number(std::string_view field) {
  return member_ids.contains(static_cast<std::uint32_t>(parse_unsigned(field).value_or(0)));
}

// Those in a file like /etc/passwd that packages have made, and that rules may name: a group called
// sudo makes root of its members.
Names system_names_in(const os::Path& file) {
  constexpr std::uint64_t first_ordinary_id = 1000;
  constexpr std::uint64_t nobody = 65534;
  const std::string text = read_accounts(file);
  Names names;
  for (const std::string_view line : split(text, '\n')) {
    const Fields fields = split(line, ':');
    const auto id = fields.size() > 2 ? parse_unsigned(fields[2]) : std::nullopt;
    if (id && (*id < first_ordinary_id || *id == nobody)) names.emplace(fields[0]);
  }
  return names;
}

// sshd lets nobody into an account whose password is locked, as some images have root's.
void unlock_root() {
  const std::string shadow = "\n" + read_accounts("/etc/shadow");
  const auto locked = shadow.find("\nroot:!");
  if (locked == std::string::npos) return;
  const std::string rest = shadow.substr(std::min(shadow.find(':', locked + 6), shadow.size()));
  os::replace_file("/etc/shadow", (shadow.substr(0, locked) + "\nroot:*" + rest).substr(1), 0600);
}

// Another node may be making the same one on the volume.
void make_home(const os::Path& home, uid_t uid) {
  fs::create_directories(home.parent_path());
  if (::mkdir(home.c_str(), 0700) != 0) return;
  std::error_code none;
  fs::copy("/etc/skel", home, fs::copy_options::recursive | fs::copy_options::copy_symlinks, none);
  for (const os::Path& file : fs::recursive_directory_iterator(home)) {
    if (::lchown(file.c_str(), uid, uid) != 0) os::fail_errno("cannot hand over {}", file.string());
  }
  if (::chown(home.c_str(), uid, uid) != 0) os::fail_errno("cannot hand over {}", home.string());
}

void write_keys(const std::string& account, const pb::Member& member) {
  std::string keys;
  for (const std::string& key : member.ssh_keys()) keys += key + "\n";
  os::replace_file(os::Path(member_keys) / account, keys, 0644);
}

void end_processes_of(uid_t uid) {
  const pid_t child = os::fork_into({});
  if (child == 0) ::_exit(::setuid(uid) == 0 ? ::kill(-1, SIGKILL) : 1);
  ::waitpid(child, nullptr, 0);
}

}  // namespace

// Those who leave come first, since a full disk must not keep them in.
void settle(const pb::Membership& membership) {
  ::alarm(patience_s);
  const char* shell = ::access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
  const Names system_users = system_names_in("/etc/passwd");
  const Names system_groups = system_names_in("/etc/group");
  Names names;
  for (const pb::Member& member : membership.members()) {
    if (member.uid() != 0 && !system_users.contains(member.name())) names.insert(member.name());
  }
  const std::string before = read_accounts("/etc/passwd");
  for (const std::string_view line : split(before, '\n')) {
    const Fields fields = split(line, ':');
    if (fields.size() < 3 || !is_members_number(fields[2]) || names.contains(fields[0])) continue;
    fs::remove(os::Path(member_keys) / fields[0]);
    end_processes_of(static_cast<uid_t>(parse_unsigned(fields[2]).value()));
  }

  fs::create_directories(member_keys);
  std::string users;
  std::string groups;
  for (const pb::Member& member : membership.members()) {
    if (!names.contains(member.name())) continue;
    const std::string home = home_of_member(member.name(), membership.has_volume());
    users += fmt::format("{0}:*:{1}:{1}::{2}:{3}\n", member.name(), member.uid(), home, shell);
    if (!system_groups.contains(member.name()))
      groups += fmt::format("{}:x:{}:\n", member.name(), member.uid());
    make_home(home, member.uid());
    write_keys(member.name(), member);
  }
  write_keys("root", membership.members(0));
  unlock_root();

  const auto is_ours = [&names](const Fields& fields) {
    return names.contains(fields[0]) || is_members_number(fields[2]);
  };
  const auto is_our_group = [&](const Fields& fields) {
    return is_members_number(fields[2]) || (is_ours(fields) && !system_groups.contains(fields[0]));
  };
  rewrite("/etc/group", is_our_group, groups);
  rewrite("/etc/passwd", is_ours, users);
}

}  // namespace sublet::agent
