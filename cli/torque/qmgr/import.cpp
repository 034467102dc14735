#include "cli/torque/qmgr/import.hpp"

#include <fcntl.h>

#include <algorithm>
#include <functional>
#include <set>

#include "cli/torque/qmgr/grammar.hpp"
#include "cli/torque/qmgr/nodes_file.hpp"
#include "cli/torque/qmgr/statements.hpp"
#include "cli/torque/text_file.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/wire/client.hpp"

namespace sublet::torque {
namespace {

std::vector<std::string_view> words_before_remark(std::string_view line) {
  return words(line.substr(0, line.find('#')));
}

bool holds_statements(std::string_view text) {
  return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
    const auto fields = words_before_remark(line);
    return fields.size() > 2 &&
           (lower_case(fields[0]) == "set" || lower_case(fields[0]) == "create");
  });
}

// `print node` also writes what a node has reported, which is no setting and need not even parse.
bool is_report(std::string_view statement) {
  const auto fields = words(statement);
  return fields.size() > 3 && fields[1] == "node" &&
         (fields[3] == "status" || fields[3] == "gpu_status" || fields[3] == "jobs");
}

class Importer {
 public:
  explicit Importer(const os::ClusterDir& dir) : client_(dir) {}

  void read(const std::string& file, std::string_view text) {
    const bool is_dump = holds_statements(text);
    StatementReader reader;
    std::size_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
      const std::string place = fmt::format("{}:{}", file, ++number);
      if (is_dump) {
        for (const Statement& statement : reader.feed(line))
          noting(place, statement.text, [&] { carry_out(place, statement.text); });
      } else if (const auto fields = words_before_remark(line); !fields.empty()) {
        noting(place, trim(line), [&] {
          for (const std::string& statement : statements_for_nodes(fields))
            noting(place, statement, [&] { carry_out(place, statement); });
        });
      }
    }
  }

  // What a dump leaves out is off in TORQUE, and a new cluster is more open than that.
  void close_what_is_unnamed() {
    if (!named_.contains("server ")) return;
    if (!named_.contains("query_other_jobs")) close("set server query_other_jobs = False");
    if (!named_.contains("queue batch")) close("set queue batch enabled = False");
  }

  Import result;

 private:
  void close(const std::string& statement) {
    try {
      carry_out("", statement);
      result.closed.push_back(statement);
    } catch (const Error& error) {
      if (error.fault() != Fault::unknown_queue) throw;
    }
  }

  void noting(const std::string& place, std::string_view what, const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (error.fault() == Fault::other || error.fault() == Fault::unauthorized) throw;
      result.refused.push_back(fmt::format("{}: {}: {}", place, what, error.what()));
    }
  }

  void carry_out(const std::string& place, std::string_view statement) {
    if (is_report(statement)) return;
    const Instruction instruction = parse_instruction(statement, os::host_name());
    if (instruction.verb != Verb::create && instruction.verb != Verb::set)
      fail(Fault::usage, "only create and set are imported");
    for (const std::string& name : instruction.names) {
      if (instruction.kind != pb::Manage::NODE)
        named_.insert((instruction.kind == pb::Manage::QUEUE ? "queue " : "server ") + name);
      for (const auto& change : instruction.changes) named_.insert(lower_case(change.attribute()));
      if (instruction.verb == Verb::create) create(instruction.kind, name);
      if (instruction.changes.empty()) continue;
      const pb::Reply reply =
          client_.call(request_for(pb::Manage::SET, instruction.kind, name, instruction.changes));
      result.taken += reply.warnings().empty() ? 1 : 0;
      for (const std::string& warning : reply.warnings()) {
        if (warnings_.insert(warning).second || instruction.kind == pb::Manage::QUEUE)
          result.without_effect.push_back(fmt::format("{}: {}", place, warning));
      }
    }
  }

  void create(pb::Manage::Kind kind, const std::string& name) {
    try {
      client_.call(request_for(pb::Manage::CREATE, kind, name));
    } catch (const Error& error) {
      if (error.fault() != Fault::queue_exists && error.fault() != Fault::node_exists) throw;
    }
  }

  wire::Client client_;
  std::set<std::string> named_;     // objects and attributes
  std::set<std::string> warnings_;  // a thousand nodes may have the same
};

}  // namespace

Import import_site(const os::ClusterDir& dir, const std::vector<std::string>& files) {
  std::vector<std::string> texts;
  for (const std::string& file : files) {
    Notes repairs;
    texts.push_back(
        to_unix_text(read_input(os::open_file(file, O_RDONLY).get(), file), file, repairs));
    if (trim(texts.back()).empty())
      fail("{} is empty; export it again, as root on the old server, or leave it out", file);
  }
  Importer importer(dir);
  for (std::size_t index = 0; index < files.size(); ++index)
    importer.read(files[index], texts[index]);
  importer.close_what_is_unnamed();
  return importer.result;
}

}  // namespace sublet::torque
