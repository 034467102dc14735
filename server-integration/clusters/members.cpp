#include "server-integration/clusters/members.hpp"

#include "common/model/sealed.hpp"
#include "common/model/text.hpp"
#include "common/tls/raw_keys.hpp"
#include "server-integration/clusters/erase_if.hpp"

namespace sublet::server {
namespace {

// It travels whole to every node.
constexpr Bytes largest_membership = mebibyte;
constexpr int most_groups = 64;

void note_change(pb::ClusterRecord& cluster) {
  pb::Membership& membership = *cluster.mutable_membership();
  membership.set_version(membership.version() + 1);
  if (membership.ByteSizeLong() > largest_membership)
    fail(Fault::exceeds_limits, "the members and their keys are over {}",
         format_size(largest_membership));
}

// A name keeps its number for as long as files of it may exist.
std::uint32_t number_for(pb::ClusterRecord& cluster, const std::string& name) {
  if (name == "root" && name == cluster.owner()) return 0;
  if (!is_plain_name(name) || name.size() > 32 || parse_unsigned(name) || name == "root" ||
      name == "sshd" || name == "nobody") {
    fail(Fault::bad_value,
         "'{}' cannot be an account in a cluster: use up to 32 letters, digits, '.', '_' and '-', "
         "and no system account's name",
         printable(name));
  }
  const auto known = std::ranges::find(cluster.accounts(), name, &pb::Member::name);
  if (known != cluster.accounts().end()) return known->uid();
  const std::uint32_t number = member_ids.first + cluster.accounts_size();
  if (!member_ids.contains(number))
    fail(Fault::exceeds_limits, "the cluster has had too many members");
  cluster.add_accounts()->set_name(name);
  cluster.mutable_accounts()->rbegin()->set_uid(number);
  return number;
}

const std::string* group_that_admits(const pb::ClusterRecord& cluster, const Caller& caller) {
  const auto group = std::ranges::find_first_of(cluster.groups(), caller.groups);
  return group == cluster.groups().end() ? nullptr : &*group;
}

}  // namespace

bool is_clusters_owner(const pb::ClusterRecord& cluster, const Caller& caller) {
  if (caller.inside != 0) return caller.inside == cluster.job() && caller.member == cluster.owner();
  return caller.uid == cluster.owner_uid();
}

bool is_member(const pb::ClusterRecord& cluster, const Caller& caller) {
  if (caller.inside != 0) return caller.inside == cluster.job();
  return is_clusters_owner(cluster, caller) || group_that_admits(cluster, caller) != nullptr ||
         (find_member(cluster, caller.name) != nullptr &&
          !cluster.admitted_by().contains(caller.name));
}

const pb::Member* find_member(const pb::ClusterRecord& cluster, std::string_view name) {
  const auto& members = cluster.membership().members();
  const auto found = std::ranges::find(members, name, &pb::Member::name);
  return found == members.end() ? nullptr : &*found;
}

std::string admit_caller(pb::ClusterRecord& cluster, const Caller& caller) {
  if (!is_member(cluster, caller)) {
    fail(Fault::unauthorized,
         "{0} is no member of the cluster {1}; its owner {2} can run: sublet cluster member add "
         "{1} {0}",
         printable(caller.name), cluster.name(), printable(cluster.owner()));
  }
  if (caller.inside != 0) return caller.member;
  if (is_clusters_owner(cluster, caller)) return cluster.owner();
  if (find_member(cluster, caller.name) == nullptr) {
    pb::Member newcomer;
    newcomer.set_name(caller.name);
    add_member(cluster, newcomer);
    (*cluster.mutable_admitted_by())[caller.name] = *group_that_admits(cluster, caller);
  }
  return caller.name;
}

void add_member(pb::ClusterRecord& cluster, const pb::Member& wish) {
  auto& members = *cluster.mutable_membership()->mutable_members();
  const std::string name = checked_account_name(wish.name());
  const auto known = std::ranges::find(members, name, &pb::Member::name);
  pb::Member& member = known == members.end() ? *members.Add() : *known;
  member.set_name(name);
  if (cluster.first_id() != 0) member.set_uid(number_for(cluster, name));
  for (const std::string& line : wish.ssh_keys()) {
    if (!cluster.takes_keys()) {
      fail(Fault::bad_value,
           "SSH keys are for a cluster with a login node, or with a disk that uses cloud-init");
    }
    const std::string key = tls::checked_ssh_key(line);
    if (std::ranges::count(member.ssh_keys(), key) == 0) member.add_ssh_keys(key);
  }
  cluster.mutable_admitted_by()->erase(name);
  note_change(cluster);
}

void add_group(pb::ClusterRecord& cluster, const std::string& group) {
  if (cluster.groups_size() >= most_groups)
    fail(Fault::exceeds_limits, "a cluster has up to {} groups", most_groups);
  if (std::ranges::count(cluster.groups(), group) == 0)
    cluster.add_groups(checked_account_name(group));
}

void remove_member(pb::ClusterRecord& cluster, const std::string& name) {
  if (name == cluster.owner()) fail(Fault::bad_value, "{} is the cluster's owner", printable(name));
  if (find_member(cluster, name) == nullptr)
    fail(Fault::bad_value, "the cluster {} has no member '{}'", cluster.name(), printable(name));
  erase_if(*cluster.mutable_membership()->mutable_members(),
           [&](auto& member) { return member.name() == name; });
  erase_if(*cluster.mutable_vpn_keys(), [&](auto& key) { return key.member() == name; });
  cluster.mutable_admitted_by()->erase(name);
  note_change(cluster);
}

void remove_group(pb::ClusterRecord& cluster, const std::string& group) {
  if (erase_if(*cluster.mutable_groups(), [&](auto& other) { return other == group; }) == 0)
    fail(Fault::bad_value, "the cluster {} has no group '{}'", cluster.name(), printable(group));
  for (const auto& [name, by] : std::map<std::string, std::string>(cluster.admitted_by().begin(),
                                                                   cluster.admitted_by().end())) {
    if (by == group) remove_member(cluster, name);
  }
}

std::string name_at_site(const pb::ClusterRecord& cluster, const pb::Member& member) {
  return fmt::format("{}@{}", member.name(), cluster.name());
}

Caller caller_inside(const pb::ClusterRecord& cluster, const pb::JobRecord& job, uid_t uid) {
  const auto& members = cluster.membership().members();
  auto member = uid == 0 ? members.begin() : std::ranges::find(members, uid, &pb::Member::uid);
  if (!job.cluster().holds_nodes())
    member = std::ranges::find(members, job.cluster().member(), &pb::Member::name);
  if (member == members.end())
    fail(Fault::bad_user, "the user {} is no member of this cluster", uid);
  const std::string name = name_at_site(cluster, *member);
  return {.uid = cluster.first_id() + member->uid(),
          .name = name,
          .group = name,
          .home = home_of_member(member->name(), cluster.membership().has_volume()),
          .from = Caller::From::job,
          .inside = cluster.job(),
          .member = member->name()};
}

// Directories have names with blanks and backslashes.
std::string checked_account_name(std::string_view name) {
  const bool is_ascii = std::ranges::all_of(name, [](char c) { return c >= ' ' && c < 0x7f; });
  if (name.empty() || name.size() > 64 || !is_ascii ||
      name.find_first_of("*,:/") != std::string_view::npos)
    fail(Fault::bad_value, "'{}' is not the name of a user or a group",
         printable(name.substr(0, 128)));
  return std::string(name);
}

}  // namespace sublet::server
