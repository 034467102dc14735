// What the server gives its further sources of nodes: other sites, bare metal and clouds.
#pragma once

#include "server-integration/batch/batch.hpp"
#include "server-integration/gate/gate.hpp"
#include "server-integration/links/host_links.hpp"
#include "server-integration/site/notebook.hpp"

namespace sublet::server {

struct SourceServices {
  wire::EventLoop& loop;
  os::ClusterDir dir;
  Batch& batch;
  Store& store;
  Notebook& notebook;
  HostLinks& links;
  accounts::Directory& directory;
  std::optional<Gate>& gate;
  // Runs `change` at the present time, and calls `then`, if given, once that is on disk.
  std::function<void(const wire::Callback& change, wire::Callback then)> on_event;
  wire::Callback on_roster_change;
  // By way of the submit hook. May throw the reason for a refusal.
  std::function<void(const Caller&, const pb::Request&, const Respond&)> submit;
  std::function<void(const std::string& host, const pb::JobCall&)> on_job_call;

  // From now on no daemon connects under that name with an earlier key or token.
  void cut_off(const std::string& host, const std::string& why) const;
  // The same, but for one that has the token which is returned.
  std::string invite_anew(const std::string& host, Seconds lifetime) const;
  // The text of one of the three files in the cluster's directory. Throws if it is missing.
  std::string read_config(const os::Path& file) const;
};

// Sources' configurations are stored. Their files are read only at a manager's word, so that a
// standby needs no copy, and a restart never applies half an edit.
template <class Config>
Config recall_config(Notebook& notebook, const std::string& kind) {
  return notebook.recall<Config>(kind)["all"];
}

inline void store_config(Notebook& notebook, const std::string& kind,
                         const google::protobuf::MessageLite& config) {
  notebook.put(kind, "all", config.SerializeAsString());
}

// For `sublet metal list` and `sublet cloud list`.
pb::SourceList::Machine machine_entry(const HostState& host);

}  // namespace sublet::server
