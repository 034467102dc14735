#pragma once

#include <google/protobuf/message_lite.h>

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "common/os/descriptor.hpp"
#include "common/wire/event_loop.hpp"
#include "common/wire/framing.hpp"

namespace sublet::wire {

// Stands between a channel and its socket, to encrypt. Both calls are like read() and write() on a
// descriptor that does not block.
class Transport {
 public:
  virtual ~Transport() = default;
  // Keeps nothing back that the socket's readiness would not announce.
  virtual ssize_t read(std::span<char> buffer) = 0;
  // After EAGAIN, it is called again with the same bytes.
  virtual ssize_t write(std::string_view bytes) = 0;
};

// Messages in both directions over a socket or a serial line, without ever blocking. Either
// callback may destroy the channel; neither is called from within send().
class Channel {
 public:
  struct Handlers {
    std::function<void(const std::string& message)> on_message;
    Callback on_close;  // also after an error or an oversized message
    bool takes_descriptors = false;
    Callback on_fragment;  // more has come of a message that is not yet whole
  };

  Channel(EventLoop& loop, os::Fd descriptor, Framing framing, Handlers handlers,
          std::unique_ptr<Transport> transport = nullptr);

  // For whoever takes the channel over. May be called from a handler, and applies from the next
  // message on.
  void set_handlers(Handlers handlers) { handlers_ = std::move(handlers); }

  // Descriptors can travel on Unix sockets only.
  void send(const google::protobuf::MessageLite& message, std::vector<os::Fd> descriptors = {});
  void send_serialized(std::string_view message, std::vector<os::Fd> descriptors = {});

  // The oldest of the descriptors that came with the messages so far; fewer if fewer came.
  std::vector<os::Fd> take_descriptors(std::size_t count);

  // For a peer that has yet to prove who it is: a message much larger closes the channel.
  void limit_messages(Bytes size) { message_limit_ = size; }
  void lift_message_limit() { message_limit_.reset(); }

  // Delivers and sends no more messages. The peer gets the backlog and then the end of the stream,
  // and `on_close` follows when it has hung up, which a rude peer never does. Sockets only.
  void close_when_sent();

  // How much the peer has yet to take.
  Bytes backlog() const { return backlog_; }
  // About how much has come of the next message.
  Bytes fragment_size() const { return since_last_message_; }

 private:
  struct Outgoing {
    std::string bytes;
    std::vector<os::Fd> descriptors;
    std::size_t sent = 0;
  };

  ssize_t read(std::span<char> buffer);
  ssize_t write(std::string_view bytes, std::span<const os::Fd> descriptors);
  void read_some();
  void write_some();
  void close();

  EventLoop& loop_;
  os::Fd descriptor_;
  std::unique_ptr<Transport> transport_;
  bool is_socket_;
  Framing framing_;
  Handlers handlers_;
  FrameReader reader_;
  std::vector<os::Fd> received_;
  std::deque<Outgoing> outgoing_;
  Bytes backlog_ = 0;
  Bytes since_last_message_ = 0;
  std::optional<Bytes> message_limit_;
  bool closing_ = false;
  std::optional<Watch> readable_;
  std::optional<Watch> writable_;
  Lifetime lifetime_;
};

}  // namespace sublet::wire
