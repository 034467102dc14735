// How a run ends. It may be signalled and then killed; it closes when its top process is known to
// be gone; it concludes when no process is left; and it finishes when its last words are written,
// its output is delivered, a slot of its own is gone, and its epilogue has run.
#include <csignal>

#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "hostd/limits/limits.hpp"
#include "hostd/runs/run.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using Ending = pb::RunRecord::Ending;
using Report = pb::RunReport;

// After this, processes that SIGKILL has not ended are taken to be stuck in the kernel.
constexpr Milliseconds patience_for_dying = 2s;
constexpr Milliseconds patience_for_last_words = 2s;
constexpr Milliseconds patience_for_delivery = 1h;

Ending ending_as(Report::Outcome outcome, const std::string& reason, int signal = 0) {
  Ending ending;
  ending.set_outcome(outcome);
  ending.set_reason(reason);
  ending.set_signal(signal);
  return ending;
}

Ending over_limit(int status, const std::string& reason) {
  Ending ending = ending_as(Report::FINISHED, reason, SIGTERM);
  ending.set_exit_status(status);
  return ending;
}

std::string reason_for(order::Evict::For cause, const std::string& slot) {
  switch (cause) {
    case order::Evict::For::memory:
      return "the owner needed its memory, and there was nowhere to put it";
    case order::Evict::For::cards:
      return "the owner needed its GPUs, and their contents could not be saved";
    case order::Evict::For::scratch:
      return "the owner needed its scratch space";
    case order::Evict::For::broken_card:
      return "a GPU that it needed went out of service";
    default:
      return fmt::format("the owner took back the host of slot {}", slot);
  }
}

}  // namespace

void Run::check_usage() {
  if (!record_.report().ran() || launch_ != Launch::done || closing_) return;
  update_usage();
  if (is_ending()) return;
  if (auto ending = limit_exceeded()) end(*ending, Seconds(order_.kill_delay_s()));
}

std::optional<Ending> Run::limit_exceeded() const {
  const auto breach =
      find_breach(order_, record_.report().usage(),
                  {walltime(), process_limit_, is_guest(), is_stopped(), closing_, host_memory_});
  if (breach && !breach->exit_status) return ending_as(Report::EVICTED, breach->why);
  if (breach) return over_limit(*breach->exit_status, breach->why);
  const auto excess = closing_ ? std::nullopt : duties_.excess();
  return excess ? std::optional(over_limit(exit_status::over_memory, *excess)) : std::nullopt;
}

void Run::obey(const order::Evict& order) {
  record_.mutable_report()->set_preempted_by(order.by);
  evicted_ = true;
  const std::string why = reason_for(order.cause, order_.slot());
  if (claims_to_deliver()) {
    abandon(why);
  } else if (order.at_once) {
    end(ending_as(Report::EVICTED, why), {});
  } else {
    evict(why);
  }
  if (overdue_ || final_report_) stop_deadline_.start({}, events_.on_overdue);
}

void Run::evict(const std::string& why) {
  end(ending_as(Report::EVICTED, why, slot_.config().warning_signal), slot_.config().grace);
}

void Run::terminate() {
  end(ending_as(Report::FINISHED, "", SIGTERM), Seconds(order_.kill_delay_s()));
}

void Run::obey(const pb::ToHost::Abort& order) {
  end(over_limit(order.exit_status(), order.reason()), Seconds(order_.kill_delay_s()));
}

void Run::abandon(const std::string& why) {
  if (delivering_) return ending_step_.start({}, [this, why] { on_delivered(why); });
  end(ending_as(Report::LOST, why), {});
}

// Only the cluster's walltime is known here to end it for good. If it is deleted, the server has
// deleted the members' jobs first.
void Run::end_with_node(const Ending& ending, Milliseconds kill_after) {
  if (ending.exit_status() == exit_status::over_walltime)
    return end(over_limit(exit_status::aborted, "its cluster's walltime is over"),
               Seconds(order_.kill_delay_s()));
  if (ending.outcome() == Report::EVICTED) {
    signalled_ |=
        slot_.driver().capabilities().shares_kernel;  // with all else in the node's cgroup
    return end(ending_as(Report::EVICTED, ending.reason(), ending.signal()), kill_after);
  }
  end(ending_as(Report::LOST, "its node has gone down", SIGTERM),
      std::min<Milliseconds>(kill_after, Seconds(order_.kill_delay_s())));
}

void Run::stop_lingering() {
  if (record_.has_ending() && !killing_) end({}, {});
}

// The first reason to end a run stands; a later one can only hasten the kill.
void Run::end(Ending ending, Milliseconds kill_after) {
  if (closing_) return;
  const std::int64_t kill_at_ms = (os::uptime() + kill_after).count();
  if (record_.has_ending()) {
    if (kill_at_ms >= record_.ending().kill_at_ms()) return;
    record_.mutable_ending()->set_kill_at_ms(kill_at_ms);
  } else {
    log::info("ending run {}: {}", to_string(id()),
              ending.reason().empty() ? "deleted" : ending.reason());
    ending.set_kill_at_ms(kill_at_ms);
    ending.set_decided_at_ms(os::uptime().count());
    *record_.mutable_ending() = std::move(ending);
  }
  if (launch_ != Launch::done) record_.mutable_report()->set_ran(false);
  save();
  if (events_.on_ending) events_.on_ending(record_.ending(), kill_after);
  if (!record_.report().ran()) return close();
  if (kill_after > 0ms && (is_displaced() ? is_warned() : record_.held())) apply_pace();
  pursue_ending();
}

bool Run::is_warned() const {
  return record_.ending().outcome() == Report::EVICTED && record_.ending().signal() != 0;
}

void Run::pursue_ending() {
  if (!record_.report().ran()) return close();
  const Milliseconds left = Milliseconds(record_.ending().kill_at_ms()) - os::uptime();
  if (killing_ || left <= 0ms) return kill();
  // The jobs in a node get their own signal, but an owner's warning is for all of it.
  if (order_.has_node() && !is_warned()) signalled_ = true;
  if (record_.ending().signal() != 0 && !std::exchange(signalled_, true)) {
    guarded([&] { control_->signal(record_.ending().signal()); });
  }
  ending_step_.start(left, [this] { kill(); });
}

// Kills until the end is reported too, since the agent may fork the job after the first kill.
void Run::kill() {
  if (!std::exchange(killing_, true)) {
    ending_step_.start(patience_for_dying, [this] {
      overdue_ = true;
      events_.on_overdue();
    });
  }
  const auto is_gone = [this] {
    bool empty = false;
    guarded([&] { empty = control_->kill(evicted_ || overdue_); });
    return empty && closing_;
  };
  emptying_.await(is_gone, wire::Poller::forever, [this](bool) { conclude(); });
}

void Run::on_slot_lost(const std::string& why) {
  if (delivering_) return on_delivered(why);
  if (closing_ || awaited_) return;
  if (!record_.has_ending()) *record_.mutable_ending() = ending_as(Report::LOST, why);
  if (launch_ != Launch::done) record_.mutable_report()->set_ran(false);
  close();
}

void Run::close() {
  closing_ = true;
  if (events_.on_ending) events_.on_ending(record_.ending(), {});
  this_step_.renew();
  if (!ended_at_) ended_at_ = os::uptime();
  time_limit_.cancel();
  move_deadline_.cancel();
  if (std::exchange(parking_, false))
    move_deadline_.start({}, [this] { events_.on_cards_parked(false); });
  kill();
}

// A job that had ended by itself keeps its result, and must not be run again. That is so if it
// ended before we decided to end it, as while no daemon was there, or if it was only to be killed
// and was not.
bool Run::ended_by_itself() const {
  if (!record_.has_ending()) return true;
  if (!result_ || order_.has_node() || record_.report().usage().oom_kills() > 0) return false;
  return ended_at_->count() < record_.ending().decided_at_ms() ||
         (record_.ending().signal() == 0 &&
          result_->exit_status() != exit_status::signalled + SIGKILL);
}

void Run::conclude() {
  cards_.release();
  update_usage();
  Ending ending = ended_by_itself() ? limit_exceeded().value_or(Ending()) : record_.ending();
  const bool failed = result_ && !result_->start_failure().empty();
  if (failed) {
    ending = ending_as(Report::FAILED_TO_START, result_->start_failure());
  } else if (!record_.report().ran()) {
    ending = ending_as(Report::REFUSED, ending.reason());
  }

  Report final_report = report();
  final_report.set_phase(Report::ENDED);
  final_report.set_outcome(ending.outcome());
  final_report.set_reason(ending.reason());
  if (result_ && !failed) final_report.set_exit_status(result_->exit_status());
  if (ending.has_exit_status()) final_report.set_exit_status(ending.exit_status());
  final_report_ = final_report;

  // An owner need not wait for the rest.
  if (evicted_ || stop_deadline_.pending())
    stop_deadline_.start({}, evicted_ ? events_.on_overdue : events_.on_stopped);
  if (!ending.has_exit_status() || !result_ || order_.has_node()) return deliver();
  pb::ToAgent order = message();
  order.set_last_words("=>> PBS: job killed: " + ending.reason());
  slot_.send(order);
  ending_step_.start(patience_for_last_words, [this] { deliver(); });
}

void Run::on_last_words_written() {
  if (final_report_ && !delivering_ && !clearing_up_) deliver();
}

void Run::deliver() {
  const pb::Program& program = order_.program();
  const bool has_files =
      program.delivers_output() || program.stage_in_size() + program.stage_out_size() > 0;
  if (!has_files || !result_ || final_report_->outcome() != Report::FINISHED) {
    return clear_up();
  }
  delivering_ = true;
  if (slot_.power() != Slot::Power::up) return on_delivered("its slot has gone down");
  pb::ToAgent order = message();
  order.mutable_deliver();
  slot_.send(order);
  ending_step_.start(patience_for_delivery, [this] { on_delivered("it took over an hour"); });
}

void Run::on_delivered(const std::string& error) {
  if (!std::exchange(delivering_, false)) return;
  final_report_->set_delivery_error(error);
  clear_up();
}

void Run::clear_up() {
  ending_step_.cancel();
  if (std::exchange(clearing_up_, true)) return;
  if (!duties_.has_any() && !events_.on_done_with_slot) return finish();
  // The epilogue may take long, or reboot the host, and the job must not then be taken for lost.
  // Nor must it when its agent is gone.
  pb::RunRecord concluded = record_;
  *concluded.mutable_report() = *final_report_;
  guarded([&] { journal_.update(concluded); });
  events_.on_done_with_slot ? events_.on_done_with_slot() : on_slot_removed();
}

void Run::on_slot_removed() {
  if (!duties_.has_any()) return finish();
  duties_.conclude(*final_report_, [this] { finish(); });
}

void Run::finish() {
  *record_.mutable_report() = *final_report_;
  // Until the result is on record, only the agent's copy keeps a successor from launching it again.
  if (save()) {
    pb::ToAgent order = message();
    order.mutable_forget();
    slot_.send(order);
  }
  credentials_.destroy();
  control_->clean_up();
  std::exchange(events_.on_ended, nullptr)();
}

}  // namespace sublet::hostd
