#include "common/driver/site_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "common/driver/root_layout.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"

namespace sublet::driver {
namespace {

constexpr int deepest_include = 8;

// By MIT Kerberos's rule, which passes over editors' and package managers' leftovers.
std::set<os::Path> files_to_include(const os::Path& directory) {
  std::set<os::Path> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    const std::string name = entry.path().filename();
    const bool is_bare = is_plain_name(name) && name.find('.') == std::string::npos;
    if (is_bare || (name.ends_with(".conf") && !name.starts_with('.'))) files.insert(entry);
  }
  return files;
}

std::string flatten(const os::Path& file, int depth) {
  const std::string text = os::try_read_file(file).value_or("");
  std::string flat;
  std::string_view section;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = words(line);
    if (!line.starts_with("include") || fields.size() < 2 ||
        (fields[0] != "include" && fields[0] != "includedir")) {
      if (line.starts_with('[') || (!section.empty() && trim(line).starts_with('[')))
        section = line;
      // What comes before a file's first section is a comment, but would not be in another file.
      if (!section.empty()) flat += fmt::format("{}\n", line);
      continue;
    }
    if (depth == deepest_include) continue;
    const os::Path named = trim(line.substr(fields[0].size()));
    for (const os::Path& included :
         fields[0] == "include" ? std::set{named} : files_to_include(named))
      flat += flatten(included, depth + 1);
    flat += fmt::format("{}\n", section);
  }
  return flat;
}

// An image may have a pipe there, or gigabytes.
std::optional<std::string> read_profile(const os::Path& file) {
  std::error_code not_a_file;
  if (file_size(file, not_a_file) > mebibyte || not_a_file) return std::nullopt;
  return os::try_read_file(file);
}

}  // namespace

std::vector<os::Path> job_programs() {
  std::vector<os::Path> programs;
  for (const char* name :
       {"qsub", "qstat", "qmgr", "sublet-torque", "qalter", "qdel", "qhold", "qmove", "qrls",
        "qselect", "qsig", "pbsnodes", "sublet-tasks", "pbsdsh", "sublet-rsh"}) {
    if (os::Path program = os::sibling_program(name); exists(program))
      programs.push_back(std::move(program));
  }
  return programs;
}

std::string flatten_krb5_conf(const os::Path& file) { return flatten(file, 0); }

std::vector<SiteFile> gather_site_files(std::span<const os::Path> named) {
  std::vector<SiteFile> files;
  for (const char* path : {"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf",
                           "/etc/environment-modules/modulespath", "/etc/lmod/modulespath"}) {
    if (auto contents = os::try_read_file(path)) files.push_back({path, std::move(*contents)});
  }
  if (const os::Path path = "/etc/krb5.conf"; exists(path))
    files.push_back({path, flatten_krb5_conf(path)});
  for (const os::Path& path : named) {
    std::string contents = os::read_file(path);
    const auto mode = std::filesystem::status(path).permissions() & std::filesystem::perms::all;
    files.push_back({path, std::move(contents), static_cast<mode_t>(mode)});
  }
  return files;
}

void name_node(std::vector<SiteFile>& files, const std::string& name, const GuestNetwork& network) {
  std::erase_if(files, [](const SiteFile& file) {
    return file.path == "/etc/hosts" || file.path == "/etc/resolv.conf";
  });
  files.push_back({"/etc/hostname", name + "\n"});
  files.push_back(
      {"/etc/hosts", fmt::format("127.0.0.1 localhost\n::1 localhost\n{0} {1}.{2} {1}\n",
                                 network.ip, name, network.domain)});
  files.push_back({"/etc/resolv.conf",
                   fmt::format("nameserver {}\nsearch {}\n", network.name_server, network.domain)});
}

// Debian's /etc/profile sets PATH anew, and not every image's reads /etc/profile.d.
std::vector<SiteFile> extended_profiles() {
  std::vector<SiteFile> files;
  if (const auto text = read_profile("/etc/profile")) {
    files.push_back(
        {"/etc/profile", fmt::format("{0}\ncase :$PATH: in *:{1}:*) ;; *) PATH=$PATH:{1} ;; esac\n",
                                     *text, programs_in_slot)});
  }
  if (const auto text = read_profile("/etc/csh.login")) {
    files.push_back(
        {"/etc/csh.login", fmt::format("{}\nset path = ($path:q {})\n", *text, programs_in_slot)});
  }
  return files;
}

os::Path install(const SiteFile& file) {
  os::Path real = make_room_for(file.path);
  const os::Fd made = os::open_file(real, O_WRONLY | O_CREAT | O_EXCL, file.mode);
  if (::fchmod(made.get(), file.mode) != 0 || !os::write_all(made.get(), file.contents))
    os::fail_errno("cannot write {}", file.path.string());
  return real;
}

}  // namespace sublet::driver
