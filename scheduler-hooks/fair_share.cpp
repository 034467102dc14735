#include "scheduler-hooks/fair_share.hpp"

#include <cmath>
#include <numbers>

namespace sublet::scheduler {
namespace {

// What rounding leaves of a sum whose terms have all been taken away again.
constexpr double no_rate = 1e-6;

}  // namespace

double FairShare::Ledger::share_of(const std::string& name) const {
  const auto share = shares.find(name);
  return share == shares.end() ? 1 : share->second;
}

FairShare::Account& FairShare::Ledger::open(const std::string& name, Time now) {
  const auto [entry, is_new] = accounts.try_emplace(name, Account{{0, now}});
  if (is_new) all_shares += share_of(name);
  return entry->second;
}

// The integral of a steady rate, each moment of which has faded since.
double FairShare::used_by(const Account& account, Time now) const {
  const double kept = Fading{1, account.used.at}.left(now, half_life_);
  const double mean_life = static_cast<double>(half_life_.count()) / std::numbers::ln2;
  return (account.used.amount * kept) + (account.rate * mean_life * (1 - kept));
}

void FairShare::settle(Account& account, Time now) const {
  account.used = {used_by(account, now), now};
}

void FairShare::set_policy(const Policy& policy, Time now) {
  users_.shares = policy.user_shares;
  groups_.shares = policy.group_shares;
  for (Ledger* each : {&users_, &groups_}) {
    settle(each->total, now);
    each->all_shares = 0;
    for (auto& [name, account] : each->accounts) {
      settle(account, now);
      each->all_shares += each->share_of(name);
    }
  }
  half_life_ = policy.fairshare_half_life;
}

void FairShare::enrol(const Shape& shape, Time now) {
  users_.open(shape.user, now).enrolled_at = now;
  groups_.open(shape.group, now).enrolled_at = now;
}

void FairShare::add_rate(const Shape& shape, double cpus, Time now) {
  for (Account* account : {&users_.open(shape.user, now), &users_.total,
                           &groups_.open(shape.group, now), &groups_.total}) {
    settle(*account, now);
    account->rate = account->rate + cpus < no_rate ? 0 : account->rate + cpus;
  }
}

FairShare::Standing FairShare::standing(const Ledger& ledger, const std::string& name,
                                        Time now) const {
  const auto account = ledger.accounts.find(name);
  if (account == ledger.accounts.end()) return {0, 1};
  const double total = used_by(ledger.total, now);
  return {total > 0 ? used_by(account->second, now) / total : 0,
          ledger.share_of(name) / ledger.all_shares};
}

double FairShare::overuse(Scope scope, const std::string& name, Time now) const {
  const auto [recent, target] = standing(ledger(scope), name, now);
  return recent / target;
}

std::map<std::string, FairShare::Standing> FairShare::standings(Scope scope, Time now) const {
  std::map<std::string, Standing> all;
  for (const auto& [name, account] : ledger(scope).accounts)
    all[name] = standing(ledger(scope), name, now);
  return all;
}

double FairShare::used(Scope scope, const std::string& name, Time now) const {
  const auto account = ledger(scope).accounts.find(name);
  return account == ledger(scope).accounts.end() ? 0 : used_by(account->second, now);
}

void FairShare::restore(Scope scope, const std::string& name, Fading used, Time now) {
  for (Account* account : {&ledger(scope).open(name, now), &ledger(scope).total}) {
    settle(*account, now);
    account->used.amount += used.left(now, half_life_);
  }
}

void FairShare::prune(Time now) {
  for (Ledger* each : {&users_, &groups_}) {
    std::erase_if(each->accounts, [&](const auto& entry) {
      const auto& [name, account] = entry;
      const bool has_faded = account.rate == 0 &&
                             now - std::max(account.used.at, account.enrolled_at) > half_life_ &&
                             used_by(account, now) < 1;
      if (has_faded) each->all_shares -= each->share_of(name);
      return has_faded;
    });
  }
}

}  // namespace sublet::scheduler
