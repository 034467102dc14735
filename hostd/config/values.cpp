#include "hostd/config/values.hpp"

#include "common/model/text.hpp"

namespace sublet::hostd {

os::Path parse_path(const std::string& text, const os::Path& file) {
  if (text.empty() || printable(text) != text) fail("'{}' is not a path", printable(text));
  os::Path path = (std::filesystem::absolute(file).parent_path() / text).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  // Values are trimmed, so the host's copy of its configuration would name another file.
  if (path.native().ends_with(' ')) fail("'{}' ends in a blank", path.string());
  return path;
}

}  // namespace sublet::hostd
