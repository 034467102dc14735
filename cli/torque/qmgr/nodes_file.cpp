#include "cli/torque/qmgr/nodes_file.hpp"

#include "cli/torque/qmgr/grammar.hpp"
#include "common/model/error.hpp"
#include "common/model/host_range.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {

std::vector<std::string> statements_for_nodes(std::span<const std::string_view> fields) {
  const std::string_view names =
      fields[0].substr(0, fields[0].ends_with(":ts") ? fields[0].size() - 3 : fields[0].size());
  const std::string subject = "node " + join(expand_host_range(names), ",");
  std::vector<std::string> statements{"create " + subject};
  for (const std::string_view field : fields.subspan(1)) {
    const auto equals = field.find('=');
    statements.push_back(equals == std::string_view::npos
                             ? fmt::format("set {} properties += {}", subject, quoted_value(field))
                             : fmt::format("set {} {} = {}", subject, field.substr(0, equals),
                                           quoted_value(field.substr(equals + 1))));
  }
  return statements;
}

}  // namespace sublet::torque
