#include "tests/vm/guest.hpp"

#include <unistd.h>

#include "common/wire/convert.hpp"
#include "common/wire/poller.hpp"
#include "common/wire/versions.hpp"

namespace sublet::vm {

using namespace std::chrono_literals;

Guest::Guest(os::Path scratch, os::Cgroup cgroup, MakeDriver make)
    : make_driver_(std::move(make)), scratch_(std::move(scratch)) {
  // The path is as awkward as a user's can be.
  spec = {.name = "guest",
          .directory = scratch_ / ("it's a \"slot\", <&> " + std::string(100, 'x')),
          .cgroup = std::move(cgroup),
          .shared_folders = {"/"},
          .memory = 512 * mebibyte,
          .libvirt_uri = std::string(private_libvirt)};
  os::make_directory(spec.directory, 0700);
  os::make_directory(folder(), 01777);
}

Guest::~Guest() {
  try {
    if (driver_) stop();
  } catch (const std::exception& error) {
    os::write_all(STDERR_FILENO, fmt::format("cannot stop the guest: {}\n", error.what()));
  }
}

driver::SlotDriver& Guest::driver() {
  if (!driver_) {
    driver_ = make_driver_ ? make_driver_(loop_, spec) : make_driver(loop_, spec, Hypervisor::qemu);
    driver_->on_ended = [this](const std::string&) { ended_ = true; };
  }
  return *driver_;
}

void Guest::drop_driver() {
  link_.reset();
  driver_.reset();
}

void Guest::await(std::string_view what, const std::function<bool()>& condition) {
  bool held = false;
  wire::Poller poller(loop_);
  poller.await(condition, patience, [&](bool outcome) {
    held = outcome;
    loop_.stop();
  });
  loop_.run();
  if (held) return;
  fail("waited in vain for {}. The console:\n{}", what,
       os::last_lines(driver().console_path(), 30));
}

std::string Guest::complete(const std::function<void(driver::Done)>& call) {
  const auto outcome = std::make_shared<std::optional<std::string>>();
  call([outcome](const std::string& error) { *outcome = error; });
  await("the driver", [&] { return outcome->has_value(); });
  return **outcome;
}

driver::Contact Guest::contact(void (driver::SlotDriver::*call)(driver::SlotDriver::OnContact)) {
  link_.reset();
  ended_ = false;
  const auto outcome = std::make_shared<std::optional<driver::Contact>>();
  (driver().*call)([outcome](driver::Contact contact) { *outcome = std::move(contact); });
  await("the driver", [&] { return outcome->has_value(); });
  driver::Contact found = std::move(**outcome);
  if (found.link) {
    link_.emplace(
        loop_, std::move(found.link), driver().capabilities().framing,
        wire::Channel::Handlers{[this](const std::string& bytes) { hear(bytes); }, [] {}});
  }
  return found;
}

std::string Guest::try_boot() { return contact(&driver::SlotDriver::boot).error; }

bool Guest::adopt() { return contact(&driver::SlotDriver::adopt).running; }

std::string Guest::stop() {
  return complete([this](driver::Done done) { driver().stop(std::move(done)); });
}

std::string Guest::set_pace(driver::Pace pace) {
  return complete([&](driver::Done done) { machine().set_pace(pace, std::move(done)); });
}

std::string Guest::move_memory_out() {
  return complete([this](driver::Done done) { machine().move_memory_out(std::move(done)); });
}

void Guest::boot() {
  if (const std::string error = try_boot(); !error.empty()) fail("the boot failed: {}", error);
  greet();
}

void Guest::greet() {
  if (!link_) fail("there is no link to the agent");
  pb::ToAgent order;
  order.mutable_greet()->set_version(wire::base_protocol);
  order.mutable_greet()->set_nonce(++nonce_);
  greeted_ = false;
  wire::Timer again(loop_);
  const wire::Callback send = [&] {
    link_->send(order);
    again.start(200ms, send);
  };
  send();
  await("the agent", [this] { return greeted_ || ended_; });
  if (ended_) fail("the guest has ended:\n{}", os::last_lines(driver().console_path(), 30));
}

void Guest::hear(const std::string& bytes) {
  pb::FromAgent message;
  if (!message.ParseFromString(bytes)) fail("the agent's message is damaged");
  if (message.has_run()) reports_[message.run().run().job()] = message.run();
  if (!message.has_snapshot() || message.snapshot().nonce() != nonce_) return;
  greeted_ = true;
  for (const pb::AgentRun& run : message.snapshot().runs()) reports_[run.run().job()] = run;
}

os::Path Guest::file_of(Job job, std::string_view kind) const {
  return folder() / fmt::format("{}.{}", job, kind);
}

Guest::Job Guest::launch(const std::string& script, uid_t user) {
  const Job job = ++last_job_;
  pb::ToAgent order;
  order.mutable_run()->set_job(job);
  pb::Account& account = *order.mutable_launch()->mutable_account();
  account.set_uid(user);
  account.set_gid(user);
  pb::Program& program = *order.mutable_launch()->mutable_program();
  program.set_job_id(std::to_string(job));
  program.set_script("#!/bin/sh\n" + script);
  program.set_directory(folder());
  program.set_output_path(file_of(job, "out"));
  program.set_error_path(file_of(job, "out"));
  program.set_umask(022);
  link_->send(order);
  return job;
}

std::string Guest::output_of(Job job) const {
  return os::try_read_file(file_of(job, "out")).value_or("");
}

std::string Guest::finish(Job job) {
  await("the job's end", [&] { return has_ended(job); });
  const pb::AgentRun& report = reports_[job];
  if (report.exit_status() != 0 || !report.start_failure().empty()) {
    fail("the job failed with {}: {}{}", report.exit_status(), report.start_failure(),
         output_of(job));
  }
  return output_of(job);
}

Guest::Job Guest::hold_memory(Bytes size) {
  // Copied, since the guest need not see the build directory.
  std::filesystem::copy_file(SUBLET_WORKLOAD, folder() / "workload",
                             std::filesystem::copy_options::skip_existing);
  const Job job =
      launch(fmt::format("echo before; exec ./workload memory {0} {1}.ready {1}.release",
                         size / mebibyte, last_job_ + 1));
  await("the job to fill its memory",
        [&] { return exists(file_of(job, "ready")) || has_ended(job); });
  return job;
}

bool Guest::release(Job job) {
  os::replace_file(file_of(job, "release"), "");
  return finish(job) == "before\nintact\n";
}

}  // namespace sublet::vm
