#include "web/line.hpp"

#include <unistd.h>

#include <array>

namespace sublet::web {

pb::WebSetup Line::await_setup() {
  pb::WebSetup setup;
  if (const auto bytes = receive(); !bytes || !setup.ParseFromString(*bytes))
    fail("only sublet-server can start this");
  return setup;
}

void Line::send(const google::protobuf::MessageLite& message) {
  const std::string frame = wire::frame(message.SerializeAsString());
  const std::scoped_lock lock(sending_);
  os::write_all(socket_.get(), frame);
}

std::optional<std::string> Line::receive() {
  for (std::array<char, 64 * kibibyte> buffer;;) {
    if (auto message = reader_.next()) return message;
    const ssize_t size = ::read(socket_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) return std::nullopt;
    reader_.feed({buffer.data(), static_cast<std::size_t>(size)});
  }
}

void Line::listen(const std::function<void()>& on_change) {
  while (const auto bytes = receive()) {
    pb::WebAnswer answer;
    if (!answer.ParseFromString(*bytes)) continue;
    if (answer.id() == 0) on_change();
    const std::scoped_lock lock(mutex_);
    if (auto asker = waiting_.extract(answer.id())) asker.mapped().set_value(std::move(answer));
  }
}

pb::WebAnswer Line::ask(pb::WebCall call, Seconds patience) {
  std::unique_lock lock(mutex_);
  call.set_id(++last_id_);
  std::future<pb::WebAnswer> answer = waiting_[call.id()].get_future();
  lock.unlock();
  send(call);
  if (answer.wait_for(patience) == std::future_status::ready) return answer.get();
  lock.lock();
  waiting_.erase(call.id());
  fail(Fault::host_down, "the server has not answered within {} s", patience.count());
}

}  // namespace sublet::web
