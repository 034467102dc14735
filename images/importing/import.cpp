#include "images/importing/import.hpp"

#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "images/format/tar_reader.hpp"
#include "images/importing/readers.hpp"
#include "images/making/children.hpp"
#include "images/making/progress.hpp"

namespace sublet::images {
namespace {

constexpr uid_t nobody = 65534;
constexpr std::size_t head_size = 512;

// Made beforehand, since nobody may be unable to write where they are.
struct Workspace {
  Scratch spool;
  Scratch copy;
  Scratch raw;
};

void give_up_root(const Workspace& files) {
  if (::geteuid() != 0) return;
  // qemu-img opens these anew. A user namespace may lack the id, and then its root is no danger.
  if (::fchown(files.copy.descriptor(), nobody, nobody) != 0 && errno == EINVAL) return;
  if (::fchown(files.raw.descriptor(), nobody, nobody) != 0 || ::setgroups(0, nullptr) != 0 ||
      ::setgid(nobody) != 0 || ::setuid(nobody) != 0)
    os::fail_errno("cannot give up root");
  die_with_parent();
}

void refuse_option(const std::string& value, std::string_view option, std::string_view input) {
  if (!value.empty()) fail("{} does not apply to this input, which is {}", option, input);
}

// The draft holds the files of a tarball or a directory, which may be a container image's.
void read_from_files(const Import& request, Draft& draft) {
  if (!request.machine.empty())
    fail("--whole-disk needs a raw or qcow2 disk, and this holds files");
  if (is_container_image(draft)) {
    const Draft files = std::exchange(draft, draft.another());
    return read_container_image(files, request, draft);
  }
  refuse_option(request.choice, "--select", "a root");
  refuse_option(request.platform, "--platform", "a root");
}

void read_file(int input, const Import& request, const Workspace& files, Draft& draft) {
  struct stat status{};
  ::fstat(input, &status);
  progress::step("Reading " + request.input.string(), status.st_size);
  Source stored =
      watched(read_from(input), [](std::string_view piece) { progress::advance(piece.size()); });
  const std::string stored_head = peek(stored, head_size);
  if (stored_head.empty()) fail("the file is empty");
  Source data = decompressed(std::move(stored));
  const std::string head = peek(data, head_size);
  if (is_tar(head)) {
    read_tarball(std::move(data), draft);
    return read_from_files(request, draft);
  }
  refuse_option(request.platform, "--platform", "no container image");
  if (S_ISREG(status.st_mode) && head == stored_head && !is_qcow2(head))
    return read_disk(input, request, draft);

  // With a copy, nobody can change a qcow2's header after it has been looked at.
  files.copy.append_all(watched(data, [&](std::string_view) {
    if (files.copy.size() / 4 > request.limits.unpacked_size)
      fail("the disk is too large: decompressed, it is more than four times --max-size");
  }));
  if (!is_qcow2(head)) return read_disk(files.copy.descriptor(), request, draft);
  convert_qcow2(files.copy, files.raw);
  read_disk(files.raw.descriptor(), request, draft);
}

// `tar -cf x.tar rootfs` and LXD's images have the root one level down.
void descend_to_root(Tree& tree) {
  if (tree.find("bin") || tree.find("usr")) return;
  std::vector<std::shared_ptr<Node>> roots;
  for (const auto& [name, node] : tree.find("")->children) {
    if (node->children.contains("bin")) roots.push_back(node);
  }
  if (roots.size() == 1) tree.set_root(roots[0]);
}

const Node& require_shell(Tree& tree) {
  if (!tree.follow("bin/sh") && tree.follow("bin/busybox")) {
    tree.put(child_of(tree.resolve("bin"), "sh"),
             std::make_shared<Node>(Node{.mode = S_IFLNK | 0777, .target = "busybox"}));
  }
  const auto shell = tree.follow("bin/sh");
  if (!shell || !shell->is_file())
    fail("there is no /bin/sh in it, which jobs need; is it the whole root of a Linux system?");
  return *shell;
}

// A root that was put together without privilege belongs to its maker, whose number may be anyone's
// in the cluster. That person could change the system under other people's jobs.
void hand_to_root(Node& node, uid_t uid, gid_t gid) {
  if (node.uid == uid) {
    node.uid = 0;
    if (node.is_file()) node.mode &= ~(S_ISUID | S_ISGID);
    if (node.gid == gid && (node.mode & S_IWOTH) == 0) node.mode &= ~S_IWGRP;
    if (node.gid == gid) node.gid = 0;
  }
  for (const auto& [name, child] : node.children) hand_to_root(*child, uid, gid);
}

void convert(const Import& request, const Scratch& output) {
  const Workspace files;
  Draft draft(request.limits, files.spool);
  if (request.input != "-" && is_directory(request.input)) {
    progress::step("Reading " + request.input.string());
    read_directory(request.input, draft);
    give_up_root(files);
    read_from_files(request, draft);
  } else {
    const os::Fd input =
        request.input == "-" ? os::duplicate(STDIN_FILENO) : os::open_file(request.input, O_RDONLY);
    give_up_root(files);
    read_file(input.get(), request, files, draft);
  }
  progress::finish();
  if (draft.tree().find(machine_file)) return write_image(draft, output);
  descend_to_root(draft.tree());
  if (const Node& shell = require_shell(draft.tree()); shell.uid != 0) {
    progress::say(fmt::format("The files of user {}, who owns /bin/sh, become root's", shell.uid));
    hand_to_root(*draft.tree().find(""), shell.uid, shell.gid);
  }
  write_image(draft, output);
}

}  // namespace

void import_image(const Import& request, const Scratch& output) try {
  Child([&] { convert(request, output); }).wait();
} catch (const Error& error) {
  fail("{}: {}", request.input.string(), error.what());
}

}  // namespace sublet::images
