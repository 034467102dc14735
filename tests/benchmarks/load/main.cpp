// sublet-load puts simulated hosts and users before the real server of $SUBLET_DIR. It takes one
// command for each line of its input, and answers each with a line of JSON when it is done.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "common/model/text.hpp"
#include "common/os/descriptor_limit.hpp"
#include "tests/benchmarks/load/crowd.hpp"
#include "tests/benchmarks/load/swarm.hpp"

namespace sublet::load {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::string_view usage = R"(usage: sublet-load HOSTS RELAYS FIRST_UID USERS OWNERS_UID
  enrol                 add the hosts to a new cluster whose server is stopped
  connect               until the server has accepted them all
  queue JOBS            submit until so many wait, and no more can start
  churn SECONDS RATE    end so many jobs a second; with 0, as fast as others start
  reclaim SECONDS RATE  the same, while an owner submits one job after another
)";

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Load {
 public:
  explicit Load(const std::vector<unsigned>& sizes)
      : swarm_(loop_, os::ClusterDir::own(), sizes[0], sizes[1],
               {.on_accepted = [this] { on_accepted(); },
                .on_start = std::bind_front(&Load::on_start, this),
                .on_claim = [this](int cpus) { busy_cpus_ += cpus; }}),
        crowd_(loop_, os::ClusterDir::own(), sizes[2], sizes[3], sizes[4]),
        input_(loop_, STDIN_FILENO, wire::Watch::For::reading, [this] { read_command(); }) {}

  void run() { loop_.run(); }

 private:
  void read_command() {
    std::string line;
    if (!std::getline(std::cin, line)) return loop_.stop();
    const std::vector<std::string_view> parts = words(line);
    const auto number = [&parts](std::size_t index) {
      return parse_unsigned(parts[index]).value();
    };
    began_ = Clock::now();
    starts_before_ = starts_;
    if (line == "enrol") {
      swarm_.enrol();
      answer("");
    } else if (line == "connect") {
      accepted_ = 0;
      swarm_.connect();
    } else if (parts.size() == 2 && parts[0] == "queue") {
      fill_queue(number(1), crowd_.submitted());
    } else if (parts.size() == 3 && (parts[0] == "churn" || parts[0] == "reclaim")) {
      ends_ = 0;
      delays_ms_.clear();
      has_owner_ = parts[0] == "reclaim";
      if (has_owner_) submit_as_owner();
      churn(static_cast<double>(number(1)), static_cast<double>(number(2)), busy_cpus_);
    } else {
      fail("'{}' is no command", printable(line));
    }
  }

  static void answer(const std::string& members) {
    os::write_all(STDOUT_FILENO, fmt::format("{{{}}}\n", members));
  }

  void on_accepted() {
    if (++accepted_ == swarm_.size())
      answer(fmt::format(R"("seconds": {})", seconds_since(began_)));
  }

  void on_start(SimulatedHost& host, RunId run, bool is_owners) {
    if (!is_owners) {
      ++starts_;
      return void(running_.emplace_back(&host, run));
    }
    if (has_owner_) delays_ms_.push_back(1e3 * seconds_since(asked_at_));
    owner_.start(5ms + Milliseconds(random_() % 20), [this, &host, run] {
      host.finish(run);
      if (has_owner_) submit_as_owner();
    });
  }

  void submit_as_owner() {
    asked_at_ = Clock::now();
    crowd_.submit_as_owner();
  }

  void fill_queue(std::uint64_t wanted, std::uint64_t before) {
    const auto wants_more = [this, wanted] { return crowd_.submitted() < starts_ + wanted; };
    crowd_.submit_while(wants_more, [=, this] {
      const double rate = static_cast<double>(crowd_.submitted() - before) / seconds_since(began_);
      ticking_.start(500ms, [=, this] {
        wants_more() ? fill_queue(wanted, before)
                     : answer(fmt::format(R"("per_s": {}, "running": {})", rate, running_.size()));
      });
    });
  }

  void churn(double seconds, double rate, std::int64_t busy_at_first) {
    const double elapsed = seconds_since(began_);
    if (elapsed >= seconds) return report_churn(elapsed);
    const auto is_due = [&] {
      return rate > 0 ? static_cast<double>(ends_) < rate * elapsed
                      : busy_cpus_ > busy_at_first - most_idle_cpus_;
    };
    while (!running_.empty() && is_due()) {
      std::swap(running_[random_() % running_.size()], running_.back());
      const auto [host, run] = running_.back();
      running_.pop_back();
      ends_ += host->finish(run) ? 1 : 0;
    }
    ticking_.start(2ms, [=, this] { churn(seconds, rate, busy_at_first); });
  }

  void report_churn(double elapsed) {
    has_owner_ = false;
    std::string members = fmt::format(R"("seconds": {}, "starts": {}, "ends": {})", elapsed,
                                      starts_ - starts_before_, ends_);
    std::ranges::sort(delays_ms_);
    const auto at = [this](double share) {
      return delays_ms_[std::lround(std::ceil(share * static_cast<double>(delays_ms_.size()))) - 1];
    };
    if (!delays_ms_.empty()) {
      members += fmt::format(R"(, "orders": {}, "median_ms": {}, "p99_ms": {}, "worst_ms": {})",
                             delays_ms_.size(), at(0.5), at(0.99), at(1));
    }
    answer(members);
  }

  wire::EventLoop loop_;
  Swarm swarm_;
  Crowd crowd_;
  wire::Watch input_;
  wire::Timer ticking_{loop_};
  wire::Timer owner_{loop_};
  std::mt19937_64 random_{swarm_.size()};
  // Enough that the server always has work, and too few for the cluster to run empty.
  std::int64_t most_idle_cpus_ =
      std::min<std::int64_t>(static_cast<std::int64_t>(swarm_.cpus()) / 20, 10'000);

  Clock::time_point began_;
  Clock::time_point asked_at_;
  bool has_owner_ = false;
  std::size_t accepted_ = 0;
  std::int64_t busy_cpus_ = 0;
  std::uint64_t starts_ = 0;
  std::uint64_t starts_before_ = 0;
  std::uint64_t ends_ = 0;
  std::vector<std::pair<SimulatedHost*, RunId>> running_;
  std::vector<double> delays_ms_;
};

}  // namespace
}  // namespace sublet::load

int main(int argc, char** argv) try {
  using namespace sublet;
  std::vector<unsigned> sizes;
  for (const char* word : std::span(argv + 1, argv + argc))
    sizes.push_back(static_cast<unsigned>(parse_unsigned(word).value_or(0)));
  if (sizes.size() != 5 || std::ranges::count(sizes, 0) > 0) fail("{}", load::usage);
  os::raise_descriptor_limit();
  load::Load(sizes).run();
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string(error.what()) + "\n");
  return 1;
}
