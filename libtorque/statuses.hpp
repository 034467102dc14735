#pragma once

#include <pbs_ifl.h>

#include <deque>
#include <memory>

#include "cli/torque/attribute.hpp"

namespace sublet::libtorque {

// Builds the lists that the pbs_stat calls return.
class Statuses {
 public:
  // With only the attributes in `wanted`, unless that is null.
  void add(const std::string& name, const torque::Attributes& attributes, const attrl* wanted);

  // The list lives until pbs_statfree. Null if it is empty.
  static batch_status* hand_out(std::unique_ptr<Statuses> statuses);
  static void take_back(const batch_status* first);

 private:
  char* keep(std::string text) { return texts_.emplace_back(std::move(text)).data(); }

  // Their elements never move.
  std::deque<batch_status> statuses_;
  std::deque<attrl> attributes_;
  std::deque<std::string> texts_;
};

}  // namespace sublet::libtorque
