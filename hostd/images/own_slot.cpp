#include "hostd/images/own_slot.hpp"

#include <algorithm>

#include "common/os/log.hpp"
#include "hostd/images/job_folders.hpp"
#include "images/archive.hpp"

namespace sublet::hostd {
namespace {

constexpr const char* record_name = "record";

pb::OwnSlotRecord record_in(const os::Path& directory) {
  pb::OwnSlotRecord record;
  if (!record.ParseFromString(os::try_read_file(directory / record_name).value_or("")))
    record.Clear();
  return record;
}

SlotConfig config_of(SlotConfig pool, const os::Path& directory, bool has_image) {
  pool.name = "pool/" + directory.filename().string();  // no configured slot has a '/'
  pool.pool = Pool::none;
  pool.bootable = has_image;
  return pool;
}

// If the job has asked for no memory, its machine or its boot scripts get its CPUs' share of the
// host's.
void fit_to(const pb::Demand& demand, driver::SlotSpec& spec) {
  const unsigned cpus = demand.exclusive() ? spec.cpus : std::max(demand.cpus(), 1U);
  spec.memory = demand.memory() > 0 ? demand.memory() : spec.memory / spec.cpus * cpus;
  spec.cpus = cpus;
}

}  // namespace

OwnSlot::OwnSlot(wire::EventLoop& loop, BootServices services, Plan plan, const pb::Start& order,
                 Slot::Events events)
    : services_(std::move(services)),
      plan_(std::move(plan)),
      slot_(std::make_unique<Slot>(
          loop, config_of(plan_.pool, plan_.spec.directory, order.has_image()),
          plan_.spec.directory,
          plan_.make_driver(plan_.pool, spec_for(record_in(plan_.spec.directory))),
          std::move(events), Slot::Boots::on_demand)),
      boot_(services_, *slot_, plan_.pool.name, order.image()) {}

// The record comes before the boot, so without one any driver will find nothing to stop.
SlotConfig OwnSlot::pool_on_record(const os::Path& directory) {
  const pb::OwnSlotRecord record = record_in(directory);
  if (record.priority().empty()) return {.driver = DriverKind::lxc};
  return {record.pool(), parse_driver(record.driver()), parse_priority(record.priority())};
}

void OwnSlot::advance(const pb::Start& order, const pb::Account& account) {
  boot_.advance([&](const os::Path& root) {
    const SlotConfig& pool = plan_.pool;
    pb::OwnSlotRecord record;
    record.set_pool(pool.name);
    record.set_driver(std::string(name_of(pool.driver)));
    record.set_priority(std::string(name_of(pool.priority)));
    record.set_root(root);
    if (order.image().untrusted() && !order.has_node()) *record.mutable_tenant() = account;
    os::make_directory(plan_.spec.directory.parent_path(), 0711);
    os::make_directory(plan_.spec.directory, 0711);
    os::replace_file(plan_.spec.directory / record_name, record.SerializeAsString());

    driver::SlotSpec spec = spec_for(record);
    fit_to(order.demand(), spec);
    if (!root.empty() && !order.has_node())
      add_folders_of(order.program(), account, pool, spec.shared_folders);
    return plan_.make_driver(pool, std::move(spec));
  });
}

driver::SlotSpec OwnSlot::spec_for(const pb::OwnSlotRecord& record) const {
  driver::SlotSpec spec = plan_.spec;
  if (record.root().empty()) return spec;
  spec.root = record.root();
  if (spec.disk) spec.disk->image = spec.root / images::disk_file;
  if (spec.disk || spec.sealed_ids != 0) {
    spec.shared_folders = spec.files = spec.boot_scripts = {};
    return spec;
  }
  const SlotConfig booted = plan_.pool.with_root(spec.root);
  // A node cannot know which folders its members' jobs will need.
  spec.shared_folders =
      spec.network.is_private() ? folders_for_images(plan_.pool) : booted.shared_folders();
  spec.files = booted.files;
  spec.boot_scripts = booted.boot_scripts;
  if (!record.has_tenant()) return spec;
  const pb::Account& user = record.tenant();
  spec.tenant = {user.name(), user.uid(), user.gid(), {user.groups().begin(), user.groups().end()}};
  return spec;
}

void OwnSlot::remove() {
  removing_ = true;
  slot_->power() == Slot::Power::off ? services_.on_change() : slot_->restart("");
}

bool OwnSlot::finish_removal() {
  if (slot_->power() != Slot::Power::off || !std::exchange(removing_, false)) return false;
  std::error_code error;
  remove_all(plan_.spec.directory, error);
  if (error) log::warning("cannot remove {}: {}", plan_.spec.directory.string(), error.message());
  return true;
}

}  // namespace sublet::hostd
