// Checking users' proofs. Everything here blocks, and throws a sentence that the user may read.
#pragma once

#include "common/kerberos/ticket.hpp"
#include "common/os/file.hpp"

namespace sublet::server {

// The keytab's sublet/ principal, else its host/ principal, else its first.
std::string service_in(const os::Path& keytab);

struct KerberosLogin {
  std::string principal;
  std::string local_name;  // by auth_to_local; it may be empty, or name nobody
  std::string answer;
  std::optional<kerberos::Ticket> ticket;  // if one was delegated that a job can use
};

KerberosLogin check_kerberos(const os::Path& keytab, const std::string& service,
                             const std::string& token, const std::string& binding);

// For HTTP's Negotiate, with any key in the keytab. It has no link to be bound to, so `replays`
// remembers the tokens that have been used.
KerberosLogin check_negotiation(const os::Path& keytab, const os::Path& replays,
                                const std::string& token);

uid_t check_munge(const os::Path& socket, const std::string& credential,
                  const std::string& binding);

}  // namespace sublet::server
