#include "common/wire/channel.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/os/socket.hpp"

namespace sublet::wire {
namespace {

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Channel::Channel(EventLoop& loop, os::Fd descriptor, Framing framing, Handlers handlers,
                 std::unique_ptr<Transport> transport)
    : loop_(loop),
      descriptor_(std::move(descriptor)),
      transport_(std::move(transport)),
      is_socket_(os::is_socket(descriptor_.get())),
      framing_(framing),
      handlers_(std::move(handlers)),
      reader_(framing) {
  os::set_nonblocking(descriptor_.get());
  readable_.emplace(loop_, descriptor_.get(), Watch::For::reading, [this] { read_some(); });
}

void Channel::send(const google::protobuf::MessageLite& message, std::vector<os::Fd> descriptors) {
  send_serialized(message.SerializeAsString(), std::move(descriptors));
}

void Channel::send_serialized(std::string_view message, std::vector<os::Fd> descriptors) {
  if (!readable_ || closing_) return;
  outgoing_.push_back({frame(message, framing_), std::move(descriptors)});
  backlog_ += outgoing_.back().bytes.size();
  if (!writable_) write_some();
}

std::vector<os::Fd> Channel::take_descriptors(std::size_t count) {
  const auto end =
      received_.begin() + static_cast<std::ptrdiff_t>(std::min(count, received_.size()));
  std::vector<os::Fd> taken(std::make_move_iterator(received_.begin()),
                            std::make_move_iterator(end));
  received_.erase(received_.begin(), end);
  return taken;
}

void Channel::close_when_sent() {
  closing_ = true;
  if (readable_ && !writable_) write_some();
}

ssize_t Channel::read(std::span<char> buffer) {
  if (transport_) return transport_->read(buffer);
  return handlers_.takes_descriptors
             ? os::receive_with_descriptors(descriptor_.get(), buffer, received_)
             : ::read(descriptor_.get(), buffer.data(), buffer.size());
}

ssize_t Channel::write(std::string_view bytes, std::span<const os::Fd> descriptors) {
  if (transport_) return transport_->write(bytes);
  return is_socket_ ? os::send_with_descriptors(descriptor_.get(), bytes, descriptors)
                    : ::write(descriptor_.get(), bytes.data(), bytes.size());
}

// One read for each turn of the loop, so that a busy peer cannot keep the others waiting.
void Channel::read_some() {
  std::array<char, 64 * kibibyte> buffer;
  const ssize_t count = read(buffer);
  if (count < 0 && would_block()) return;
  if (count <= 0) return close();
  if (closing_) return;
  since_last_message_ += count;
  reader_.feed({buffer.data(), static_cast<std::size_t>(count)});

  const auto alive = lifetime_.witness();
  while (!alive.expired() && !closing_) {
    std::optional<std::string> message;
    try {
      message = reader_.next();
    } catch (const Error&) {
      return close();
    }
    if (!message && message_limit_ && since_last_message_ > *message_limit_) return close();
    if (!message) {
      if (const auto on_fragment = handlers_.on_fragment; on_fragment && since_last_message_ > 0)
        on_fragment();
      return;
    }
    since_last_message_ = 0;
    const auto on_message = handlers_.on_message;  // which may replace or destroy itself
    on_message(*message);
  }
}

void Channel::write_some() {
  while (!outgoing_.empty()) {
    Outgoing& next = outgoing_.front();
    const std::string_view rest = std::string_view(next.bytes).substr(next.sent);
    const ssize_t count = write(rest, next.descriptors);
    if (count < 0 && would_block()) {
      if (!writable_) {
        writable_.emplace(loop_, descriptor_.get(), Watch::For::writing, [this] { write_some(); });
      }
      return;
    }
    // After an error the reading side still delivers what the peer had sent, and then closes.
    const std::size_t gone = count < 0 ? rest.size() : static_cast<std::size_t>(count);
    next.descriptors.clear();
    next.sent += gone;
    backlog_ -= gone;
    if (next.sent == next.bytes.size()) outgoing_.pop_front();
  }
  writable_.reset();
  // Closing outright with bytes unread would reset the connection, and lose what was just sent.
  if (closing_) ::shutdown(descriptor_.get(), SHUT_WR);
}

void Channel::close() {
  readable_.reset();
  writable_.reset();
  transport_.reset();
  descriptor_ = {};
  std::exchange(handlers_.on_close, nullptr)();
}

}  // namespace sublet::wire
