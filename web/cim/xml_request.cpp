#include "web/cim/xml_request.hpp"

#include <pugixml.hpp>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::web::cim {
namespace {

std::string name_of(const pugi::xml_node& node) {
  return lower_case(node.attribute("NAME").value());
}

XmlRequest::Object object_in(const pugi::xml_node& parameter) {
  const pugi::xml_node instance = parameter.child("INSTANCENAME");
  if (!instance) return {name_of(parameter.child("CLASSNAME"))};
  XmlRequest::Object object{lower_case(instance.attribute("CLASSNAME").value())};
  for (const pugi::xml_node& key : instance.children("KEYBINDING"))
    object.keys[name_of(key)] = key.child_value("KEYVALUE");
  return object;
}

void add_parameter(XmlRequest& request, const pugi::xml_node& parameter) {
  const std::string name = name_of(parameter);
  if (name == "classname" || name == "instancename" || name == "objectname") {
    request.object = object_in(parameter);
  } else if (const pugi::xml_node list = parameter.child("VALUE.ARRAY"); name == "propertylist") {
    if (list) request.properties.emplace();
    for (const pugi::xml_node& value : list.children("VALUE"))
      request.properties->insert(lower_case(value.child_value()));
  } else {
    const pugi::xml_node kind = parameter.child("CLASSNAME");
    request.filters[name] = kind ? name_of(kind) : lower_case(parameter.child_value("VALUE"));
  }
}

}  // namespace

XmlRequest parse_xml_request(std::string_view text) {
  pugi::xml_document document;
  if (const auto result = document.load_buffer(text.data(), text.size()); !result)
    fail(Fault::bad_request, "the body is not XML: {}", result.description());
  const pugi::xml_node message = document.child("CIM").child("MESSAGE");
  const pugi::xml_node simple = message.child("SIMPLEREQ");
  XmlRequest request{.id = message.attribute("ID").value(),
                     .is_intrinsic = !simple.child("METHODCALL")};
  const pugi::xml_node call = simple.child(request.is_intrinsic ? "IMETHODCALL" : "METHODCALL");
  if (!call) fail(Fault::bad_request, "the body must have one CIM operation");
  request.method = call.attribute("NAME").value();
  for (const pugi::xml_node& part : call.child("LOCALNAMESPACEPATH").children("NAMESPACE"))
    request.name_space += (request.name_space.empty() ? "" : "/") + name_of(part);
  for (const pugi::xml_node& parameter : call.children("IPARAMVALUE"))
    add_parameter(request, parameter);
  return request;
}

}  // namespace sublet::web::cim
