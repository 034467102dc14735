#include "common/accounts/directory.hpp"

#include <map>
#include <variant>

#include "common/os/account.hpp"
#include "common/os/worker.hpp"
#include "common/wire/mailbox.hpp"

namespace sublet::accounts {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Key = std::variant<uid_t, std::string>;

constexpr auto account_is_fresh_for = 3s;
constexpr auto absence_is_fresh_for = 500ms;
constexpr auto account_stands_in_for = 1h;
constexpr auto patience_with_stand_in = 500ms;
constexpr auto patience = 20s;
constexpr unsigned most_threads = 64;
constexpr std::size_t most_entries = 20'000;

constexpr std::string_view no_answer = "the directory of users does not answer";

struct Outcome {
  std::optional<pb::Account> account;
  bool failed = false;
};

Outcome ask_name_service(const Key& key) {
  const auto account = std::visit([](const auto& user) { return os::find_account(user); }, key);
  if (!account) return {.failed = errno != 0};
  pb::Account message;
  message.set_name(account->name);
  message.set_uid(account->uid);
  message.set_gid(account->gid);
  message.set_home(account->home);
  message.set_shell(account->shell);
  for (const gid_t group : os::groups_of(*account)) {
    message.add_groups(group);
    message.add_group_names(os::group_name(group));
  }
  return {message};
}

struct Entry {
  explicit Entry(wire::EventLoop& loop) : deadline(loop) {}

  bool is_younger_than(Clock::duration age) const {
    return answered && Clock::now() - *answered < age;
  }
  bool is_fresh() const {
    return is_younger_than(account ? account_is_fresh_for : absence_is_fresh_for);
  }
  bool can_stand_in() const { return account && is_younger_than(account_stands_in_for); }

  std::optional<pb::Account> account;
  std::optional<Clock::time_point> answered;
  std::optional<Clock::time_point> asked;  // while the question is out
  std::vector<Directory::Answered> waiting;
  wire::Timer deadline;
};

Directory::Answered ignoring_trouble(Directory::Found done) {
  return [done = std::move(done)](const auto& account, const std::string&) { done(account); };
}

}  // namespace

struct Directory::State {
  explicit State(wire::EventLoop& events)
      : loop(events), mailbox(std::make_shared<wire::Mailbox>(loop)) {}
  ~State() { mailbox->close(); }

  void find(const Key& key, Answered done) {
    if (entries.size() > most_entries) {
      std::erase_if(entries,
                    [](auto& other) { return !other.second.asked && !other.second.is_fresh(); });
    }
    Entry& entry = entries.try_emplace(key, loop).first->second;
    entry.waiting.push_back(std::move(done));
    if (entry.is_fresh()) return release(entry, true);
    if (!entry.asked) {
      entry.asked = Clock::now();
      unasked.push_back(key);
      start_threads();
    }
    // From when the question went out, so that a hang delays only the first who meets it.
    const auto end = *entry.asked + (entry.can_stand_in() ? patience_with_stand_in : patience);
    entry.deadline.start(end - Clock::now(), [this, &entry] { release(entry, false); });
  }

  void start_threads() {
    while (threads < most_threads && !unasked.empty()) {
      const Key key = std::move(unasked.front());
      unasked.pop_front();
      ++threads;
      const auto take = lifetime.guard([this, key](const Outcome& outcome) { hear(key, outcome); });
      try {
        os::start_thread([mailbox = mailbox, key, take](const std::stop_token&) {
          mailbox->post([take, outcome = ask_name_service(key)] { take(outcome); });
        }).detach();
      } catch (const std::system_error&) {
        loop.post([take] { take(Outcome{.failed = true}); });
      }
    }
  }

  void hear(const Key& key, const Outcome& outcome) {
    Entry& entry = entries.at(key);
    entry.asked.reset();
    if (!outcome.failed) {
      entry.account = outcome.account;
      entry.answered = Clock::now();
    }
    release(entry, !outcome.failed);
    --threads;
    start_threads();
  }

  void release(Entry& entry, bool is_current) {
    entry.deadline.cancel();
    const bool usable = is_current || entry.can_stand_in();
    for (Answered& done : std::exchange(entry.waiting, {})) {
      loop.post(
          lifetime.guard([done = std::move(done), account = usable ? entry.account : std::nullopt,
                          usable] { done(account, usable ? "" : std::string(no_answer)); }));
    }
  }

  wire::EventLoop& loop;
  std::shared_ptr<wire::Mailbox> mailbox;
  std::map<Key, Entry> entries;
  std::deque<Key> unasked;
  unsigned threads = 0;
  wire::Lifetime lifetime;
};

Directory::Directory(wire::EventLoop& loop) : state_(std::make_shared<State>(loop)) {}
Directory::~Directory() = default;

void Directory::find(uid_t uid, Found done) { look_up(uid, ignoring_trouble(std::move(done))); }

void Directory::find(const std::string& name, Found done) {
  look_up(name, ignoring_trouble(std::move(done)));
}

void Directory::look_up(uid_t uid, Answered done) { state_->find(uid, std::move(done)); }

void Directory::look_up(const std::string& name, Answered done) {
  state_->find(name, std::move(done));
}

}  // namespace sublet::accounts
