// Puts a Machine, whose calls block, behind the driver interface, whose calls must not.
#include <future>

#include "common/os/log.hpp"
#include "common/os/worker.hpp"
#include "common/wire/mailbox.hpp"
#include "vm-slots/qemu/qemu_machine.hpp"
#include "vm-slots/xen/xen_machine.hpp"

namespace sublet::vm {
namespace {

using namespace std::chrono_literals;
using driver::Done;

constexpr auto pause_between_connections = 1s;
// Jobs that follow each other should not each have to read the guest's kernel back from disk.
constexpr auto idle_time_before_shrinking = 3s;
constexpr Bytes longest_log = 4 * mebibyte;

// What went wrong, or nothing.
template <class Action>
std::string attempt(const Action& action) {
  try {
    action();
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::unique_ptr<Machine> make_machine(driver::SlotSpec spec, Hypervisor hypervisor,
                                      Connection::OnEvent on_event) {
  if (hypervisor == Hypervisor::xen) {
    return std::make_unique<XenMachine>(std::move(spec), std::move(on_event));
  }
  return std::make_unique<QemuMachine>(std::move(spec), hypervisor, std::move(on_event));
}

class LibvirtDriver final : public driver::SlotDriver, public driver::VirtualMachine {
 public:
  LibvirtDriver(wire::EventLoop& loop, driver::SlotSpec spec, Hypervisor hypervisor)
      : loop_(loop),
        name_(spec.name),
        hypervisor_(hypervisor),
        has_agent_(!spec.disk),
        events_(std::make_shared<wire::Mailbox>(loop)),
        machine_(make_machine(std::move(spec), hypervisor,
                              [events = events_, handler = lifetime_.guard([this] { look(); })] {
                                events->post(handler);
                              })),
        next_look_(loop),
        idle_(loop),
        trimming_(loop) {
    trim_logs();
  }

  ~LibvirtDriver() override {
    events_->close();
    cancel_paging();
  }

  driver::Capabilities capabilities() const override {
    return {.shares_kernel = false,
            .framing = wire::Framing::serial,
            .confines = can_confine(hypervisor_),
            .has_agent = has_agent_};
  }
  VirtualMachine* machine() override { return this; }
  os::Path console_path() const override { return machine_->console_path(); }
  std::string remark() const override { return machine_->remark(); }
  Bytes resident_memory() const override { return machine_->resident_memory(); }
  bool can_move_memory_out() const override { return machine_->can_move_memory_out(); }

  os::Fd open_console(driver::Console console) const override {
    return machine_->open_console(console);
  }

  void adopt(OnContact done) override {
    make_contact([this] { return machine_->is_running(); }, std::move(done));
  }

  void boot(OnContact done) override {
    const auto boot_or_clean_up = [this] {
      const std::string error = attempt([this] { machine_->boot(); });
      if (error.empty()) return true;
      attempt([this] { machine_->remove(); });
      fail("{}", error);
    };
    make_contact(boot_or_clean_up, std::move(done));
  }

  void stop(Done done) override {
    stop_watching();
    cancel_paging();
    last_pace_order_.reset();
    // The calls before this one may be waiting for a machine or a libvirtd that hangs. The removal
    // waits for the interruption, which would otherwise strike the next boot.
    const auto interruption =
        std::make_shared<std::packaged_task<void()>>([this] { machine_->interrupt(); });
    const std::shared_future<void> interrupted = interruption->get_future();
    pager_.post([interruption] { (*interruption)(); });
    run(
        controller_,
        [this, interrupted] {
          interrupted.wait();
          machine_->remove();
        },
        std::move(done));
  }

  void set_pace(driver::Pace pace, Done done) override {
    if (pace != driver::Pace::frozen) moving_.request_stop();
    // A guest can have its pace set again as often as it likes, and must not queue up calls ahead
    // of an order to pause.
    if (last_pace_order_ && last_pace_order_->pace == pace)
      return last_pace_order_->waiting.push_back(std::move(done));
    const auto order = last_pace_order_ =
        std::make_shared<PaceOrder>(PaceOrder{pace, {std::move(done)}});
    const auto answer = [this, order, alive = lifetime_.witness()](const std::string& error) {
      if (last_pace_order_ == order) last_pace_order_.reset();
      for (const Done& waiting : order->waiting) {
        if (!alive.expired()) waiting(error);
      }
    };
    run(controller_, [this, pace] { machine_->set_pace(pace); }, answer);
  }

  void move_memory_out(Done done) override {
    if (moving_.stop_requested()) moving_ = {};
    const auto move = [this, stop = moving_.get_token(), done](const std::string& error) {
      if (!error.empty()) return done(error);
      run(pager_, [this, stop] { machine_->move_memory_out(stop); }, done);
    };
    const auto check_paused = [this] {
      if (!machine_->is_paused()) fail("the machine is not frozen");
    };
    run(controller_, check_paused, move);
  }

  void set_busy(bool busy) override {
    const auto complain = [this](const std::string& error) {
      if (!error.empty() && watching_) log::warning("slot {}: {}", name_, error);
    };
    idle_.cancel();
    std::exchange(shrinking_, {}).request_stop();
    if (busy) return;
    idle_.start(idle_time_before_shrinking, [this, complain] {
      run(pager_, [this, stop = shrinking_.get_token()] { machine_->shrink(stop); }, complain);
    });
  }

  void plug(std::vector<std::string> addresses, bool in, Done done) override {
    run(
        controller_,
        [this, addresses = std::move(addresses), in] { machine_->plug(addresses, in); },
        std::move(done));
  }

 private:
  struct PaceOrder {
    driver::Pace pace;
    std::vector<Done> waiting;
  };

  void run(os::Worker& worker, std::function<void()> action, Done done) {
    worker.post([this, action = std::move(action), done = lifetime_.guard(std::move(done))] {
      loop_.post([done, error = attempt(action)] { done(error); });
    });
  }

  // `find` says whether the machine runs, having started it or not.
  void make_contact(std::function<bool()> find, OnContact done) {
    const auto contact = std::make_shared<driver::Contact>();
    const auto link = [this, find = std::move(find), contact] {
      if (find()) *contact = {.running = true, .link = machine_->open_link()};
    };
    const auto watch = until_stop_.guard([this] {
      watching_ = true;
      look();
    });
    run(controller_, link, [contact, watch, done = std::move(done)](const std::string& error) {
      contact->error = error;
      if (contact->running) watch();
      done(std::move(*contact));
    });
  }

  // An event is only a hint to look: it may be late, or about another domain, and those sent while
  // the connection was down are lost.
  void look() {
    if (!watching_) return;
    const auto ended = std::make_shared<bool>(false);
    const auto examine = [this, ended] {
      *ended = !machine_->is_running();
      if (!*ended) machine_->stay_connected();
    };
    run(controller_, examine, until_stop_.guard([this, ended](const std::string& error) {
      if (!error.empty()) next_look_.start(pause_between_connections, [this] { look(); });
      if (!*ended || !std::exchange(watching_, false)) return;
      if (on_ended) on_ended("the virtual machine has stopped");
    }));
  }

  // What a guest writes to its serial line, or makes QEMU complain of, need never end.
  void trim_logs() {
    for (const os::Path& log : {console_path(), machine_->qemu_log_path()}) {
      std::error_code missing;
      if (file_size(log, missing) > longest_log && !missing) resize_file(log, 0, missing);
    }
    trimming_.start(2s, [this] { trim_logs(); });
  }

  void stop_watching() {
    watching_ = false;
    until_stop_.renew();
    next_look_.cancel();
  }

  void cancel_paging() {
    idle_.cancel();
    moving_.request_stop();
    shrinking_.request_stop();
  }

  wire::EventLoop& loop_;
  std::string name_;
  Hypervisor hypervisor_;
  bool has_agent_;
  wire::Lifetime lifetime_;
  wire::Lifetime until_stop_;
  std::shared_ptr<wire::Mailbox> events_;  // libvirt's
  std::unique_ptr<Machine> machine_;
  bool watching_ = false;                       // the machine was last seen running
  std::shared_ptr<PaceOrder> last_pace_order_;  // until it is answered
  wire::Timer next_look_;
  wire::Timer idle_;
  wire::Timer trimming_;
  std::stop_source moving_;
  std::stop_source shrinking_;
  // Two, so that no order to pause waits for a disk. Last, so that they end first.
  os::Worker pager_;
  os::Worker controller_;
};

}  // namespace

std::unique_ptr<driver::SlotDriver> make_driver(wire::EventLoop& loop, driver::SlotSpec spec,
                                                Hypervisor hypervisor) {
  return std::make_unique<LibvirtDriver>(loop, std::move(spec), hypervisor);
}

}  // namespace sublet::vm
