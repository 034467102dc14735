#include "images/netboot/keeper.hpp"

#include "images/netboot/netboot.pb.h"

namespace sublet::netboot {

Keeper::Keeper(wire::EventLoop& loop, os::Path folder, Run run)
    : folder_(std::move(folder)), run_(std::move(run)), program_(loop), poll_(loop) {}

void Keeper::serve(const std::string& service, Done done) {
  wanted_ = service;
  waiting_.push_back(std::move(done));
  if (!program_.pending()) return start();
  // Its successor needs its ports, and is started when it has ended.
  running_ == wanted_ ? await_readiness() : program_.stop();
}

void Keeper::start() {
  running_ = wanted_;
  pb::BootService service;
  if (running_.empty() || !service.ParseFromString(running_)) return answer("");
  service.set_folder(folder_);
  std::error_code ignored;
  std::filesystem::remove(ready_file(folder_), ignored);
  program_.start<os::ScriptResult>(
      std::bind_front(run_, service.SerializeAsString()),
      [this](const std::optional<os::ScriptResult>& result) {
        poll_.cancel();
        if (running_ != wanted_) return start();
        if (!result) return answer("no thread is to be had");
        const std::string words = result->errors.last_line();
        answer(words.empty() ? "sublet-netboot " + result->failure : words);
      });
  await_readiness();
}

void Keeper::await_readiness() {
  if (running_ != wanted_) return;
  std::error_code ignored;
  if (exists(ready_file(folder_), ignored)) return answer("");
  poll_.start(std::chrono::milliseconds(100), [this] { await_readiness(); });
}

void Keeper::answer(const std::string& error) {
  for (const Done& done : std::exchange(waiting_, {})) done(error);
}

}  // namespace sublet::netboot
