// The values that users write: sizes, times, resources, ids and names.
#include <algorithm>
#include <array>

#include "common/model/dependency.hpp"
#include "common/model/duration.hpp"
#include "common/model/host_range.hpp"
#include "common/model/image.hpp"
#include "common/model/index_set.hpp"
#include "common/model/job.hpp"
#include "common/model/network_request.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/resources.hpp"
#include "common/model/select.hpp"
#include "common/model/signal.hpp"
#include "common/model/stage.hpp"
#include "common/model/text.hpp"
#include "tests/fuzz/area.hpp"

namespace sublet::fuzz {
namespace {

void size(std::string_view text) {
  const Bytes bytes = parse_size(text);
  const std::string exact = format_size(bytes);
  require_readable(exact, [&] { return parse_size(exact) == bytes; });
  const std::string shown = canonical_size(text);
  require_readable(shown,
                   [&] { return parse_size(shown) >= bytes && canonical_size(shown) == shown; });
}

void duration(std::string_view text) {
  const Seconds time = parse_duration(text);
  const std::string shown = format_duration(time);
  require_readable(shown, [&] { return parse_duration(shown) == time; });
}

void require_nodes(const NodeSpec& spec) {
  require(spec.node_count() > 0, "a job has a node");
  for (const NodePart& part : spec.parts) {
    require(part.count > 0 && part.cpus > 0, "each part has a CPU");
    require(std::ranges::all_of(part.required, is_plain_name) &&
                std::ranges::all_of(part.excluded, is_plain_name),
            "properties are plain names");
  }
}

void nodes(std::string_view text) { require_nodes(parse_node_spec(text)); }

// PLACE SELECT
void chunks(std::string_view text) {
  const std::string_view place = text.substr(0, text.find(' '));
  require_nodes(parse_select(text.substr(place.size()), parse_place(place)));
}

// NAME=VALUE, with commas between.
void resources(std::string_view text) {
  const std::array<std::string, 1> licences{"matlab"};
  ResourceList list;
  for (const std::string_view item : split(text, ',')) {
    const std::size_t equals = item.find('=');
    const Resource kept = plausible_resource(item.substr(0, equals), item.substr(equals + 1));
    require_readable(kept.value,
                     [&] { return plausible_resource(kept.name, kept.value).value == kept.value; });
    list[kept.name] = kept.value;
  }
  spell_out_licences(list, licences);
  fill_defaults(list, {{"mem", "1gb"}, {"ncpus", "1"}, {"scratch", "1gb"}});
  for (const NodeRequest& request : node_requests(list)) {
    require(request.nodes > 0 && request.demand.cpus > 0, "each request has a CPU");
    require(share_of(request.demand, 1).memory <= request.demand.memory, "a share is no more");
  }
  require_readable(text, [&] {
    licences_in(list);
    without_effect(list);
    return std::ranges::all_of(list, [&](const auto& resource) {
      if (is_amount(resource.first)) requested_amount(list, resource.first);
      return requested_amount(list, "ncpus") >= requested_amount(list, "nodect");
    });
  });
}

void array(std::string_view text) {
  IndexSet indices = parse_array_request(text).indices;
  const std::uint32_t count = indices.size();
  const std::string shown = indices.text();
  require_readable(shown, [&] { return IndexSet::parse(shown).text() == shown; });
  const auto middle = indices.from(indices.from(0).value_or(0) + 1);
  if (!middle) return;
  indices.erase(*middle);
  require(!indices.contains(*middle) && indices.size() == count - 1, "erasing takes one index");
}

void dependencies(std::string_view text) {
  for (const DependencyWish& wish : parse_dependencies(text).links) {
    const std::string alone =
        dependency_type(wish.condition, wish.is_before, wish.needs_array) + ":" + wish.job;
    require_readable(alone, [&] {
      const DependencyWish again = parse_dependencies(alone).links.at(0);
      return again.condition == wish.condition && again.is_before == wish.is_before &&
             again.job == wish.job;
    });
  }
}

void hosts(std::string_view text) {
  const std::vector<std::string> names = expand_host_range(text);
  const std::string list = join(std::span(names).first(std::min(names.size(), 100UL)), ",");
  require_readable(list, [&] { return join(expand_host_range(list), ",") == list; });
}

void stages(std::string_view text) {
  for (const Stage& stage : parse_stages("stagein", text)) {
    require(!stage.local.empty() && !stage.host.empty() && !stage.remote.empty(),
            "a stage has all its parts");
    require(!stage.host.starts_with('-'), "no host passes for an option");
  }
}

void subnet(std::string_view text) {
  const Subnet block = parse_subnet(text);
  require(block.contains(block.addresses().first) && block.contains(block.addresses().last),
          "a subnet holds its addresses");
  const std::string shown = to_string(block);
  require_readable(shown, [&] { return to_string(parse_subnet(shown)) == shown; });
}

void range(std::string_view text) {
  const bool has_addresses = text.find('.') != std::string_view::npos;
  const Range found = has_addresses ? parse_address_range(text) : parse_range(text, {1, 65535});
  require(found.first <= found.last, "a range rises");
}

void network(std::string_view text) {
  const std::string shown = to_string(parse_network_request(text));
  require_readable(shown, [&] { return to_string(parse_network_request(shown)) == shown; });
}

void job(std::string_view text) {
  const auto reference = parse_job_reference(text);
  if (!reference) fail("no job");
  const std::string label = job_label(reference->number);
  require_readable(label,
                   [&] { return parse_job_reference(label).value().number == reference->number; });
}

void run(std::string_view text) {
  const auto id = parse_run_id(text);
  if (!id) fail("no run");
  require(to_string(*id) == text, "a run has one spelling");
}

void image(std::string_view text) {
  const std::string shown = parse_image_name(text).text();
  require_readable(shown, [&] { return parse_image_name(shown).text() == shown; });
}

void share(std::string_view text) {
  const HostShare amount = parse_host_share(text);
  const std::string shown = to_string(amount);
  require_readable(shown, [&] { return parse_host_share(shown) == amount; });
}

void signal_name(std::string_view text) {
  const int number = parse_signal(text);
  require_readable(text, [&] { return parse_signal(std::to_string(number)) == number; });
}

constexpr auto parsers = std::to_array<Parser>({
    {"size", size},
    {"duration", duration},
    {"nodes", nodes},
    {"select", chunks},
    {"resources", resources},
    {"array", array},
    {"depend", dependencies},
    {"hosts", hosts},
    {"stages", stages},
    {"subnet", subnet},
    {"range", range},
    {"network", network},
    {"job", job},
    {"run", run},
    {"image", image},
    {"share", share},
    {"signal", signal_name},
});

}  // namespace

Area model_area() { return {"model", parsers}; }

}  // namespace sublet::fuzz
