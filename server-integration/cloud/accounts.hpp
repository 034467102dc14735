#pragma once

#include "server-integration/cloud/instances.hpp"
#include "server-integration/site/site.pb.h"
#include "server-integration/site/turns.hpp"
#include "server-integration/sources/agenda.hpp"

namespace sublet::server {

// The clouds' side of the workers. It lists each account's instances again and again, and deletes
// every one of this cluster's that nobody wants. That is the only way in which any is deleted, so
// it does not matter what became of a request whose reply was lost.
class CloudAccounts {
 public:
  using Serial = std::uint64_t;

  struct Events {
    std::function<bool(const std::string& instance)> is_wanted;
    // In an event. The listing has begun after every request with a lower serial had ended.
    std::function<void(const pb::CloudAccount&, Serial, const std::vector<Instance>&)> on_listing;
    std::function<bool(const pb::CloudAccount&)> is_in_use;
    // Whether some instance there is about to come or go.
    std::function<bool(const pb::CloudAccount&)> is_busy;
  };

  CloudAccounts(const SourceServices& services, const pb::CloudConfig& config, Events events);

  // It is remembered, and looked at, until it has been out of use and empty for an hour.
  void check_soon(const pb::CloudAccount& account);
  // `done` is called in an event, with the reason for a failure.
  void create(const pb::CloudConfig::Template& from, const std::string& instance,
              const std::string& user_data, std::function<void(const std::string& error)> done);
  Serial next_serial() { return ++last_serial_; }
  // Why its instances cannot be listed or deleted.
  std::string trouble_with(const pb::CloudAccount& account) const;

 private:
  struct Account {
    pb::CloudAccount address;
    bool is_listing = false;
    bool lists_again = false;
    std::set<std::string> deletions;  // under way
    Time last_needed{};
    std::string trouble;
  };

  using Done = std::function<void(const std::string& output, const std::string& error)>;

  void run(const pb::CloudAccount& account, const std::vector<std::string>& words,
           pb::HookOrder extras, const Done& done);
  void list(const std::string& key);
  void take_listing(const std::string& key, Serial serial, const std::string& output,
                    std::string error);
  void remove(const std::string& key, const Instance& instance);
  void set_trouble(Account& account, const std::string& trouble);

  const SourceServices& services_;
  const pb::CloudConfig& config_;
  Events events_;
  std::map<std::string, Account> accounts_;
  Serial last_serial_ = 0;
  Agenda agenda_;
  Turns calls_;
};

inline bool is_same(const google::protobuf::MessageLite& one,
                    const google::protobuf::MessageLite& other) {
  return one.SerializeAsString() == other.SerializeAsString();
}

}  // namespace sublet::server
