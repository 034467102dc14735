#include "agent/job_files.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>

#include "agent/tenant.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"

namespace sublet::agent {
namespace {

void write_for(const pb::Account& account, const os::Path& path, std::string_view contents,
               mode_t mode) {
  const os::Fd file = os::open_file(path, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (!os::write_all(file.get(), contents) ||
      (::geteuid() == 0 && ::fchown(file.get(), account.uid(), account.gid()) != 0)) {
    os::fail_errno("cannot write {}", path.string());
  }
}

void wipe(const os::Fd& file) {
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return;
  os::write_all(file.get(), std::string(std::min<Bytes>(status.st_size, mebibyte), '\0'));
}

os::Path make_stand_in(const pb::ToAgent::Launch& launch) {
  std::array parents{"/var/tmp", "/tmp"};
  // Output that cannot be delivered should outlast the slot, which its copy-on-write layer does
  // not.
  if (struct statfs system{}; launch.has_own_root() && ::statfs(parents[0], &system) == 0 &&
                              system.f_type == OVERLAYFS_SUPER_MAGIC)
    std::swap(parents[0], parents[1]);
  for (const char* parent : parents) {
    std::string path = fmt::format("{}/sublet-{}-XXXXXX", parent, launch.program().job_id());
    bool is_made = false;
    make_files_as_tenant([&] { is_made = ::mkdtemp(path.data()) != nullptr; });
    if (!is_made) continue;
    const pb::Account& account = launch.account();
    if (::geteuid() != 0 || ::lchown(path.c_str(), account.uid(), account.gid()) == 0) return path;
    ::rmdir(path.c_str());
  }
  return {};
}

}  // namespace

JobFiles::JobFiles(const pb::ToAgent::Launch& launch, os::Path directory)
    : launch_(launch), directory_(std::move(directory)) {}

JobFiles::~JobFiles() {
  destroy_ticket();
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
  drop_unused_stand_in();
}

void JobFiles::drop_unused_stand_in() {
  if (stand_in_.empty()) return;
  // Once it is gone, anybody could make another of its name.
  make_files_as_tenant([this] {
    if (::rmdir(stand_in_.c_str()) == 0) stand_in_.clear();
  });
}

void JobFiles::create() {
  std::string id = launch_.program().job_id();
  std::erase_if(id, [](char c) { return c == '[' || c == ']'; });
  if (!is_plain_name(id)) fail("the job's id is not a file name");
  os::make_directory(directory_, 0711);
  write_for(launch_.account(), script(), launch_.program().script(), 0700);
  write_for(launch_.account(), node_file(), launch_.program().node_file(), 0644);
  if (!launch_.program().gpu_file().empty())
    write_for(launch_.account(), gpu_file(), launch_.program().gpu_file(), 0644);
  if (launch_.program().stage_in_size() + launch_.program().stage_out_size() > 0)
    write_for(launch_.account(), staged(), "", 0600);
  if (!launch_.ticket().empty()) write_ticket(launch_.ticket());
  if (launch_.program().delivers_output()) stand_in_ = make_stand_in(launch_);
}

// A program that has the old cache open reads that to its end.
void JobFiles::write_ticket(std::string_view cache) const {
  const os::Path fresh = directory_ / "krb5cc.new";
  ::unlink(fresh.c_str());
  write_for(launch_.account(), fresh, cache, 0600);
  std::filesystem::rename(fresh, ticket());
}

void JobFiles::destroy_ticket() const {
  wipe(os::Fd(::open(ticket().c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)));
  ::unlink(ticket().c_str());
}

os::Path JobFiles::stand_in_for(bool is_error) const {
  if (stand_in_.empty()) return {};
  return stand_in_ / (launch_.program().job_id() + (is_error ? ".ER" : ".OU"));
}

}  // namespace sublet::agent
