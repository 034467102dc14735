// IBM's and NCSA's schema for a PBS cluster. In CIM, names have no letter case.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sublet::web::cim {

enum class Type { string, uint64, sint32, real32, boolean, moment, interval };

struct Property {
  std::string name;
  Type type = Type::string;
  bool is_key = false;
};

enum class Kind { cluster, scheduler, resource, queue, job, host };

struct Class {
  Kind kind;
  std::string name;
  std::vector<Property> properties;
  std::string_view own_key = "Name";  // the one that tells its instances apart
};

struct Association {
  struct End {
    std::string_view role;
    Kind kind;
  };

  std::string_view name;
  std::array<End, 2> ends;
};

std::span<const Class> classes();
inline const Class& class_of(Kind kind) { return classes()[static_cast<std::size_t>(kind)]; }
std::span<const Association> associations();

bool same_name(std::string_view one, std::string_view other);
// Null if there is none.
const Class* find_class(std::string_view name);
const Association* find_association(std::string_view name);

}  // namespace sublet::web::cim
