// What each user and group has used lately. Use is counted as it happens, and fades.
#pragma once

#include "scheduler-hooks/cluster_view.hpp"

namespace sublet::scheduler {

class FairShare {
 public:
  // From 0 to 1.
  struct Standing {
    double recent = 0;
    double target = 0;
  };

  void set_policy(const Policy& policy, Time now);
  // From now on the shape's user and group use this many more CPUs, or fewer.
  void add_rate(const Shape& shape, double cpus, Time now);
  // Somebody who waits has a share, even if they have used nothing.
  void enrol(const Shape& shape, Time now);

  // Their part of the use, over their part of the shares: 1 is just their due.
  double overuse(Scope scope, const std::string& name, Time now) const;
  std::map<std::string, Standing> standings(Scope scope, Time now) const;

  // In CPU-seconds.
  double used(Scope scope, const std::string& name, Time now) const;
  void restore(Scope scope, const std::string& name, Fading used, Time now);
  // Forgets those whose use has faded to nothing.
  void prune(Time now);

 private:
  struct Account {
    Fading used;
    double rate = 0;
    Time enrolled_at{};
  };

  struct Ledger {
    std::map<std::string, Account, std::less<>> accounts;
    Account total;
    Shares shares;
    double all_shares = 0;  // of the accounts

    double share_of(const std::string& name) const;
    Account& open(const std::string& name, Time now);
  };

  Ledger& ledger(Scope scope) { return scope == Scope::user ? users_ : groups_; }
  const Ledger& ledger(Scope scope) const { return scope == Scope::user ? users_ : groups_; }
  double used_by(const Account& account, Time now) const;
  void settle(Account& account, Time now) const;
  Standing standing(const Ledger& ledger, const std::string& name, Time now) const;

  Seconds half_life_ = Policy().fairshare_half_life;
  Ledger users_;
  Ledger groups_;
};

}  // namespace sublet::scheduler
