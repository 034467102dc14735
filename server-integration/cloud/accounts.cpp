#include "server-integration/cloud/accounts.hpp"

#include "common/model/hex.hpp"
#include "common/os/log.hpp"
#include "common/tls/certificate.hpp"
#include "server-integration/site/launcher.hpp"

namespace sublet::server {
namespace {

constexpr const char* stored_accounts = "cloud_account";
constexpr Seconds patience{300};
constexpr Seconds interval_while_busy{5};
// A request that got no reply may yet make an instance.
constexpr std::chrono::hours afterlife{1};
constexpr Bytes longest_listing = 16 * mebibyte;

std::string key_of(const pb::CloudAccount& account) {
  return to_hex(tls::sha256(account.SerializeAsString()));
}

}  // namespace

CloudAccounts::CloudAccounts(const SourceServices& services, const pb::CloudConfig& config,
                             Events events)
    : services_(services),
      config_(config),
      events_(std::move(events)),
      agenda_(services, std::bind_front(&CloudAccounts::list, this)),
      calls_(services.loop, {.at_once = 16, .at_once_each = 4}) {
  for (const auto& [key, address] : services.notebook.recall<pb::CloudAccount>(stored_accounts)) {
    accounts_[key] = {.address = address, .last_needed = services.batch.now()};
    agenda_.review_soon(key);
  }
}

void CloudAccounts::check_soon(const pb::CloudAccount& account) {
  const std::string key = key_of(account);
  if (accounts_.try_emplace(key, Account{account}).second)
    services_.notebook.put(stored_accounts, key, account.SerializeAsString());
  accounts_.at(key).last_needed = services_.batch.now();
  agenda_.review_soon(key);
}

void CloudAccounts::run(const pb::CloudAccount& account, const std::vector<std::string>& words,
                        pb::HookOrder extras, const Done& done) {
  std::vector<std::string> arguments(account.command().begin(), account.command().end());
  arguments.insert(arguments.end(), words.begin(), words.end());
  pb::HookOrder order = helper_order(services_.dir, arguments, patience);
  order.set_is_ours(account.is_openstack());
  order.add_environment("SUBLET_PREFIX=" + config_.prefix());
  extras.set_most_output(longest_listing);
  order.MergeFrom(extras);
  const auto finish = [this, done, verb = words[0]](const std::optional<os::ScriptResult>& found) {
    os::ScriptResult result = found.value_or(os::ScriptResult{"got no thread"});
    if (!result.output.is_whole()) result.failure = "printed too much";
    const std::string words_of_its_own = result.exit_code ? result.errors.last_line() : "";
    std::string error;
    if (!result.failure.empty())
      error = words_of_its_own.empty() ? fmt::format("`{}` {}", verb, result.failure)
                                       : words_of_its_own;
    services_.on_event([&] { done(result.output.head, error); }, {});
  };
  // A listing does not wait behind a thousand requests.
  calls_.add<os::ScriptResult>(
      key_of(account) + words[0], 0, [order] { return std::bind_front(launch, order); }, finish);
}

void CloudAccounts::create(const pb::CloudConfig::Template& from, const std::string& instance,
                           const std::string& user_data,
                           std::function<void(const std::string&)> done) {
  pb::HookOrder extras;
  *extras.mutable_environment() = from.environment();
  extras.set_input(user_data);
  run(from.account(), {"create", instance}, extras,
      [this, account = from.account(), done = std::move(done)](auto&, const std::string& error) {
        done(error);
        agenda_.review_at(key_of(account), services_.batch.now() + Seconds(1));
      });
}

void CloudAccounts::list(const std::string& key) {
  if (!accounts_.contains(key)) return;
  Account& account = accounts_.at(key);
  account.lists_again = std::exchange(account.is_listing, true);
  if (account.lists_again) return;
  run(account.address, {"list"}, {},
      std::bind_front(&CloudAccounts::take_listing, this, key, next_serial()));
}

void CloudAccounts::take_listing(const std::string& key, Serial serial, const std::string& output,
                                 std::string error) {
  Account& account = accounts_.at(key);
  const Time now = services_.batch.now();
  account.is_listing = false;
  std::vector<Instance> instances;
  try {
    if (error.empty()) instances = parse_instances(output, config_.prefix());
  } catch (const Error& malformed) {
    error = malformed.what();
  }
  if (!error.empty()) set_trouble(account, "its instances cannot be listed: " + error);
  if (error.empty()) events_.on_listing(account.address, serial, instances);
  const auto is_stray = [this](const Instance& instance) {
    return !events_.is_wanted(instance.name);
  };
  const bool has_strays = std::ranges::any_of(instances, is_stray);
  if (error.empty() && !has_strays) set_trouble(account, "");
  // Only once it is on disk that nobody wants them.
  if (has_strays) {
    std::erase_if(instances, std::not_fn(is_stray));
    services_.on_event([] {},
                       [this, key, instances] {
                         for (const Instance& instance : instances) remove(key, instance);
                       });
  }

  if (has_strays || events_.is_in_use(account.address)) account.last_needed = now;
  if (now > account.last_needed + afterlife) {
    if (!error.empty()) log::warning("giving up a cloud that no pool uses any more: {}", error);
    services_.notebook.erase(stored_accounts, key);
    accounts_.erase(key);
    return;
  }
  Seconds interval(config_.check_interval_s());
  if (has_strays || events_.is_busy(account.address))
    interval = std::min(interval, interval_while_busy);
  agenda_.review_at(key, account.lists_again ? now : now + interval);
}

void CloudAccounts::remove(const std::string& key, const Instance& instance) {
  if (!accounts_.contains(key) || instance.state == Instance::State::deleting ||
      !accounts_.at(key).deletions.insert(instance.id).second)
    return;
  log::info("deleting the instance {}", instance.name);
  run(accounts_.at(key).address, {"delete", instance.id}, {},
      [this, key, instance](auto&, const std::string& error) {
        if (!accounts_.contains(key)) return;
        accounts_.at(key).deletions.erase(instance.id);
        if (error.empty()) return agenda_.review_at(key, services_.batch.now() + Seconds(1));
        set_trouble(accounts_.at(key),
                    fmt::format("{} cannot be deleted: {}", instance.name, error));
      });
}

void CloudAccounts::set_trouble(Account& account, const std::string& trouble) {
  if (std::exchange(account.trouble, trouble) != trouble && !trouble.empty())
    log::warning("the cloud of {}: {}", *account.address.command().rbegin(), trouble);
}

std::string CloudAccounts::trouble_with(const pb::CloudAccount& account) const {
  const auto found = accounts_.find(key_of(account));
  return found == accounts_.end() ? "" : found->second.trouble;
}

}  // namespace sublet::server
