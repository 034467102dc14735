#pragma once

#include "common/os/log.hpp"
#include "server-integration/links/clients.hpp"

namespace sublet::server {

inline pb::Reply with_text(std::string_view text) {
  pb::Reply reply;
  reply.set_text(std::string(text));
  return reply;
}

inline void refuse_on_error(const Caller& caller, const Respond& respond,
                            const wire::Callback& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.fault() == Fault::unauthorized || error.fault() == Fault::bad_user)
      log::warning("refused {}: {}", caller.describe(), error.what());
    respond(refusal(error.fault(), error.what()));
  }
}

}  // namespace sublet::server
