// Between the model's types and their messages.
#pragma once

#include <cstdint>
#include <vector>

#include "common/model/admission.hpp"
#include "common/model/job.hpp"
#include "common/wire/host.pb.h"

namespace sublet::wire {

RunId to_model(const pb::RunId& run);
pb::RunId to_message(RunId run);
Demand to_model(const pb::Demand& demand);
pb::Demand to_message(const Demand& demand);
std::vector<unsigned> cpus_of(const pb::RunReport& report);

using Variables = google::protobuf::RepeatedPtrField<pb::Variable>;
void append(Variables& variables, std::string_view name, std::string_view value);

}  // namespace sublet::wire
