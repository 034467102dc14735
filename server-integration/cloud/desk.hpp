#pragma once

#include "server-integration/cloud/accounts.hpp"
#include "server-integration/cloud/config.hpp"

namespace sublet::server {

// Cloud workers. Each that a pool may have is a host that is off, and the scheduler places jobs on
// it like on any other. This gives such a host an instance when it is needed, and takes that away.
class CloudDesk {
 public:
  explicit CloudDesk(const SourceServices& services);

  void start();
  // In the commit that stores a change of one of its hosts.
  void observe(const HostState& host);

  // For `sublet cloud`. Each throws the reason for a refusal.
  void reload();
  void retry(const std::string& pool);
  pb::SourceList list() const;

 private:
  struct Worker {
    pb::CloudWorker record;
    // Later listings show its instance, if it has one. Nothing while that is being asked for.
    std::optional<CloudAccounts::Serial> asked_by = 0;
    IdleWatch watch;
  };

  // Of a pool whose instances do not come up.
  struct Pause {
    Time until{};
    Seconds length{};
    std::string why;
  };

  CloudAccounts::Events account_events();
  void apply();
  CloudPool* pool_of(const std::string& host);
  void review(const std::string& name);
  void review_pool(const CloudPool& pool);
  void show_unused(const std::string& name);
  void begin(const std::string& name, const CloudPool& pool);
  void review_running(const std::string& name, Worker& worker);
  void give_up(const std::string& name, const std::string& why);
  void withdraw(const std::string& name, const std::string& why);
  void on_listing(const pb::CloudAccount& account, CloudAccounts::Serial serial,
                  const std::vector<Instance>& instances);
  void set_stage(const std::string& name, pb::CloudWorker::Stage stage);
  unsigned count_serving(const std::string& pool) const;
  std::string trouble_with(const std::string& pool) const;

  const SourceServices& services_;
  Batch& batch_;
  pb::CloudConfig config_;
  std::map<std::string, int> pools_by_host_;  // their places in the configuration
  std::map<std::string, Worker> workers_;     // by host
  std::map<std::string, Pause> pauses_;       // by pool
  Agenda hosts_agenda_;
  Agenda pools_agenda_;
  CloudAccounts accounts_;
};

}  // namespace sublet::server
