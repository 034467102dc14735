// What programs tell each other: frames, lines, tokens, arguments, and a guest's requests for
// files.
#include <unistd.h>

#include <array>

#include "common/driver/guest_network.hpp"
#include "common/driver/host_mounts.hpp"
#include "common/driver/tenancy.hpp"
#include "common/joining/token.hpp"
#include "common/model/text.hpp"
#include "common/steward/protocol.hpp"
#include "common/tls/base64.hpp"
#include "common/wire/framing.hpp"
#include "tests/fuzz/area.hpp"
#include "vm-slots/files/session.hpp"
#include "web/cim/xml_request.hpp"
#include "web/http/encoding.hpp"

namespace sublet::fuzz {
namespace {

std::vector<std::string> messages_in(std::string_view bytes, wire::Framing framing,
                                     std::size_t piece) {
  wire::FrameReader reader(framing);
  std::vector<std::string> messages;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    reader.feed(bytes.substr(at, piece));
    while (auto message = reader.next()) messages.push_back(std::move(*message));
  }
  return messages;
}

template <wire::Framing Kind>
void frames(std::string_view bytes) {
  require_readable(bytes, [&] {
    return messages_in(frame(bytes, Kind), Kind, 7) == std::vector{std::string(bytes)};
  });
  const auto messages = messages_in(bytes, Kind, bytes.size());
  require_readable(bytes, [&] { return messages_in(bytes, Kind, 3) == messages; });
  if (Kind != wire::Framing::serial) return;
  require_readable(bytes, [&] {
    const auto heard = messages_in(std::string(bytes) + frame("after noise", Kind), Kind, 64);
    return !heard.empty() && heard.back() == "after noise";
  });
}

void steward_lines(std::string_view text) {
  for (const steward::Words& words : steward::parse_lines(text)) {
    const std::string line = steward::to_line(words);
    require_readable(line, [&] { return steward::parse_line(line) == words; });
  }
}

void token(std::string_view text) {
  const std::string written = format_token(joining::parse_token(text));
  require_readable(written, [&] { return format_token(joining::parse_token(written)) == written; });
}

void tenant(std::string_view argument) {
  const driver::Tenant user = driver::parse_tenant(argument);
  const std::string written = to_argument(user);
  require_readable(written, [&] { return driver::parse_tenant(written).uid == user.uid; });
}

void guest_network(std::string_view argument) {
  const std::string written = to_argument(driver::parse_guest_network(argument));
  require_readable(written,
                   [&] { return to_argument(driver::parse_guest_network(written)) == written; });
}

void mounts(std::string_view mountinfo) {
  for (const driver::Mount& mount : driver::parse_mounts(mountinfo))
    require(!driver::is_within(mount.path, "/proc"), "the kernel's own are left out");
}

// Each request is a byte for its length, its kind, and its body. Without root, all that touches a
// file is refused.
void file_requests(std::string_view bytes) {
  using namespace vm::files;
  static wire::EventLoop loop;
  static Users users(loop, Identity{::geteuid(), ::getegid()});
  const os::Path shared = own_folder() / "shared";
  remove_all(shared);
  create_directory(shared);
  write_in_own_folder("shared/file", "contents");

  Session session({shared}, users);
  while (!bytes.empty()) {
    const std::string_view request = bytes.substr(1, static_cast<unsigned char>(bytes[0]));
    bytes.remove_prefix(1 + request.size());
    // So that not even a fault in the server could lead out of the folder.
    if (request.find('/') != std::string_view::npos || request.find("..") != std::string_view::npos)
      continue;
    Reader in(request);
    Writer out;
    try {
      session.serve(static_cast<Kind>(in.u8()), in, out);
      require(header_size + out.written().size() <= largest_message, "an answer fits a message");
    } catch (const std::system_error& error) {
      require(error.code().value() > 0, "a refusal has an errno");
    }
  }
}

void web_target(std::string_view bytes) {
  require(tls::from_base64(tls::to_base64(bytes)) == bytes, "base64 keeps every byte");
  tls::from_base64(bytes);
  for (const std::string& segment : web::parse_target(bytes).path)
    require(!segment.empty(), "no segment is empty");
}

void cim_request(std::string_view bytes) {
  const std::string name = web::cim::parse_xml_request(bytes).object.class_name;
  require(name == lower_case(name), "names have no case");
}

constexpr auto parsers = std::to_array<Parser>({
    {"stream", frames<wire::Framing::stream>},
    {"serial", frames<wire::Framing::serial>},
    {"steward", steward_lines},
    {"token", token},
    {"tenant", tenant},
    {"network", guest_network},
    {"mounts", mounts},
    {"9p", file_requests},
    {"target", web_target},
    {"cim", cim_request},
});

}  // namespace

Area protocols_area() { return {"protocols", parsers}; }

}  // namespace sublet::fuzz
