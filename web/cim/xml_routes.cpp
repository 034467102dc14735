// The CIM view as CIM-XML: the operations that read.
#include <ctime>
#include <pugixml.hpp>
#include <sstream>

#include "common/model/text.hpp"
#include "web/cim/model.hpp"
#include "web/cim/xml_request.hpp"
#include "web/routes.hpp"

namespace sublet::web {
namespace {

using namespace cim;
using Node = pugi::xml_node;

enum class Status {
  failed = 1,
  access_denied = 2,
  invalid_namespace = 3,
  invalid_parameter = 4,
  invalid_class = 5,
  not_found = 6,
  not_supported = 7,
  no_such_property = 12
};

struct Refusal : std::runtime_error {
  Refusal(Status why, const std::string& sentence) : std::runtime_error(sentence), status(why) {}
  Status status;
};

// XML can hold neither control characters nor bytes that are not UTF-8.
std::string fit_for_xml(std::string_view text) {
  std::string fit = Json::parse(cli::to_text(printable(text)));
  for (const char* no_character : {"\uFFFE", "\uFFFF"}) {
    for (std::size_t at = 0; (at = fit.find(no_character, at)) != std::string::npos;)
      fit.replace(at, 3, "\uFFFD");
  }
  return fit;
}

Node add(Node parent, const char* tag,
         std::initializer_list<std::pair<const char*, std::string_view>> attributes = {}) {
  Node node = parent.append_child(tag);
  for (const auto& [name, value] : attributes)
    node.append_attribute(name) = fit_for_xml(value).c_str();
  return node;
}

// In the order of Type.
std::string_view name_of(Type type) {
  constexpr std::array names{"string",  "uint64",   "sint32",  "real32",
                             "boolean", "datetime", "datetime"};
  return names.at(static_cast<std::size_t>(type));
}

std::string text_of(Type type, const Json& value) {
  if (type == Type::string) return fit_for_xml(value.get<std::string>());
  if (type == Type::boolean) return value == true ? "TRUE" : "FALSE";
  if (type != Type::moment && type != Type::interval) return value.dump();
  const std::time_t seconds = value;
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  const std::string clock =
      fmt::format("{:02}{:02}{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec);
  if (type == Type::interval) return fmt::format("{:08}{}.000000:000", seconds / 86'400, clock);
  return fmt::format("{}{:02}{:02}{}.000000+000", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, clock);
}

void add_flag(Node parent, std::string_view name) {
  add(add(parent, "QUALIFIER", {{"NAME", name}, {"TYPE", "boolean"}}), "VALUE").text() = "TRUE";
}

// Writes one operation's result.
class Operation {
 public:
  Operation(const Call& call, const XmlRequest& request, Node result)
      : request_(request), host_(call.request.header("host")), model_(call.session), out_(result) {}

  void carry_out() {
    const std::string method = lower_case(request_.method);
    if (!request_.is_intrinsic) throw Refusal(Status::not_supported, "no class has a method");
    if (request_.name_space != "root/cimv2")
      throw Refusal(Status::invalid_namespace, "the only namespace is root/cimv2");
    if (method == "enumerateinstances") return enumerate(true);
    if (method == "enumerateinstancenames") return enumerate(false);
    if (method == "getinstance") return add_instance(out_, source());
    if (method == "getproperty") return get_property();
    if (method == "associators" || method == "associatornames")
      return follow(true, method == "associators");
    if (method == "references" || method == "referencenames")
      return follow(false, method == "references");
    if (method == "getclass") return add_class(request_.object.class_name);
    if (method == "enumerateclasses" || method == "enumerateclassnames")
      return enumerate_classes(method == "enumerateclasses");
    throw Refusal(Status::not_supported, "this view is read-only, and has no " + request_.method);
  }

 private:
  static void check_class(const std::string& name, Status otherwise) {
    if (find_class(name) == nullptr && find_association(name) == nullptr)
      throw Refusal(otherwise, "there is no class " + name);
  }

  Name source() {
    const XmlRequest::Object& object = request_.object;
    check_class(object.class_name, Status::invalid_class);
    const Class* kind = find_class(object.class_name);
    if (kind == nullptr) throw Refusal(Status::not_supported, "follow or enumerate an association");
    const auto own = object.keys.find(lower_case(kind->own_key));
    if (own == object.keys.end())
      throw Refusal(Status::invalid_parameter, fmt::format("the key {} is missing", kind->own_key));
    Name name{kind->kind, own->second};
    if (!model_.exists(name)) throw Refusal(Status::not_found, "there is no " + own->second);
    const Json keys = model_.keys_of(name);
    for (const auto& key : keys.items()) {
      const auto given = object.keys.find(lower_case(key.key()));
      if (given != object.keys.end() && !same_name(given->second, key.value().get<std::string>()))
        throw Refusal(Status::not_found, fmt::format("{} has another {}", name.key, key.key()));
    }
    return name;
  }

  bool is_wanted(std::string_view property) const {
    return !request_.properties || request_.properties->contains(lower_case(property));
  }

  void add_name(Node parent, const Name& name) {
    const Node node = add(parent, "INSTANCENAME", {{"CLASSNAME", class_of(name.kind).name}});
    const Json keys = model_.keys_of(name);
    for (const auto& key : keys.items()) {
      add(add(node, "KEYBINDING", {{"NAME", key.key()}}), "KEYVALUE", {{"VALUETYPE", "string"}})
          .text() = text_of(Type::string, key.value()).c_str();
    }
  }

  void add_instance(Node parent, const Name& name) {
    const Class& kind = class_of(name.kind);
    const Node node = add(parent, "INSTANCE", {{"CLASSNAME", kind.name}});
    const Json values = model_.properties_of(name);
    for (const Property& property : kind.properties) {
      if (!is_wanted(property.name)) continue;
      const Node shown =
          add(node, "PROPERTY", {{"NAME", property.name}, {"TYPE", name_of(property.type)}});
      if (const Json& value = values.at(property.name); !value.is_null())
        add(shown, "VALUE").text() = text_of(property.type, value).c_str();
    }
  }

  // Returns the node that takes the instance's name.
  Node add_path(Node parent) const {
    const Node path = add(parent, "INSTANCEPATH");
    const Node space = add(path, "NAMESPACEPATH");
    add(space, "HOST").text() = fit_for_xml(host_).c_str();
    const Node local = add(space, "LOCALNAMESPACEPATH");
    for (const char* part : {"root", "cimv2"}) add(local, "NAMESPACE", {{"NAME", part}});
    return path;
  }

  void add_link_name(Node parent, const Association& association, const Link& link) {
    const Node node = add(parent, "INSTANCENAME", {{"CLASSNAME", association.name}});
    for (const std::size_t end : {0, 1}) {
      const Node key = add(node, "KEYBINDING", {{"NAME", association.ends[end].role}});
      add_name(add_path(add(key, "VALUE.REFERENCE")), link[end]);
    }
  }

  void add_link(Node parent, const Association& association, const Link& link) {
    const Node node = add(parent, "INSTANCE", {{"CLASSNAME", association.name}});
    for (const std::size_t end : {0, 1}) {
      if (is_wanted(association.ends[end].role))
        add_name(add_path(add(add_reference(node, association.ends[end]), "VALUE.REFERENCE")),
                 link[end]);
    }
  }

  static Node add_reference(Node parent, const Association::End& end) {
    return add(parent, "PROPERTY.REFERENCE",
               {{"NAME", end.role}, {"REFERENCECLASS", class_of(end.kind).name}});
  }

  void enumerate(bool in_full) {
    check_class(request_.object.class_name, Status::invalid_class);
    const auto next_node = [&] { return in_full ? add(out_, "VALUE.NAMEDINSTANCE") : out_; };
    if (const Class* kind = find_class(request_.object.class_name)) {
      for (const Name& name : model_.names(kind->kind)) {
        const Node node = next_node();
        add_name(node, name);
        if (in_full) add_instance(node, name);
      }
      return;
    }
    const Association& association = *find_association(request_.object.class_name);
    for (const Link& link : model_.links(association)) {
      const Node node = next_node();
      add_link_name(node, association, link);
      if (in_full) add_link(node, association, link);
    }
  }

  void get_property() {
    const Name name = source();
    for (const Property& property : class_of(name.kind).properties) {
      if (!same_name(property.name, request_.filter("propertyname"))) continue;
      if (const Json value = model_.properties_of(name).at(property.name); !value.is_null())
        add(out_, "VALUE").text() = text_of(property.type, value).c_str();
      return;
    }
    throw Refusal(Status::no_such_property, "it has no such property");
  }

  // To the instances at the other ends, or only to the links themselves.
  void follow(bool to_other_end, bool in_full) {
    const Name name = source();
    const std::string through = request_.filter(to_other_end ? "assocclass" : "resultclass");
    const std::string result = to_other_end ? request_.filter("resultclass") : "";
    for (const std::string& filter : {through, result}) {
      if (!filter.empty()) check_class(filter, Status::invalid_parameter);
    }
    const auto allows = [](const std::string& filter, std::string_view candidate) {
      return filter.empty() || same_name(filter, candidate);
    };
    for (const Association& association : associations()) {
      const std::size_t far = association.ends[0].kind == name.kind ? 1 : 0;
      if (!allows(through, association.name) ||
          !allows(result, class_of(association.ends[far].kind).name) ||
          !allows(request_.filter("role"), association.ends[1 - far].role) ||
          !allows(request_.filter("resultrole"), association.ends[far].role))
        continue;
      for (const Link& link : model_.links_of(association, name)) {
        const Node node = add(out_, in_full ? "VALUE.OBJECTWITHPATH" : "OBJECTPATH");
        to_other_end ? add_name(add_path(node), link[far])
                     : add_link_name(add_path(node), association, link);
        if (in_full)
          to_other_end ? add_instance(node, link[far]) : add_link(node, association, link);
      }
    }
  }

  void add_class(std::string_view name) {
    check_class(std::string(name), Status::not_found);
    if (const Association* association = find_association(name)) {
      const Node node = add(out_, "CLASS", {{"NAME", association->name}});
      add_flag(node, "Association");
      for (const Association::End& end : association->ends)
        add_flag(add_reference(node, end), "Key");
      return;
    }
    const Class& kind = *find_class(name);
    const Node node = add(out_, "CLASS", {{"NAME", kind.name}});
    for (const Property& property : kind.properties) {
      if (!is_wanted(property.name)) continue;
      const Node shown =
          add(node, "PROPERTY", {{"NAME", property.name}, {"TYPE", name_of(property.type)}});
      if (property.is_key) add_flag(shown, "Key");
    }
  }

  // None has a subclass.
  void enumerate_classes(bool in_full) {
    if (!request_.object.class_name.empty())
      return check_class(request_.object.class_name, Status::invalid_class);
    const auto show = [&](std::string_view name) {
      in_full ? add_class(name) : void(add(out_, "CLASSNAME", {{"NAME", name}}));
    };
    for (const Class& each : classes()) show(each.name);
    for (const Association& each : associations()) show(each.name);
  }

  const XmlRequest& request_;
  std::string host_;
  Model model_;
  Node out_;
};

Response operate(const Call& call) {
  const XmlRequest request = parse_xml_request(call.request.body);
  pugi::xml_document document;
  const Node message =
      add(add(document.root(), "CIM", {{"CIMVERSION", "2.0"}, {"DTDVERSION", "2.0"}}), "MESSAGE",
          {{"ID", request.id}, {"PROTOCOLVERSION", "1.0"}});
  Node response =
      add(add(message, "SIMPLERSP"), request.is_intrinsic ? "IMETHODRESPONSE" : "METHODRESPONSE",
          {{"NAME", request.method}});
  const auto refuse = [&response](Status status, std::string_view why) {
    response.remove_children();
    add(response, "ERROR",
        {{"CODE", std::to_string(static_cast<int>(status))}, {"DESCRIPTION", why}});
  };
  try {
    Operation(call, request, add(response, "IRETURNVALUE")).carry_out();
  } catch (const Refusal& refusal) {
    refuse(refusal.status, refusal.what());
  } catch (const Error& error) {
    refuse(error.fault() == Fault::unauthorized ? Status::access_denied : Status::failed,
           error.what());
  }
  // wbemcli takes <NAMESPACE> and <ERROR> in either form, but no other element without its end tag.
  std::ostringstream text;
  text << R"(<?xml version="1.0" encoding="utf-8" ?>)" << '\n';
  document.save(
      text, "",
      pugi::format_indent | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  return {200, "application/xml; charset=utf-8", text.str(), {{"CIMOperation", "MethodResponse"}}};
}

}  // namespace

Routes cim_xml_routes() {
  return {{.method = "POST", .path = "/cimom", .handle = operate, .is_cim_xml = true}};
}

}  // namespace sublet::web
