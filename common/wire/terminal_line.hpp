// One end of an interactive job's terminal. The bytes travel through the server, so it works
// wherever qsub does, and in any slot.
//
// Each end posts its whole state, with the bytes that the other has not yet taken, and waits for
// the other's to change. The server holds only the latest two, so its restart loses nothing.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/os/cluster_dir.hpp"
#include "common/wire/client.pb.h"

namespace sublet::wire {

// No call blocks: two threads of its own talk to the server, for as long as the process lives.
class TerminalLine {
 public:
  // Inside the job, `job` is empty.
  TerminalLine(const os::ClusterDir& dir, std::string job);

  // Readable when there may be news, until news() is next called.
  int descriptor() const;
  // The other end's bytes in it are those that have not been taken.
  pb::TerminalNews news();
  void take(std::size_t count);

  std::size_t room() const;
  bool is_all_taken() const;
  void send(std::string_view bytes);
  void resize(unsigned rows, unsigned columns);
  void end();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sublet::wire
