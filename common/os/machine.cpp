#include "common/os/machine.hpp"

#include <sched.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "common/model/text.hpp"

namespace sublet::os {
namespace {

struct sysinfo system_info() {
  struct sysinfo info{};
  ::sysinfo(&info);
  return info;
}

}  // namespace

std::string host_name() {
  utsname names{};
  ::uname(&names);
  const std::string_view name = split(names.nodename, '.').front();
  return is_plain_name(name) ? std::string(name) : "localhost";
}

std::string boot_id() { return std::string(trim(read_file("/proc/sys/kernel/random/boot_id"))); }

std::vector<unsigned> usable_cpus() {
  std::vector<cpu_set_t> mask(8);  // the kernel allows 8,192 CPUs
  const std::size_t size = mask.size() * sizeof(cpu_set_t);
  if (::sched_getaffinity(0, size, mask.data()) != 0) fail_errno("cannot list the CPUs");
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < size * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, size, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

unsigned cpu_megahertz() {
  const auto limit = try_read_file("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
  if (const auto kilohertz = parse_unsigned(trim(limit.value_or(""))))
    return static_cast<unsigned>(*kilohertz / 1000);
  const std::string all = try_read_file("/proc/cpuinfo").value_or("");
  for (const std::string_view line : split(all, '\n')) {
    if (line.starts_with("cpu MHz"))
      return static_cast<unsigned>(parse_unsigned(split(words(line).back(), '.')[0]).value_or(0));
  }
  return 0;
}

Bytes physical_memory() {
  const auto info = system_info();
  return Bytes{info.totalram} * info.mem_unit;
}

Bytes free_swap() {
  const auto info = system_info();
  return Bytes{info.freeswap} * info.mem_unit;
}

std::chrono::milliseconds uptime() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(
      std::chrono::steady_clock::now().time_since_epoch());
}

std::uint64_t random_number() {
  // GRND_INSECURE differs only in not waiting for entropy, which a new guest may lack.
  std::uint64_t number = 0;
  if (::getrandom(&number, sizeof number, GRND_INSECURE) != sizeof number &&
      ::getrandom(&number, sizeof number, 0) != sizeof number) {
    fail_errno("cannot get a random number");
  }
  return number;
}

namespace {

Path& chosen_programs_directory() {
  static Path directory;
  return directory;
}

}  // namespace

void set_programs_directory(Path directory) { chosen_programs_directory() = std::move(directory); }

Path sibling_program(std::string_view name) {
  if (!chosen_programs_directory().empty()) return chosen_programs_directory() / name;
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

}  // namespace sublet::os
