#include "cli/torque/qmgr/listing.hpp"

#include <fmt/core.h>

#include <array>

#include "cli/torque/attribute.hpp"
#include "cli/torque/qmgr/grammar.hpp"

namespace sublet::torque {

std::string listing(pb::Manage::Kind kind, const pb::Objects& objects) {
  constexpr std::array titles{"Server", "Queue", "Node"};
  std::string text;
  for (const auto& object : objects.objects()) {
    text += fmt::format("{} {}\n", titles.at(kind), object.name());
    for (const pb::Attribute& attribute : object.attributes()) {
      text += fmt::format("\t{} = {}\n", attribute.name(), shown_value(attribute));
    }
    text += '\n';
  }
  return text;
}

std::string as_statements(pb::Manage::Kind kind, const pb::Objects& objects) {
  std::string text;
  if (kind == pb::Manage::QUEUE) text = "#\n# Create queues and set their attributes.\n#\n";
  for (const auto& object : objects.objects()) {
    std::string subject = "server";
    if (kind != pb::Manage::SERVER)
      subject = (kind == pb::Manage::QUEUE ? "queue " : "node ") + object.name();
    // A node that comes from its host's configuration needs no creating.
    const bool is_created =
        kind == pb::Manage::QUEUE || !value_in(object.attributes(), "ntype").empty();
    text += is_created ? fmt::format("#\n# Create and define {0}\n#\ncreate {0}\n", subject)
                       : fmt::format("#\n# Set {} attributes.\n#\n", subject);
    for (const pb::Attribute& attribute : object.attributes()) {
      if (attribute.read_only()) continue;
      text += fmt::format("set {} {} = {}\n", subject, attribute.name(),
                          quoted_value(shown_value(attribute)));
    }
  }
  return text;
}

std::string take_licence_statements(pb::Objects& server) {
  std::string text;
  for (auto& object : *server.mutable_objects()) {
    for (pb::Attribute& attribute : *object.mutable_attributes()) {
      if (!attribute.name().starts_with("resources_available.")) continue;
      text += fmt::format("set server {} = {}\n", attribute.name(), shown_value(attribute));
      attribute.set_read_only(true);
    }
  }
  return text.empty() ? "" : "#\n# Define licences.\n#\n" + text;
}

}  // namespace sublet::torque
