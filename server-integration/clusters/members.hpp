// Who belongs to a cluster. What changes a record throws the reason for a refusal, so it is given a
// copy.
#pragma once

#include "server-integration/batch/access.hpp"
#include "server-integration/clusters/registry.hpp"

namespace sublet::server {

bool is_clusters_owner(const pb::ClusterRecord& cluster, const Caller& caller);
// The owner is one too.
bool is_member(const pb::ClusterRecord& cluster, const Caller& caller);
// Null if there is none of that name.
const pb::Member* find_member(const pb::ClusterRecord& cluster, std::string_view name);

// Throws unless the caller is a member. One who is so by a group gets an account. Returns its name.
std::string admit_caller(pb::ClusterRecord& cluster, const Caller& caller);

// A member who is there already gets the keys besides their own.
void add_member(pb::ClusterRecord& cluster, const pb::Member& wish);
void add_group(pb::ClusterRecord& cluster, const std::string& group);
// With their keys to the VPNs.
void remove_member(pb::ClusterRecord& cluster, const std::string& name);
// With those who were members by it.
void remove_group(pb::ClusterRecord& cluster, const std::string& group);

// Whoever asks from within a sealed cluster, where root can be any member: so they are nobody at
// the site. `job` is the one whose socket they have used, and `uid` theirs in there.
Caller caller_inside(const pb::ClusterRecord& cluster, const pb::JobRecord& job, uid_t uid);

// Throws Fault::bad_value unless it can be a site's user or group.
std::string checked_account_name(std::string_view name);

// The user of the jobs that are submitted inside a sealed cluster.
std::string name_at_site(const pb::ClusterRecord& cluster, const pb::Member& member);

}  // namespace sublet::server
