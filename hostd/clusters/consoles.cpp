#include "hostd/clusters/consoles.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "common/wire/convert.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using Answer = std::optional<std::string>;

constexpr auto longest_wait = 5s;
// After that, its user is taken to be gone.
constexpr auto longest_silence = 30s;
constexpr Bytes most_unread = 256 * kibibyte;
constexpr std::size_t lines_of_history = 40;
constexpr std::ptrdiff_t most_of_a_node = 8;

}  // namespace

struct Consoles::Session {
  explicit Session(wire::EventLoop& loop) : waiting(loop), silence(loop) {}

  driver::Console console = driver::Console::serial;
  os::Fd socket;
  std::optional<wire::Watch> readable;
  std::string unread;
  bool has_ended = false;
  wire::Timer waiting;
  wire::Timer silence;
};

PendingCommand Consoles::begin(const pb::ConsoleCall& call, driver::SlotDriver& node) {
  const Key key{wire::to_model(call.run()), call.session()};
  if (call.step() == pb::ConsoleCall::OPEN_SERIAL) open(key, driver::Console::serial, node);
  if (call.step() == pb::ConsoleCall::OPEN_VNC) open(key, driver::Console::vnc, node);
  if (!sessions_.contains(key)) fail("the console has been closed, or opened elsewhere");
  const std::shared_ptr<Session> session = sessions_.at(key);
  session->silence.start(longest_silence, [this, key] { sessions_.erase(key); });

  if (call.step() == pb::ConsoleCall::RECEIVE) return receive(session);
  if (call.step() == pb::ConsoleCall::CLOSE) sessions_.erase(key);
  // The answer to SEND is how much was taken.
  const std::string& input = call.input();
  const ssize_t taken = input.empty() ? 0
                                      : ::send(session->socket.get(), input.data(), input.size(),
                                               MSG_DONTWAIT | MSG_NOSIGNAL);
  if (taken < 0 && errno != EAGAIN) fail("the node has closed its console");
  return [taken] { return Answer(std::to_string(std::max<ssize_t>(taken, 0))); };
}

void Consoles::open(const Key& key, driver::Console console, driver::SlotDriver& node) {
  if (node.machine() == nullptr) fail("only a machine that boots a whole disk has a console");
  const auto is_nodes = [&key](const auto& entry) { return entry.first.first == key.first; };
  // A serial line has one end.
  std::erase_if(sessions_, [&](const auto& entry) {
    return is_nodes(entry) && console == driver::Console::serial &&
           entry.second->console == console;
  });
  if (std::ranges::count_if(sessions_, is_nodes) >= most_of_a_node)
    fail("the node has {} consoles open already", most_of_a_node);

  const auto session = std::make_shared<Session>(loop_);
  session->console = console;
  session->socket = node.machine()->open_console(console);
  os::set_nonblocking(session->socket.get());
  if (console == driver::Console::serial)
    session->unread = os::last_lines(node.console_path(), lines_of_history);
  sessions_[key] = session;
}

PendingCommand Consoles::receive(const std::shared_ptr<Session>& session) {
  if (!session->has_ended) {
    session->readable.emplace(loop_, session->socket.get(), wire::Watch::For::reading,
                              [this, &open = *session] { read(open); });
  }
  session->waiting.start(longest_wait, on_news_);
  return [known = std::weak_ptr(session)]() -> Answer {
    const auto open = known.lock();
    if (!open) fail("the console has been closed, or opened elsewhere");
    if (!open->unread.empty()) return std::exchange(open->unread, "");
    if (open->has_ended) fail("the node has closed its console");
    return open->waiting.pending() ? std::nullopt : Answer("");
  };
}

void Consoles::read(Session& session) {
  std::string block(most_unread, '\0');
  const ssize_t count = ::read(session.socket.get(), block.data(), block.size());
  if (count < 0 && errno == EAGAIN) return;
  session.has_ended = count <= 0;
  if (count > 0) session.unread.append(block, 0, count);
  if (session.has_ended || session.unread.size() >= most_unread) session.readable.reset();
  on_news_();
}

}  // namespace sublet::hostd
