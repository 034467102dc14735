// Tells which system a root holds, from files that pass by only once.
#pragma once

#include "images/format/tree.hpp"

namespace sublet::images {

class SystemFinder {
 public:
  // To be shown the first piece of each file.
  void see(std::string_view path, Node& node, std::string_view head);
  Contents describe(const Tree& tree) const;

 private:
  std::map<const Node*, std::string> names_;
  std::vector<std::string> machine_;
};

}  // namespace sublet::images
