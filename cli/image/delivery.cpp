#include "cli/image/delivery.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/model/image.hpp"
#include "common/wire/client.hpp"
#include "images/making/progress.hpp"

namespace sublet::cli {
namespace {

namespace fs = std::filesystem;
namespace progress = images::progress;
using namespace std::chrono_literals;

// How long a server may take to come back, so that a long build is not lost to its restart.
constexpr int attempts = 120;
constexpr auto between_attempts = 500ms;

pb::Reply ask(wire::Client& client, pb::ImageCommand command, pb::ImageCommand::Verb verb) {
  command.set_verb(verb);
  pb::Request request;
  *request.mutable_image_command() = std::move(command);
  return client.call(std::move(request));
}

// While it lives, a signal waits, and so leaves no partial file.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, &before_);
  }
  HeldSignals(HeldSignals&&) = delete;
  ~HeldSignals() { ::sigprocmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

MadeImage check_image(const images::Scratch& file, const images::Limits& limits) {
  progress::step("Checking");
  const os::Path path = fs::canonical("/proc/self") / "fd" / std::to_string(file.descriptor());
  MadeImage image{file, images::sha256_of(path), images::inspect(path, limits)};
  progress::finish();
  if (!image.contents.has_shell && image.contents.machine.empty())
    fail("the image has no /bin/sh that can be run, which jobs need");
  return image;
}

Upload::Upload(os::ClusterDir dir, const images::Registration& registration, bool personal)
    : dir_(std::move(dir)) {
  command_.set_personal(personal);
  pb::Image& image = *command_.mutable_image();
  image.mutable_version()->set_name(parse_image_name(registration.name).text());
  image.set_description(registration.description);
  for (const std::string& property : registration.properties) image.add_properties(property);
  for (const std::string& user : registration.users) image.add_users(user);
  for (const std::string& group : registration.groups) image.add_groups(group);
  wire::Client client(dir_);
  try {
    ask(client, command_, pb::ImageCommand::OFFER);
  } catch (const wire::Unreachable& error) {
    fail("{}. With --output FILE, no cluster is needed", error.what());
  }
}

std::string Upload::deliver(const MadeImage& image) {
  pb::ImageVersion& version = *command_.mutable_image()->mutable_version();
  version.set_digest(image.digest);
  version.set_size(image.file.size());
  version.set_unpacked_size(image.contents.unpacked_size);
  for (int attempt = 1;; ++attempt) {
    try {
      return try_to_deliver(image.file);
    } catch (const wire::Unreachable& error) {
      if (attempt == attempts) throw;
      if (attempt == 1) progress::say(fmt::format("Trying again for a minute: {}", error.what()));
      std::this_thread::sleep_for(between_attempts);
    }
  }
}

std::string Upload::try_to_deliver(const images::Scratch& file) const {
  wire::Client client(dir_);
  const Bytes size = file.size();
  Bytes received = ask(client, command_, pb::ImageCommand::OFFER).images().received();
  if (received < size) progress::step("Uploading", size - received);
  while (received < size) {
    pb::ImageCommand command;
    pb::ImagePiece& piece = *command.mutable_piece();
    piece.set_digest(command_.image().version().digest());
    piece.set_offset(received);
    piece.set_bytes(images::read_whole(
        images::read_range(file.descriptor(), received, std::min(size - received, mebibyte))));
    progress::advance(piece.bytes().size());
    const Bytes now = ask(client, std::move(command), pb::ImageCommand::UPLOAD).images().received();
    if (now == received) fail("the server takes no more of the image; see its log");
    received = now;
  }
  progress::step("Registering");
  const pb::Reply reply = ask(client, command_, pb::ImageCommand::REGISTER);
  progress::finish();
  for (const std::string& warning : reply.warnings()) progress::say(warning);
  return reply.text();
}

OutputFile::OutputFile(os::Path path) : path_(std::move(path)) {
  if (!path_.has_filename() || (exists(path_) && !is_regular_file(path_)))
    fail("--output: '{}' is not a file's name", path_.string());
  if (::access(fs::absolute(path_).parent_path().c_str(), W_OK | X_OK) != 0)
    os::fail_errno("cannot write {}", path_.string());
}

std::string OutputFile::deliver(const MadeImage& image) const {
  const HeldSignals held;
  const std::string partial = fmt::format("{}.{}.partial", path_.string(), ::getpid());
  const os::Fd output = os::open_file(partial, O_WRONLY | O_CREAT | O_EXCL, 0666);
  const images::Source data = image.file.read();
  bool is_written = true;
  for (std::string_view piece; is_written && !(piece = data()).empty();)
    is_written = os::write_all(output.get(), piece);
  if (!is_written || ::fsync(output.get()) != 0 || ::rename(partial.c_str(), path_.c_str()) != 0) {
    const char* cause = std::strerror(errno);
    ::unlink(partial.c_str());
    fail("cannot write {}: {}", path_.string(), cause);
  }
  return fmt::format("Wrote {0}, version {1} ({2}). Register it with: sublet image import {0}",
                     path_.string(), image.digest.substr(0, 12),
                     approximate_size(image.file.size()));
}

}  // namespace sublet::cli
