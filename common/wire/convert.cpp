#include "common/wire/convert.hpp"

namespace sublet::wire {

RunId to_model(const pb::RunId& run) { return {run.job(), run.attempt(), run.node()}; }

pb::RunId to_message(RunId run) {
  pb::RunId message;
  message.set_job(run.job);
  message.set_attempt(run.attempt);
  message.set_node(run.node);
  return message;
}

Demand to_model(const pb::Demand& demand) {
  return {demand.cpus(),    demand.memory(), demand.exclusive(), demand.gpus(),
          demand.scratch(), demand.swap(),   demand.admin()};
}

pb::Demand to_message(const Demand& demand) {
  pb::Demand message;
  message.set_cpus(demand.cpus);
  message.set_memory(demand.memory);
  message.set_exclusive(demand.exclusive);
  message.set_gpus(demand.gpus);
  message.set_scratch(demand.scratch);
  message.set_swap(demand.swap);
  message.set_admin(demand.admin);
  return message;
}

std::vector<unsigned> cpus_of(const pb::RunReport& report) {
  return {report.cpus().begin(), report.cpus().end()};
}

void append(Variables& variables, std::string_view name, std::string_view value) {
  pb::Variable& variable = *variables.Add();
  variable.set_name(std::string(name));
  variable.set_value(std::string(value));
}

}  // namespace sublet::wire
