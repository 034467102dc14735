// The CIM view as JSON.
#include "common/model/text.hpp"
#include "web/cim/model.hpp"
#include "web/routes.hpp"

namespace sublet::web {
namespace {

using namespace cim;

[[noreturn]] void fail_unknown(std::string_view what, const std::string& name) {
  throw HttpError(404, fmt::format("there is no {} {}", what, printable(name)));
}

Json as_json(Model& model, const Name& name) {
  return {{"class", class_of(name.kind).name},
          {"name", name.key},
          {"properties", model.properties_of(name)}};
}

// The cursor is a place in the list.
template <class Item, class Show>
Response page(const Call& call, const std::vector<Item>& all, const Show& show) {
  const std::size_t first = call.number("cursor", 0);
  const std::size_t end = first + call.limit();
  Json items = Json::array();
  for (std::size_t index = first; index < std::min(end, all.size()); ++index)
    items.push_back(show(all[index]));
  return with_json(page_of(std::move(items), end < all.size() ? std::to_string(end) : ""));
}

Response schema(const Call&) {
  Json whole{{"classes", Json::array()}, {"associations", Json::object()}};
  for (const Class& each : classes()) whole["classes"].push_back(each.name);
  for (const Association& each : associations()) {
    for (const Association::End& end : each.ends)
      whole["associations"][each.name][end.role] = class_of(end.kind).name;
  }
  return with_json(whole);
}

Response instances(const Call& call) {
  Model model(call.session);
  if (const Class* kind = find_class(call.text("class")))
    return page(call, model.names(kind->kind), [&](auto& name) { return as_json(model, name); });
  const Association* association = find_association(call.text("class"));
  if (association == nullptr) fail_unknown("class", call.text("class"));
  return page(call, model.links(*association), [association](const Link& link) {
    return Json{
        {"class", association->name},
        {"name", nullptr},
        {"properties",
         {{association->ends[0].role, link[0].key}, {association->ends[1].role, link[1].key}}}};
  });
}

Name name_in(const Call& call, Model& model) {
  const Class* kind = find_class(call.text("class"));
  if (kind == nullptr) fail_unknown("class", call.text("class"));
  Name name{kind->kind, call.text("name")};
  if (!model.exists(name)) fail_unknown(kind->name, name.key);
  return name;
}

Response instance(const Call& call) {
  Model model(call.session);
  return with_json(as_json(model, name_in(call, model)));
}

Response associates(const Call& call) {
  Model model(call.session);
  const Name name = name_in(call, model);
  const Association* association = find_association(call.text("association"));
  if (association == nullptr) fail_unknown("association", call.text("association"));
  return page(call, model.links_of(*association, name),
              [&](const Link& link) { return as_json(model, link[link[0] == name ? 1 : 0]); });
}

}  // namespace

Routes cim_json_routes() {
  return {{"GET", "/api/v1/cim", schema},
          {"GET", "/api/v1/cim/{class}", instances, {"limit", "cursor"}},
          {"GET", "/api/v1/cim/{class}/{name}", instance},
          {"GET", "/api/v1/cim/{class}/{name}/{association}", associates, {"limit", "cursor"}}};
}

}  // namespace sublet::web
