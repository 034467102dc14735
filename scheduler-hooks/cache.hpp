#pragma once

#include <memory>

namespace sublet::scheduler {

// Holds what is derived from its owner and points into it. It is made on first use, and so again by
// a copy of the owner.
template <class Value>
class Cache {
 public:
  Cache() = default;
  Cache(const Cache& /*other*/) {}
  Cache& operator=(const Cache&) = delete;
  ~Cache() = default;

  template <class... Arguments>
  Value& get(const Arguments&... arguments) const {
    if (!value_) value_ = std::make_shared<Value>(arguments...);
    return *value_;
  }
  // Null until it is made.
  Value* peek() const { return value_.get(); }
  void clear() { value_.reset(); }

 private:
  mutable std::shared_ptr<Value> value_;  // which unlike unique_ptr takes an incomplete type
};

}  // namespace sublet::scheduler
