#include "agent/job_process.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "agent/site.hpp"
#include "agent/staging.hpp"
#include "agent/tenant.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"

namespace sublet::agent {
namespace {

rlimit jobs_descriptor_limit{};

void set_limit(__rlimit_resource resource, std::uint64_t value) {
  const rlimit limit{value, value};
  if (value > 0 && ::setrlimit(resource, &limit) != 0) os::fail_errno("cannot set a limit");
}

// A tenant's groups are the agent's already, and cannot be changed.
void become_tenant(const pb::Account& account) {
  if (account.uid() != sole_user())
    fail("this slot is another user's, and cannot run jobs as {}", account.name());
  if (::setgid(account.gid()) != 0 || ::setuid(account.uid()) != 0 ||
      ::prctl(PR_SET_DUMPABLE, 0) != 0) {
    os::fail_errno("cannot become {}", account.name());
  }
}

void redirect_output(const pb::Program& program, const JobFiles& files) {
  const auto redirect = [&](const std::string& path, int stream) {
    // O_APPEND always, so that two streams in one file, or a last line from us, overwrite nothing.
    const int flags = O_WRONLY | O_CREAT | O_NOCTTY | O_APPEND | (program.append() ? 0 : O_TRUNC);
    const bool is_spooled = program.spools_output() && path != "/dev/null";
    os::Fd file(is_spooled ? -1 : ::open(path.c_str(), flags | O_CLOEXEC, 0666));
    if (!file && files.stand_in().empty()) os::fail_errno("cannot open {}", path);
    if (!file) file = os::open_file(files.stand_in_for(stream == STDERR_FILENO), flags, 0600);
    ::dup2(file.get(), stream);
  };
  redirect(program.output_path(), STDOUT_FILENO);
  if (program.error_path() == program.output_path()) {
    ::dup2(STDOUT_FILENO, STDERR_FILENO);
  } else {
    redirect(program.error_path(), STDERR_FILENO);
  }
}

// Returns where the job starts.
std::string enter_directory(const pb::ToAgent::Launch& launch, const JobFiles& files) {
  const pb::Program& program = launch.program();
  const std::string& wanted =
      program.directory().empty() ? launch.account().home() : program.directory();
  if (::chdir(wanted.c_str()) == 0) return wanted;
  if (!program.directory().empty()) os::fail_errno("cannot start in {}", wanted);
  const std::string last_resort = program.parallel().index() > 0 ? "/" : files.stand_in();
  for (const std::string& other : {program.submit_directory(), last_resort}) {
    if (::chdir(other.c_str()) != 0) continue;
    os::write_all(STDERR_FILENO,
                  fmt::format("=>> PBS: cannot enter {}; starting in {}\n", wanted, other));
    return other;
  }
  fail("cannot start in {} or in {}", wanted, program.submit_directory());
}

bool is_missing_bash(std::string_view program) {
  if (program == "bash") return is_missing_bash("/bin/bash") && is_missing_bash("/usr/bin/bash");
  return program.ends_with("/bash") && ::access(std::string(program).c_str(), X_OK) != 0;
}

// Most scripts name bash and need no more than sh, which is all that a small image has.
bool needs_missing_bash(const pb::ToAgent::Launch& launch) {
  const std::string_view script = launch.program().script();
  if (!launch.has_own_root() || !script.starts_with("#!")) return false;
  const auto line = words(script.substr(0, script.find('\n')).substr(2));
  if (line.empty()) return false;
  return is_missing_bash(line.size() > 1 && line[0].ends_with("/env") ? line[1] : line[0]);
}

std::string choose_shell(const pb::ToAgent::Launch& launch) {
  const std::string& named = launch.program().shell();
  if (!named.empty()) return launch.has_own_root() && is_missing_bash(named) ? "/bin/sh" : named;
  // An image need not have the user's shell, and a service's account has one that runs nothing.
  const std::string& shell = launch.account().shell();
  const bool usable = ::access(shell.c_str(), X_OK) == 0 && !shell.ends_with("/nologin") &&
                      !shell.ends_with("/false");
  return usable ? shell : "/bin/sh";
}

Environment environment_for(const pb::ToAgent::Launch& launch, const JobFiles& files,
                            const std::string& shell, const std::string& directory) {
  Environment variables{{"PATH", "/usr/local/bin:/usr/bin:/bin"}};
  for (const pb::Variable& variable : launch.program().environment()) {
    variables[variable.name()] = variable.value();
  }
  variables["HOME"] = launch.account().home();
  variables["USER"] = variables["LOGNAME"] = launch.account().name();
  variables["SHELL"] = shell;
  variables["PWD"] = directory;
  variables["HOSTNAME"] = os::host_name();
  variables["PBS_NODEFILE"] = files.node_file();
  variables["PBS_GPUFILE"] = files.gpu_file();
  variables["SUBLET_DIR"] = files.directory();
  const std::string programs = programs_directory();
  if (std::ranges::count(split(variables["PATH"], ':'), programs) == 0)
    variables["PATH"] += ":" + programs;
  if (!launch.ticket().empty()) variables["KRB5CCNAME"] = "FILE:" + files.ticket().string();
  return variables;
}

// A login shell's profile may set PATH afresh. As a prefix, this keeps the script the shell's one
// command, which it executes in its own place.
std::string path_assignment(const pb::Program& program, const os::Path& shell) {
  const auto posix_shells = words("sh ash bash dash ksh zsh");
  if (!program.login_shell() || std::ranges::count(posix_shells, shell.filename().string()) == 0)
    return "";
  return fmt::format("PATH=\"$PATH\":{} ", shell_quote(programs_directory().string()));
}

std::vector<std::string> as_strings(const Environment& variables) {
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables)
    environment.push_back(fmt::format("{}={}", name, value));
  return environment;
}

// A leading '-' makes a login shell of any kind; csh refuses -l beside -c.
std::string shells_name(const pb::Program& program, const os::Path& shell) {
  return (program.login_shell() ? "-" : "") + shell.filename().string();
}

[[noreturn]] void execute_interactively(const pb::Program& program, const std::string& shell,
                                        std::vector<std::string>& environment) {
  if (::access(shell.c_str(), X_OK) != 0) os::fail_errno("cannot run the shell {}", shell);
  std::vector<std::string> arguments{programs_directory() / "sublet-tasks",
                                     program.interaction() == pb::TERMINAL ? "terminal" : "pipes",
                                     shell, shells_name(program, shell)};
  if (!program.script().empty()) arguments.insert(arguments.end(), {"-c", program.script()});
  ::execve(arguments[0].c_str(), os::c_strings(arguments).data(),
           os::c_strings(environment).data());
  os::fail_errno("cannot run {}", arguments[0]);
}

}  // namespace

void raise_descriptor_limit() {
  ::getrlimit(RLIMIT_NOFILE, &jobs_descriptor_limit);
  const rlimit highest{jobs_descriptor_limit.rlim_max, jobs_descriptor_limit.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &highest);
}

// The files in /proc of a process that may not be traced are the host's root's.
void offer_to_oom_killer() {
  if (is_confined()) ::prctl(PR_SET_DUMPABLE, 1);
  os::try_write_control("/proc/self/oom_score_adj", "1000");
  if (is_confined()) ::prctl(PR_SET_DUMPABLE, 0);
}

void become(const pb::Account& account) {
  if (sole_user()) return become_tenant(account);
  if (::geteuid() != 0) {
    if (::geteuid() == account.uid()) return;
    fail("this slot was not started by root, and cannot run jobs as {}", account.name());
  }
  if (::setgroups(account.groups_size(), account.groups().data()) != 0 ||
      ::setgid(account.gid()) != 0 || ::setuid(account.uid()) != 0) {
    os::fail_errno("cannot become {}", account.name());
  }
}

void execute_job(const pb::ToAgent::Launch& launch, const JobFiles& files,
                 const Parallel& parallel) {
  const pb::Program& program = launch.program();
  ::setsid();
  if (launch.expendable()) offer_to_oom_killer();
  become(launch.account());
  ::umask(program.umask());
  if (program.nice() > 0) ::setpriority(PRIO_PROCESS, 0, program.nice());
  ::setrlimit(RLIMIT_NOFILE, &jobs_descriptor_limit);
  set_limit(RLIMIT_FSIZE, program.file_size_limit());
  set_limit(RLIMIT_CPU, program.process_cpu_seconds());

  ::dup2(os::open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO);
  redirect_output(program, files);
  Staging(launch, files).stage_in();
  const std::string directory = enter_directory(launch, files);
  const std::string shell = choose_shell(launch);
  Environment variables = environment_for(launch, files, shell, directory);
  parallel.add_variables(variables);
  parallel.start_tasks(variables);
  std::vector<std::string> environment = as_strings(variables);
  if (program.interaction() != pb::BATCH) execute_interactively(program, shell, environment);

  const std::string script = files.script();
  const bool lacks_bash = needs_missing_bash(launch);
  if (lacks_bash || (!program.shell().empty() && program.shell() != shell))
    os::write_all(STDERR_FILENO, "=>> PBS: this system has no bash; using /bin/sh\n");

  if (!lacks_bash && !program.login_shell() && program.shell().empty() &&
      program.arguments().empty()) {
    std::vector<std::string> arguments{script};
    ::execve(script.c_str(), os::c_strings(arguments).data(), os::c_strings(environment).data());
    // The shell runs a script that has no "#!", and says what is wrong with a bad one.
  }
  std::vector<std::string> arguments{
      shells_name(program, shell), "-c",
      fmt::format("{}{}{} {}", path_assignment(program, shell), lacks_bash ? "/bin/sh " : "",
                  shell_quote(script), program.arguments())};
  ::execve(shell.c_str(), os::c_strings(arguments).data(), os::c_strings(environment).data());
  os::fail_errno("cannot run the shell {}", shell);
}

void append_to_error_file(const pb::Program& program, const JobFiles& files,
                          std::string_view line) {
  constexpr int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK;
  const bool is_joined = program.error_path() == program.output_path();
  os::Fd file(::open(files.stand_in_for(!is_joined).c_str(), flags));
  if (!file) file = os::open_file(program.error_path(), flags);
  os::write_all(file.get(), fmt::format("{}\n", line));
}

}  // namespace sublet::agent
