// Prometheus's text format.
#include "common/model/slot.hpp"
#include "common/model/text.hpp"
#include "common/model/version.hpp"
#include "web/routes.hpp"
#include "web/surveyor.hpp"

namespace sublet::web {
namespace {

using Labels = std::vector<std::pair<std::string_view, std::string>>;

class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("sublet_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  // JSON escapes a printable value as Prometheus does, and makes it UTF-8.
  template <class Number>
  void add(const Labels& labels, Number value, std::string_view suffix = "") {
    std::string inside;
    for (const auto& [name, text] : labels)
      inside +=
          fmt::format("{}{}={}", inside.empty() ? "" : ",", name, cli::to_text(printable(text)));
    text_ +=
        fmt::format("{}{}{} {}\n", name_, suffix, inside.empty() ? "" : "{" + inside + "}", value);
  }

  void add_histogram(const Labels& labels, const pb::Tallies::Histogram& histogram) {
    std::uint64_t count = 0;
    for (int index = 0; index < histogram.counts_size(); ++index) {
      Labels bucket = labels;
      bucket.emplace_back("le", index < histogram.bounds_size()
                                    ? fmt::format("{}", histogram.bounds(index))
                                    : "+Inf");
      add(bucket, count += histogram.counts(index), "_bucket");
    }
    add(labels, histogram.sum(), "_sum");
    add(labels, count, "_count");
  }

  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

template <class Map>
auto sorted(const Map& map) {
  return std::map<std::string, typename Map::mapped_type>(map.begin(), map.end());
}

void add_jobs(Exposition& out, const pb::Tallies& tallies) {
  out.begin(
      "reclaim_seconds", "histogram",
      "From the placement of an owner's job that displaces guests to the report of its start.");
  out.add_histogram({}, tallies.reclaims());
  out.begin("job_wait_seconds", "histogram", "From when a job could start until it first did.");
  for (const auto& [queue, waits] : sorted(tallies.waits()))
    out.add_histogram({{"queue", queue}}, waits);
  out.begin("job_events_total", "counter", "What has happened to jobs.");
  for (const auto& [event, count] : sorted(tallies.job_events()))
    out.add({{"event", event}}, count);
  out.begin("jobs", "gauge", "Jobs and arrays' tasks, by qstat's letter.");
  for (const auto& [queue, jobs] : sorted(tallies.jobs())) {
    auto counts = sorted(jobs.by_state());
    for (const char letter : std::string_view("QHWRSEC")) {
      const std::string state{letter};
      out.add({{"queue", queue}, {"state", state}}, counts[state]);
    }
  }
  out.begin("scheduling", "gauge", "Whether jobs are being started.");
  out.add({}, int{tallies.is_scheduling()});
  out.begin("store_full", "gauge", "Whether the server can store nothing.");
  out.add({}, int{!tallies.trouble().empty()});
}

void add_hosts(Exposition& out, const pb::Survey& survey) {
  Totals totals;
  for (const pb::Survey::Host& host : survey.hosts()) totals.add(host);
  out.begin("hosts", "gauge", "Hosts, by who holds their hardware.");
  for (std::size_t holder = 0; holder < holder_names.size(); ++holder)
    out.add({{"holder", std::string(holder_names[holder])}}, totals.hosts_by_holder[holder]);
  out.begin("slots", "gauge", "Slots, by their slot_state.");
  auto slots = sorted(survey.slots());
  for (int state = 0; state <= static_cast<int>(SlotState::running_cluster); ++state)
    slots.try_emplace(std::string(name_of(static_cast<SlotState>(state))));
  for (const auto& [state, count] : slots) out.add({{"state", state}}, count);
  out.begin("cpus", "gauge", "CPUs, by their use.");
  for (const auto& [use, count] : totals.cpus_by_use()) out.add({{"use", std::string(use)}}, count);
  out.begin("gpus", "gauge", "GPUs, by their use.");
  for (const auto& [use, count] : totals.gpus_by_use()) out.add({{"use", std::string(use)}}, count);
}

void add_images(Exposition& out, const pb::ImageList& list) {
  using Entry = pb::ImageList::Entry;
  std::map<std::string, const Entry*> images;  // a version that awaits approval comes second
  for (const Entry& entry : list.entries()) images.emplace(entry.image().version().name(), &entry);
  const auto add = [&](std::string_view name, std::string_view help, const auto& value_of) {
    out.begin(name, "gauge", help);
    for (const auto& [image, entry] : images) out.add({{"image", image}}, value_of(*entry));
  };
  const double hosts = std::max(list.bootable_hosts(), 1U);
  add("image_share_ratio", "The share of the bootable hosts that run an image.",
      [hosts](const Entry& entry) { return entry.hosts_size() / hosts; });
  add("image_least_share_ratio", "The least share that an image is to have.",
      [hosts](const Entry& entry) { return entry.least_hosts() / hosts; });
  add("image_most_share_ratio", "The most that it may have.",
      [hosts](const Entry& entry) { return std::min(entry.most_hosts() / hosts, 1.0); });
  add("image_waiting_jobs", "Jobs that wait for an image.",
      [](const Entry& entry) { return entry.waiting_jobs(); });
  out.begin("bootable_hosts", "gauge", "Hosts that have a bootable slot.");
  out.add({}, list.bootable_hosts());
}

Response metrics(const Call& call) {
  Exposition out;
  out.begin("build_info", "gauge", "The server's version.");
  out.add({{"version", std::string(version())}}, 1);
  add_jobs(out, call.session.tallies());
  add_hosts(out, *call.surveyor.latest(call.session));
  pb::Request request;
  request.mutable_image_command();
  add_images(out, call.session.ask(std::move(request)).images());
  return {200, "text/plain; version=0.0.4; charset=utf-8", out.text()};
}

}  // namespace

Routes metrics_routes() { return {{"GET", "/metrics", metrics}}; }

}  // namespace sublet::web
