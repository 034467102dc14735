#include "common/wire/framing.hpp"

#include <utility>

#include "common/model/error.hpp"

namespace sublet::wire {
namespace {

constexpr std::size_t header_size = 4;
constexpr Bytes largest_kept_buffer = 256 * kibibyte;
constexpr char delimiter = '\xc0';
constexpr char escape = '\xdb';
constexpr char escaped_delimiter = '\xdc';
constexpr char escaped_escape = '\xdd';

std::size_t length_in(std::string_view header) {
  std::size_t length = 0;
  for (const char c : header.substr(0, header_size))
    length = length << 8 | static_cast<unsigned char>(c);
  return length;
}

std::string unescape(std::string_view bytes) {
  std::string plain;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const bool escaped = bytes[i] == escape && i + 1 < bytes.size();
    plain += !escaped ? bytes[i] : bytes[++i] == escaped_delimiter ? delimiter : escape;
  }
  return plain;
}

[[noreturn]] void fail_oversized() {
  fail(Fault::bad_request, "a message is larger than {}", format_size(largest_message));
}

}  // namespace

std::string frame(std::string_view message, Framing framing) {
  std::string plain;
  plain.reserve(header_size + message.size());
  for (int shift = 24; shift >= 0; shift -= 8) plain += static_cast<char>(message.size() >> shift);
  plain += message;
  if (framing == Framing::stream) return plain;

  std::string escaped(1, delimiter);
  for (const char c : plain) {
    if (c == delimiter || c == escape) escaped += escape;
    escaped += c == delimiter ? escaped_delimiter : c == escape ? escaped_escape : c;
  }
  return escaped + delimiter;
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_ += bytes;
}

std::optional<std::string> FrameReader::next() {
  return framing_ == Framing::stream ? next_in_stream() : next_on_serial_line();
}

std::optional<std::string> FrameReader::next_in_stream() {
  const std::string_view rest = std::string_view(buffer_).substr(consumed_);
  if (rest.size() < header_size) return std::nullopt;
  const std::size_t length = length_in(rest);
  if (length > largest_message) fail_oversized();
  if (rest.size() < header_size + length) return std::nullopt;
  consumed_ += header_size + length;
  std::string message(rest.substr(header_size, length));
  // Or a connection would keep the memory of its largest message.
  if (buffer_.capacity() > largest_kept_buffer && consumed_ > buffer_.size() / 2) {
    buffer_.erase(0, std::exchange(consumed_, 0));
    buffer_.shrink_to_fit();
  }
  return message;
}

std::optional<std::string> FrameReader::next_on_serial_line() {
  for (;;) {
    const std::string_view rest = std::string_view(buffer_).substr(consumed_);
    const auto end = rest.find(delimiter);
    if (end == std::string_view::npos) {
      if (rest.size() > 2 * (header_size + largest_message)) fail_oversized();
      return std::nullopt;
    }
    consumed_ += end + 1;
    const std::string plain = unescape(rest.substr(0, end));
    if (plain.size() >= header_size && plain.size() == header_size + length_in(plain)) {
      return plain.substr(header_size);
    }
  }
}

}  // namespace sublet::wire
