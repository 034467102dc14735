// The slots that boot on demand, which are the bootable one and those of the pools, and the runs
// that wait for them.
#include <algorithm>

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "hostd/clusters/node_spec.hpp"
#include "hostd/drivers.hpp"
#include "hostd/host.hpp"

namespace sublet::hostd {
namespace {

// While the server is away.
constexpr std::size_t most_boots_kept = 100;

os::Path pool_directory(const os::ClusterDir& dir) { return dir.host_state() / "pool"; }

void say_what_it_awaits(Run& run, const std::string& progress) {
  run.await_slot(
      progress.empty() ? "" : fmt::format("Waiting for slot {}: {}", run.order().slot(), progress));
}

}  // namespace

BootServices Host::boot_services() {
  return {images_, [this] { tend_soon(); },
          [this](pb::BootResult result) {
            if (boots_.size() == most_boots_kept) boots_.pop_front();
            boots_.push_back(std::move(result));
          }};
}

void Host::on_linked() {
  images_.on_reconnected();
  announce();
}

void Host::add_image_news(pb::FromHost& news) {
  for (pb::BootResult& result : boots_) *news.add_boots() = std::move(result);
  boots_.clear();
  for (pb::ImagePiece& want : images_.take_wants()) *news.add_image_wants() = std::move(want);
}

void Host::assign(const pb::Assignment& assignment) {
  if (!bootable_ || bootable_->slot().config().name != assignment.slot())
    return log::warning("slot {} is not bootable, and takes no image", assignment.slot());
  bootable_->assign(assignment, !runs_in(bootable_->slot()).empty());
  on_slot_change();
}

std::string Host::objection_to(const pb::Start& order) {
  if (order.has_within()) return objection_to_member(order);
  const Slot& slot = slot_named(order.slot());
  const SlotConfig& config = slot.config();
  if (order.image().untrusted() && !(order.own_slot() && slot.driver().capabilities().confines))
    fail("slot {} cannot confine the image {}, a user's own", config.name, order.image().name());
  // It may have been a whole disk when its cluster was made.
  if (order.has_node() && order.image().untrusted() && order.image().machine().empty() &&
      order.node().first_id() == 0)
    fail("the image {} is a user's own, and the cluster is not sealed", order.image().name());
  if (own_slots_.contains(wire::to_model(order.run()))) return "its former slot is being removed";
  if (order.own_slot())
    return config.pool == Pool::none ? fmt::format("slot {} has no pool", config.name) : "";
  if (config.pool == Pool::all) fail("slot {} has only a pool; upgrade the server", config.name);
  if (slot.awaits_switching_off()) return fmt::format("slot {} is about to restart", config.name);
  if (config.bootable) return bootable_->objection_to(order.image());
  return order.has_image() ? fmt::format("slot {} is not bootable", config.name) : "";
}

Slot& Host::add_own_slot(RunId run, const SlotConfig& pool, const pb::Start& order) {
  const std::string name = to_string(run);
  OwnSlot::Plan plan{pool, spec_for(config_, pool, dir_, cgroups_.for_own_slot(pool, name)),
                     std::bind_front(&Host::driver_for, this)};
  plan.spec.directory = pool_directory(dir_) / name;
  if (order.has_node())
    make_node(plan.spec, order, networks_.site_of(order.node().network().serial()), volume_store());
  const Slot::Events events =
      events_for([this, run]() -> Slot& { return own_slots_.at(run).slot(); });
  return own_slots_.try_emplace(run, loop_, boot_services(), std::move(plan), order, events)
      .first->second.slot();
}

void Host::sweep_own_slots() {
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(pool_directory(dir_), missing)) {
    const auto run = parse_run_id(entry.path().filename().native());
    if (!run || own_slots_.contains(*run)) continue;
    log::info("removing the slot that run {} has left", to_string(*run));
    add_own_slot(*run, OwnSlot::pool_on_record(entry.path()), {}).restart("");
    own_slots_.at(*run).remove();
  }
}

void Host::set_enabled(Slot& slot, bool enabled) {
  const std::string& name = slot.config().name;
  slot.set_enabled(enabled);
  if (enabled) return;
  const std::string why = fmt::format("slot {} was stopped by an administrator", name);
  for (const auto& [id, run] : runs_) {
    if (!run->order().own_slot() || run->order().slot() != name) continue;
    run->abandon(why);
    if (run->slot().power() != Slot::Power::off) run->slot().restart(why);
  }
}

bool Host::has_own_slots(const Slot& pool) const {
  return std::ranges::any_of(
      own_slots_, [&pool](const auto& own) { return own.second.pool() == pool.config().name; });
}

// In a turn of its own, because it replaces drivers and destroys slots.
void Host::tend_soon() {
  if (tending_.pending()) return;
  tending_.start({}, [this] {
    if (settles_) renew_idle_agents();
    if (bootable_) tend_bootable_slot();
    for (auto own = own_slots_.begin(); own != own_slots_.end();) tend_own_slot((own++)->first);
    settle();
  });
}

void Host::tend_bootable_slot() {
  bootable_->advance();
  arbiter_.set_up(index_of(bootable_->slot()), bootable_->takes_runs());
  for (Run* run : runs_in(bootable_->slot())) {
    if (!run->awaits_slot()) continue;
    if (const std::string why = bootable_->objection_to(run->order().image()); !why.empty()) {
      run->abandon(why);
    } else if (bootable_->is_ready()) {
      run->on_slot_ready();
    } else {
      say_what_it_awaits(*run, bootable_->progress());
    }
  }
}

void Host::tend_own_slot(RunId id) {
  OwnSlot& own = own_slots_.at(id);
  const auto found = runs_.find(id);
  if (found == runs_.end()) {
    if (own.finish_removal()) own_slots_.erase(id);
    return;
  }
  Run& run = *found->second;
  const bool is_node = run.order().has_node();
  if (is_node) tend_members(run);
  if ((!is_node || members_in(id).empty()) && own.finish_removal()) {
    if (!is_node) return run.on_slot_removed();
    return networks_.leave(id, run.order().node().network().serial(),
                           [&run] { run.on_slot_removed(); });
  }
  if (!run.awaits_slot() || run.account() == nullptr) return;
  if (is_node && !is_on_its_network(run)) return;
  own.advance(run.order(), *run.account());
  if (const std::string& failure = own.boot().failure(); !failure.empty()) {
    // The server counts an image's failures. The job's attempts are counted where there is no
    // image, or the cause may be a cluster's own.
    const std::string why = fmt::format("in slot {}, {}", own.pool(), failure);
    run.order().has_image() && !is_node ? run.abandon(why) : run.fail_to_start(why);
  } else if (own.slot().power() == Slot::Power::up) {
    run.on_slot_ready();
  } else {
    say_what_it_awaits(run, own.boot().progress());
  }
}

}  // namespace sublet::hostd
