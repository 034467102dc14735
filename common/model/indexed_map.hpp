#pragma once

#include <map>
#include <unordered_map>

namespace sublet {

// A std::map whose keys are found by hashing. With a million of them, a walk down the tree misses
// the cache a dozen times.
template <class Key, class Value, class Less = std::less<Key>>
class IndexedMap {
 public:
  using Map = std::map<Key, Value, Less>;
  // NOLINTBEGIN(readability-identifier-naming)
  using value_type = typename Map::value_type;
  using iterator = typename Map::iterator;
  using const_iterator = typename Map::const_iterator;
  // NOLINTEND(readability-identifier-naming)

  IndexedMap() = default;
  IndexedMap(const IndexedMap& other) : map_(other.map_) {
    index_.reserve(map_.size());
    for (auto entry = map_.begin(); entry != map_.end(); ++entry) index_[entry->first] = entry;
  }
  IndexedMap(IndexedMap&&) noexcept = default;
  IndexedMap& operator=(const IndexedMap&) = delete;
  IndexedMap& operator=(IndexedMap&&) noexcept = default;
  ~IndexedMap() = default;

  iterator begin() { return map_.begin(); }
  iterator end() { return map_.end(); }
  const_iterator begin() const { return map_.begin(); }
  const_iterator end() const { return map_.end(); }
  std::size_t size() const { return map_.size(); }
  bool empty() const { return map_.empty(); }

  bool contains(const Key& key) const { return index_.contains(key); }
  iterator find(const Key& key) {
    const auto found = index_.find(key);
    return found == index_.end() ? end() : found->second;
  }
  const_iterator find(const Key& key) const {
    const auto found = index_.find(key);
    return found == index_.end() ? end() : const_iterator(found->second);
  }
  const_iterator lower_bound(const Key& key) const { return map_.lower_bound(key); }
  iterator lower_bound(const Key& key) { return map_.lower_bound(key); }
  Value& at(const Key& key) { return index_.at(key)->second; }
  const Value& at(const Key& key) const { return index_.at(key)->second; }

  // Fastest for a key that is above all others.
  Value& operator[](const Key& key) {
    const auto [entry, is_new] = index_.try_emplace(key);
    if (is_new) entry->second = map_.try_emplace(map_.end(), key);
    return entry->second->second;
  }
  typename Map::node_type extract(const Key& key) {
    const auto entry = index_.extract(key);
    return entry ? map_.extract(entry.mapped()) : typename Map::node_type();
  }
  void erase(const Key& key) { extract(key); }
  void reserve(std::size_t size) { index_.reserve(size); }

 private:
  Map map_;
  std::unordered_map<Key, iterator> index_;
};

}  // namespace sublet
