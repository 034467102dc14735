#pragma once

#include "server-integration/batch/batch.hpp"
#include "server-integration/site/notebook.hpp"
#include "server-integration/web/token_record.pb.h"

namespace sublet::server {

// A token stands for the caller who made it, on the machine where they did. Only its hash is kept.
class Tokens {
 public:
  struct Bearer {
    Caller caller;  // whose account is yet to be looked up
    bool read_only = false;
  };

  Tokens(const Batch& batch, Notebook& notebook);

  // Throws the reason for a refusal.
  pb::TokenList on_request(const pb::TokenCommand& command, const Caller& caller);
  // For one who has just shown a Kerberos ticket. It lasts a few minutes, and is not stored.
  std::string lend(const Caller& caller, Time now);
  std::optional<Bearer> find(const std::string& secret, Time now) const;

 private:
  struct Loan {
    Caller caller;
    Time until;
  };

  bool is_open_to(const pb::TokenRecord& token, const Caller& caller) const;
  pb::TokenList create(const pb::TokenCommand& command, const Caller& caller);
  void forget(const std::string& id);

  const Batch& batch_;
  Notebook& notebook_;
  std::map<std::string, pb::TokenRecord> tokens_;  // by id
  std::map<std::string, Loan> loans_;              // by secret
};

}  // namespace sublet::server
