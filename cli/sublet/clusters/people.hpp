// The files in which users keep SSH keys and lists of members, as any editor or spreadsheet saves
// them. Each throws with the place of a fault.
#pragma once

#include <string>
#include <vector>

#include "common/wire/cluster.pb.h"

namespace sublet::cli {

// "-" is standard input.
std::string read_text(const std::string& file);

std::vector<std::string> keys_in(const std::string& file);
// The caller's ~/.ssh/id_*.pub.
std::vector<std::string> own_keys();

// Lines of a name, and perhaps a key. A name may have several lines.
std::vector<pb::Member> parse_members(std::string_view text, const std::string& file);

}  // namespace sublet::cli
