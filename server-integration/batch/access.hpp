// Who may do what.
#pragma once

#include "server-integration/batch/settings.hpp"

namespace sublet::server {

// Who sent a request, as the kernel, Kerberos or MUNGE and the server's name service have it.
struct Caller {
  enum class From {
    here,  // the server's own machine
    network,
    job,  // on another machine, which vouches for it
  };

  static constexpr uid_t no_uid = static_cast<uid_t>(-1);

  uid_t uid = no_uid;
  std::string name;  // empty for a user with no account
  std::string group;
  std::string home;
  std::vector<std::string> groups;
  From from = From::here;
  std::string host;       // empty for the server's; a number for a machine that has not joined
  std::string principal;  // if Kerberos is behind the request
  bool has_ticket = false;
  std::string proxy;  // who speaks for them, with qsub -P
  // From within a sealed cluster: its founder, and who they are there.
  JobNumber inside = 0;
  std::string member;
  std::uint64_t visit = 0;  // of another site's job, which starts at once or not at all

  // For messages and the log.
  std::string describe() const;
};

// Throws unless the caller may so much as look.
void check_admitted(const Settings& settings, const Caller& caller);
// Throws unless the caller may submit jobs and change their own.
void check_submitter(const Settings& settings, const Caller& caller);
// Whether root may have jobs.
bool allows_root(const Settings& settings, const Caller& caller);

bool is_manager(const Settings& settings, const Caller& caller);
// Every manager is one too.
bool is_operator(const Settings& settings, const Caller& caller);
bool is_among(const pb::Owners& people, const Caller& caller);
bool is_owner(const Settings& settings, const pb::Owners& owners, const Caller& caller);

bool owns(const Settings& settings, const pb::JobRecord& job, const Caller& caller);
// Throws unless the caller may submit jobs as `user`.
void check_proxy(const Settings& settings, const Caller& caller, const Caller& user);
bool is_proxy_of(const Settings& settings, const pb::JobRecord& job, const Caller& caller);
// Whether the caller may choose what runs under the job's account.
bool acts_as_user_of(const Settings& settings, const pb::JobRecord& job, const Caller& caller);
bool sees_all_jobs(const Settings& settings, const Caller& caller);
bool sees(const Settings& settings, const pb::JobRecord& job, const Caller& caller);

// Throws unless the caller may submit to the queue.
void check_queue_admits(const Settings& settings, const std::string& queue_name,
                        const Caller& caller);
// Adds those whom the queue's lists admit.
void add_owners(pb::Owners& owners, const Attributes& queue);

}  // namespace sublet::server
