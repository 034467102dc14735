// A request in CIM-XML (DMTF's DSP0200 and DSP0201). All names are in lower case.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace sublet::web::cim {

struct XmlRequest {
  struct Object {
    std::string class_name;
    std::map<std::string, std::string> keys;  // none for the class itself
  };

  std::string id;
  std::string method;  // as it was written
  bool is_intrinsic = true;
  std::string name_space;
  Object object;                               // from ClassName, InstanceName or ObjectName
  std::map<std::string, std::string> filters;  // such as assocclass and role
  std::optional<std::set<std::string>> properties;

  // Empty if it is not given.
  std::string filter(const std::string& name) const {
    return filters.contains(name) ? filters.at(name) : "";
  }
};

// Throws Fault::bad_request.
XmlRequest parse_xml_request(std::string_view text);

}  // namespace sublet::web::cim
