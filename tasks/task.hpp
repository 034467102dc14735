#pragma once

#include <array>
#include <optional>

#include "tasks/deadline.hpp"
#include "tasks/job.hpp"

namespace sublet::tasks {

// One process that a task server has started, with its streams. It outlives its caller's interest:
// what its descendants write after that is thrown away, so that they get no SIGPIPE.
class Task {
 public:
  // Is told of output, of input taken, and last of the end. It must not destroy the task.
  using Listener = std::function<void(pb::FromTaskServer)>;

  // `on_change` is called when running() or gone() may have changed.
  Task(wire::EventLoop& loop, const Job& job, const pb::TaskCommand& command, unsigned slot,
       Listener listener, wire::Callback on_change);

  pid_t process() const { return process_; }
  bool running() const { return !status_; }
  bool gone() const { return !listener_ && status_ && streams_closed() && !killing_.pending(); }

  // Empty text closes the input.
  void give_input(std::string_view text);
  void set_reading(bool reading);
  void reaped(int wait_status);

  // To its process group. False if that is gone.
  bool signal(int number) const;
  // Nobody listens any more.
  void detach();
  // SIGTERM to its process group, and SIGKILL a little later unless spare() is called.
  void end();
  void spare() { killing_.cancel(); }

 private:
  struct Stream {
    unsigned number = 0;
    os::Fd pipe;
    std::optional<wire::Watch> readable;
    std::string unsent;
  };

  std::size_t read_some(Stream& stream);
  void send(Stream& stream, std::size_t count);
  void write_input();
  void settle();
  bool streams_closed() const { return !streams_[0].pipe && !streams_[1].pipe; }

  wire::EventLoop& loop_;
  unsigned slot_;
  bool remote_shell_;
  Listener listener_;
  wire::Callback on_change_;
  pid_t process_ = 0;
  std::optional<unsigned> status_;
  std::array<Stream, 2> streams_;
  os::Fd input_;
  std::optional<wire::Watch> writable_;
  std::string unwritten_;
  bool input_ended_ = false;
  Deadline killing_;
};

}  // namespace sublet::tasks
