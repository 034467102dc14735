#include <algorithm>

#include "cli/torque/names.hpp"
#include "cli/torque/selection.hpp"
#include "cli/torque/small/commands.hpp"
#include "cli/torque/start_time.hpp"
#include "common/model/choice.hpp"
#include "common/model/resources.hpp"
#include "common/os/machine.hpp"

namespace sublet::torque {
namespace {

constexpr auto relations =
    std::to_array<std::string_view>({".eq.", ".ne.", ".ge.", ".gt.", ".le.", ".lt."});
constexpr std::size_t relation_size = 4;

// ".gt.5", or just "5".
Criterion comparison(std::string attribute, std::string_view text) {
  if (!text.starts_with('.'))
    return {std::move(attribute), Criterion::Relation::eq, std::string(text)};
  return {std::move(attribute),
          choose<Criterion::Relation>(relations, text.substr(0, relation_size)),
          std::string(text.substr(relation_size))};
}

Criterion on_resource(std::string_view text) {
  const auto end = text.find_first_of(".=");
  if (end == std::string_view::npos) fail("'{}' is not like walltime.gt.1:00:00", text);
  Criterion criterion = comparison("", text.substr(text[end] == '=' ? end + 1 : end));
  criterion.attribute =
      "Resource_List." + plausible_resource(text.substr(0, end), criterion.value).name;
  return criterion;
}

std::string made_of(std::string_view letters, const std::string& text) {
  if (text.empty() || text.find_first_not_of(letters) != std::string::npos)
    fail("'{}' must be made of the letters {}", text, letters);
  return text;
}

Criterion criterion_for(char letter, const std::string& value) {
  constexpr auto eq = Criterion::Relation::eq;
  if (letter == 'u' || letter == 'N' || letter == 'A')
    return {letter == 'u' ? "User_List" : letter == 'N' ? "Job_Name" : "Account_Name", eq, value};
  if (letter == 'q') return {"queue", eq, without_server(value, os::host_name())};
  if (letter == 's') return {"job_state", eq, made_of("CEHQRSTW", value)};
  if (letter == 'h') return {"Hold_Types", eq, made_of("uosn", value)};
  if (letter == 'r') return {"Rerunable", eq, made_of("yn", value) == "y" ? "True" : "False"};
  Criterion criterion = comparison(letter == 'p' ? "Priority" : "Execution_Time", value);
  if (letter == 'a')
    criterion.value = std::to_string(parse_start_time(criterion.value, std::time(nullptr)));
  if (!parse_signed(criterion.value)) fail("'{}' is not a number", criterion.value);
  return criterion;
}

int print_selected(const CommandLine& line) {
  if (!line.operands.empty()) fail(Fault::usage, "it takes only options; --help lists them");
  std::vector<Criterion> criteria;
  for (const auto& [letter, value, place] : line.options) {
    try {
      if (letter != 'l') criteria.push_back(criterion_for(letter, value));
      for (const std::string_view item :
           letter == 'l' ? split(value, ',') : std::vector<std::string_view>())
        criteria.push_back(on_resource(item));
    } catch (const Error& error) {
      fail(Fault::usage, "illegal -{} value: {}", letter, error.what());
    }
  }
  std::erase_if(criteria, [](const Criterion& each) {
    return each.attribute == "queue" && each.value.empty();
  });

  wire::Client client;
  std::string ids;
  try {
    select_jobs(client, criteria, false,
                [&ids](const pb::JobSummary& job) { ids += job.id() + '\n'; });
  } catch (const Error& error) {
    fail(error.fault(), "{}", torque_sentence(error));
  }
  print(ids);
  return 0;
}

}  // namespace

constexpr Command qselect{{"a:A:h:l:N:p:q:r:s:u:", "ce"},
                          R"(usage: qselect [OPTION]...

Prints the ids of the jobs that meet every option, an array's tasks one by one.
OP is .eq., .ne., .lt., .le., .gt. or .ge.

  -u USER,...       their owners
  -s STATES         any of them, as in QW; R includes jobs that are stopped (S)
  -q QUEUE          their queue
  -N NAME           their name
  -A ACCOUNT        their account
  -h HOLDS          just these holds; n for none
  -r y|n            whether they can be rerun
  -p [OP]NUMBER     their priority
  -a [OP]TIME       their earliest start, written as for qsub
  -l NAMEOPVALUE    a resource, as in walltime.gt.1:00:00
)",
                          print_selected};

}  // namespace sublet::torque
