#include "web/cim/schema.hpp"

#include <algorithm>

#include "common/model/text.hpp"

namespace sublet::web::cim {
namespace {

using Properties = std::vector<Property>;

Properties of_type(Type type, std::string_view names, bool are_keys = false) {
  Properties properties;
  for (const std::string_view name : words(names))
    properties.push_back({std::string(name), type, are_keys});
  return properties;
}

Properties keys(std::string_view names) { return of_type(Type::string, names, true); }
Properties texts(std::string_view names) { return of_type(Type::string, names); }
Properties counts(std::string_view names) { return of_type(Type::uint64, names); }

Properties all_of(std::initializer_list<Properties> groups) {
  Properties all;
  for (const Properties& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

// In the order of Kind.
std::vector<Class> make_classes() {
  const Properties named = keys("CreationClassName Name");
  const Properties in_system = all_of({keys("SystemCreationClassName SystemName"), named});
  const Properties job_counts = counts(
      "NumberOfJobs NumberOfJobsQueues NumberOfJobsHeld NumberOfJobsRunning NumberOfJobsExiting");
  const Properties three_groups =
      all_of({counts("NumberOfAvailableHosts NumberOfAssignedHosts MaxNumberOfAssignableHosts "
                     "MaxNumberOfCapableHosts NumberOfAvailableCPUs NumberOfAssignedCPUs "
                     "MaxNumberOfAssignableCPUs MaxNumberOfCapableCPUs"),
              job_counts});
  return {
      {Kind::cluster, "Linux_Cluster",
       all_of({named, counts("NumberOfHosts NumberOfCPUs"), three_groups, texts("SchedulerAddress"),
               counts("PhysicalMemory TotalMemory"), of_type(Type::real32, "Load PercentLoad")})},
      {Kind::scheduler, "Linux_ClusterScheduler", all_of({in_system, texts("Address Type")})},
      {Kind::resource, "Linux_ClusterResource", all_of({keys("CollectionID"), three_groups}),
       "CollectionID"},
      {Kind::queue, "Linux_ClusterQueue",
       all_of({in_system, texts("Type"), of_type(Type::boolean, "Enabled Started"),
               of_type(Type::interval, "WallTime MinOfWallTime MaxOfWallTime"),
               counts("NumberOfHosts MinNumberOfHosts MaxNumberOfHosts NumberOfAvailableHosts "
                      "NumberOfAssignedHosts NumberOfCPUs MinNumberOfCPUs MaxNumberOfCPUs "
                      "NumberOfAvailableCPUs NumberOfAssignedCPUs"),
               job_counts})},
      {Kind::job, "Linux_ClusterJob",
       all_of({keys("QueueCreationClassName QueueName"), named,
               texts("ElementName Owner User Group Scheduler JobStatus"),
               of_type(Type::sint32, "Priority"),
               of_type(Type::moment, "TimeSubmitted StartTime UntilTime"),
               of_type(Type::interval,
                       "ElapsedTime CPUTimeUsed WallTimeUsed MaxOfWallTime MaxOfCPUTime"),
               counts("MemoryUsed TotalMemoryUsed"), texts("Checkpoint"),
               of_type(Type::boolean, "Rerunable"), texts("OutputPath ErrorPath"),
               counts("SessionID"), texts("VariableList"), counts("NumberOfNodes ProcsPerNode")})},
      {Kind::host, "Linux_ClusterHost", all_of({named, counts("NumberOfCPUs MaxCPUSpeed")})}};
}

constexpr Association depending(std::string_view name, Kind antecedent, Kind dependent) {
  return {name, {{{"Antecedent", antecedent}, {"Dependent", dependent}}}};
}

constexpr Association collecting(std::string_view name, Kind collection, Kind member) {
  return {name, {{{"Collection", collection}, {"Member", member}}}};
}

constexpr std::array all_associations{
    depending("Linux_ParticipatingCS", Kind::host, Kind::cluster),
    depending("Linux_ParticipatingResource", Kind::resource, Kind::cluster),
    depending("Linux_ParticipatingQueue", Kind::queue, Kind::cluster),
    depending("Linux_HostedClusterScheduler", Kind::cluster, Kind::scheduler),
    depending("Linux_ClusterSchedulerHost", Kind::scheduler, Kind::host),
    depending("Linux_ClusterSchedulerQueue", Kind::scheduler, Kind::queue),
    depending("Linux_ClusterSchedulerJob", Kind::scheduler, Kind::job),
    collecting("Linux_ClusterHostInResource", Kind::resource, Kind::host),
    collecting("Linux_ClusterJobInQueue", Kind::queue, Kind::job),
    collecting("Linux_ClusterJobInResource", Kind::resource, Kind::job),
    depending("Linux_ExecutionHost", Kind::host, Kind::job)};

template <class Item>
const Item* find_in(std::span<const Item> items, std::string_view name) {
  const auto found =
      std::ranges::find_if(items, [name](const Item& item) { return same_name(item.name, name); });
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

std::span<const Class> classes() {
  static const std::vector<Class> all = make_classes();
  return all;
}

std::span<const Association> associations() { return all_associations; }

bool same_name(std::string_view one, std::string_view other) {
  return lower_case(one) == lower_case(other);
}

const Class* find_class(std::string_view name) { return find_in(classes(), name); }
const Association* find_association(std::string_view name) { return find_in(associations(), name); }

}  // namespace sublet::web::cim
