// The calls of tm.h. Each task has a helper that is nobody's child; see tasks/spawn.cpp. So the
// caller gets no thread, no signal and no TLS from us, and the tasks outlive it.
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <tm.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <map>
#include <numeric>

#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "libtorque/connection.hpp"
#include "tasks/job.hpp"
#include "tasks/task_process.hpp"

namespace sublet::libtorque {
namespace {

class Tasks {
 public:
  const tasks::Job& job() const { return job_; }
  bool has_node(tm_node_id node) const {
    return node >= 0 && std::cmp_less(node, job_.slot_count());
  }
  bool has_task(tm_task_id task) const { return tasks_.contains(task); }

  tm_event_t finished_event() {
    finished_.push_back({++last_event_});
    return last_event_;
  }

  tm_task_id spawn(const pb::TaskOrder& order) {
    const os::Fd input(::memfd_create("order", MFD_CLOEXEC));
    std::array<int, 2> ends{};
    if (!os::write_all(input.get(), order.SerializeAsString()) ||
        ::lseek(input.get(), 0, SEEK_SET) != 0 ||
        ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      os::fail_errno("cannot prepare a task");
    os::Fd ours(ends[0]);
    const os::Fd theirs(ends[1]);
    // In a slot with a root of its own, the library may be far from the programs.
    const os::Path helper =
        os::find_program("sublet-tasks").value_or(os::sibling_program("sublet-tasks"));
    os::spawn_detached({.arguments = {helper, "spawn", "3"},
                        .descriptors = {input.get(), STDOUT_FILENO, STDERR_FILENO, theirs.get()}});
    tasks_[++last_task_].helper = std::move(ours);
    return last_task_;
  }

  void kill(tm_task_id task, int signal) {
    const auto number = static_cast<char>(signal);
    ::send(tasks_.at(task).helper.get(), &number, 1, MSG_NOSIGNAL);
  }

  tm_event_t watch(tm_task_id task, int* status) {
    obituaries_[++last_event_] = {task, status};
    return last_event_;
  }

  int poll(tm_event_t& event, bool waits, int& error) {
    event = TM_NULL_EVENT;
    if (finished_.empty() && obituaries_.empty()) return TM_ENOTFOUND;
    for (int patience = 0; finished_.empty(); patience = -1) {
      if (patience != 0 && !waits) return TM_SUCCESS;
      collect(patience);
    }
    event = finished_.front().event;
    error = finished_.front().error;
    finished_.pop_front();
    return TM_SUCCESS;
  }

 private:
  struct Task {
    os::Fd helper;              // until the task has ended
    std::optional<int> status;  // none if its node was lost
  };

  struct Result {
    tm_event_t event = TM_NULL_EVENT;
    int error = TM_SUCCESS;
  };

  void collect(int patience) {
    std::vector<pollfd> helpers;
    helpers.reserve(obituaries_.size());
    for (const auto& [event, wish] : obituaries_)
      helpers.push_back({tasks_.at(wish.first).helper.get(), POLLIN});
    ::poll(helpers.data(), helpers.size(), patience);
    std::erase_if(obituaries_, [this](const auto& entry) {
      Task& task = tasks_.at(entry.second.first);
      unsigned char status = 0;
      const ssize_t count = task.helper ? ::recv(task.helper.get(), &status, 1, MSG_DONTWAIT) : 0;
      if (count < 0 && errno == EAGAIN) return false;
      if (count > 0) task.status = status;
      task.helper = {};
      *entry.second.second = task.status.value_or(-1);
      finished_.push_back({entry.first, task.status ? TM_SUCCESS : TM_ESYSTEM});
      return true;
    });
  }

  tasks::Job job_;
  std::map<tm_task_id, Task> tasks_;
  std::map<tm_event_t, std::pair<tm_task_id, int*>> obituaries_;
  std::deque<Result> finished_;
  tm_task_id last_task_ = 1;  // the script
  tm_event_t last_event_ = 0;
};

std::optional<Tasks> session;

template <class Call>
int with_tasks(const Call& call) noexcept {
  try {
    return session ? call(*session) : TM_BADINIT;
  } catch (const std::exception&) {
    return TM_ESYSTEM;
  }
}

}  // namespace
}  // namespace sublet::libtorque

using sublet::libtorque::session;
using sublet::libtorque::Tasks;
using sublet::libtorque::with_tasks;

int tm_init(void* /*unused*/, tm_roots* roots) try {
  if (session) return TM_BADINIT;
  sublet::libtorque::find_programs();
  const auto own = sublet::parse_unsigned(sublet::libtorque::text_of(std::getenv("PBS_TASKNUM")));
  *roots = {.tm_me = static_cast<tm_task_id>(own.value_or(1)),
            .tm_nnodes = static_cast<int>(session.emplace().job().slot_count()),
            .tm_taskpoolid = -1};
  return TM_SUCCESS;
} catch (const std::exception&) {
  return TM_EBADENVIRONMENT;
}

int tm_nodeinfo(tm_node_id** nodes, int* count) {
  return with_tasks([&](Tasks& tasks) {
    *count = static_cast<int>(tasks.job().slot_count());
    // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): the caller frees it
    *nodes = static_cast<tm_node_id*>(std::calloc(*count, sizeof(tm_node_id)));
    if (*nodes == nullptr) return TM_ESYSTEM;
    std::iota(*nodes, *nodes + *count, 0);
    return TM_SUCCESS;
  });
}

int tm_spawn(int argc, char** argv, char** envp, tm_node_id where, tm_task_id* task,
             tm_event_t* event) {
  return with_tasks([&](Tasks& tasks) {
    if (argc < 1 || argv == nullptr || !tasks.has_node(where)) return TM_ENOTFOUND;
    sublet::pb::TaskOrder order;
    order.add_slots(where);
    *order.mutable_run() = sublet::tasks::command_like_here({argv, argv + argc});
    if (envp != nullptr) order.mutable_run()->clear_environment();
    for (char** entry = envp; entry != nullptr && *entry != nullptr; ++entry)
      order.mutable_run()->add_environment(*entry);
    *task = tasks.spawn(order);
    *event = tasks.finished_event();
    return TM_SUCCESS;
  });
}

int tm_poll(tm_event_t only, tm_event_t* event, int wait, int* error) {
  return with_tasks([&](Tasks& tasks) {
    return only == TM_NULL_EVENT ? tasks.poll(*event, wait != 0, *error) : TM_ENOTIMPLEMENTED;
  });
}

int tm_obit(tm_task_id task, int* status, tm_event_t* event) {
  return with_tasks([&](Tasks& tasks) {
    if (!tasks.has_task(task)) return TM_ENOTFOUND;
    *event = tasks.watch(task, status);
    return TM_SUCCESS;
  });
}

int tm_kill(tm_task_id task, int signal, tm_event_t* event) {
  return with_tasks([&](Tasks& tasks) {
    if (!tasks.has_task(task) || signal < 0 || signal >= NSIG) return TM_ENOTFOUND;
    tasks.kill(task, signal);
    *event = tasks.finished_event();
    return TM_SUCCESS;
  });
}

int tm_rescinfo(tm_node_id node, char* text, int length, tm_event_t* event) {
  return with_tasks([&](Tasks& tasks) {
    if (!tasks.has_node(node) || length < 1) return TM_ENOTFOUND;
    const sublet::pb::Roster::Node& host = tasks.job().node(tasks.job().node_of(node));
    *fmt::format_to_n(text, length - 1, "Linux {} :ncpus={}", host.name(), host.cpus()).out = '\0';
    *event = tasks.finished_event();
    return TM_SUCCESS;
  });
}

int tm_finalize() {
  const bool was_open = session.has_value();
  session.reset();
  return was_open ? TM_SUCCESS : TM_BADINIT;
}
