#pragma once

#include <span>

#include "common/model/resources.hpp"
#include "common/wire/client.pb.h"
#include "common/wire/convert.hpp"

namespace sublet::server {

struct AttributeDefinition {
  enum class Type {
    flag,
    count,
    positive,
    integer,
    name,
    text,
    command,
    users,
    machines,
    names,
    queue_type,
    node_state,
    job_types,
    inert,  // one of TORQUE's that is only stored
    resource_defaults,
    resource_limits,
    licences,
    size,
    choice,
    subnet,
    network_ids,
    ports,
    port,
    policy,  // one of the scheduler's, which has its own defaults
    read_only
  };

  std::string_view name;
  Type type;
  std::string_view fallback;  // while it is unset
  std::string_view choices;   // with blanks between them; for an inert one, why it is
};

// The attributes of the server, or of one queue, host or node, as qmgr sets them. Values are kept
// as the text that qmgr shows, and are checked when they are set.
class Attributes {
 public:
  explicit Attributes(std::span<const AttributeDefinition> definitions)
      : definitions_(definitions) {}

  // Throw Fault::unknown_attribute, read_only_attribute, unknown_resource or bad_value.
  void change(const pb::Manage::Change& change);
  void assign(std::string_view name, std::string_view value);
  void unset(std::string_view name);
  // The reason, if the attribute has no effect here.
  std::string_view why_inert(std::string_view name) const;

  std::string_view text(std::string_view name) const;
  bool flag(std::string_view name) const { return text(name) == "True"; }
  std::int64_t number(std::string_view name) const;
  std::vector<std::string> list(std::string_view name) const;
  ResourceList resources(std::string_view name) const;

  // What is set, or has a fallback, in the order of the definitions.
  void show(google::protobuf::RepeatedPtrField<pb::Attribute>& shown) const;

  std::span<const AttributeDefinition> definitions() const { return definitions_; }
  bool empty() const { return values_.empty(); }
  bool operator==(const Attributes& other) const { return values_ == other.values_; }
  void load(const wire::Variables& stored);
  void save(wire::Variables& stored) const;

 private:
  const AttributeDefinition& writable(std::string_view name) const;

  std::span<const AttributeDefinition> definitions_;
  std::map<std::string, std::string, std::less<>> values_;  // by "name" or "name.resource"
};

}  // namespace sublet::server
