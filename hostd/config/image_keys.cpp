#include "hostd/config/image_keys.hpp"

#include "common/model/text.hpp"
#include "common/os/script.hpp"
#include "hostd/config/values.hpp"

namespace sublet::hostd {
namespace {

constexpr Bytes smallest_cache = mebibyte;

}  // namespace

void read_image_keys(config::TableReader& table, HostConfig& host) {
  table.text("image_cache_size", [&](auto& text) {
    host.image_cache_size = parse_size(text);
    if (host.image_cache_size < smallest_cache)
      fail("{} is too little; give a unit, as in 20gb", format_size(host.image_cache_size));
  });
}

void read_image_keys(config::TableReader& table, const os::Path& file, SlotConfig& slot) {
  table.text("bootable", [&](auto& text) {
    slot.bootable = parse_flag(text);
    if (slot.bootable && !slot.root.empty())
      fail("such a slot runs the image that it is assigned; drop its root");
  });
  table.text("pool", [&](auto& text) {
    slot.pool = parse_pool(text);
    if (slot.bootable && slot.pool != Pool::none)
      fail("a bootable slot has none; give the pool a [[slot]] of its own");
  });
  table.each_item("boot_scripts",
                  [&](auto& text) { slot.boot_scripts.push_back(parse_path(text, file)); });
}

void write_image_keys(const HostConfig& host, toml::table& table) {
  if (host.image_cache_size > 0)
    table.insert("image_cache_size", format_size(host.image_cache_size));
}

void write_image_keys(const SlotConfig& slot, toml::table& table) {
  if (slot.bootable) table.insert("bootable", true);
  if (slot.pool != Pool::none) table.insert("pool", name_of(slot.pool));
  if (!slot.boot_scripts.empty()) table.insert("boot_scripts", to_array(slot.boot_scripts));
}

void change_driver(SlotConfig& slot, DriverKind driver) {
  const bool was_native = std::exchange(slot.driver, driver) == DriverKind::native;
  const bool is_native = driver == DriverKind::native;
  if (is_native && slot.pool == Pool::images) slot.pool = Pool::none;
  if (was_native && !is_native) slot.pool = Pool::images;
}

void check_driver_for_images(const SlotConfig& slot) {
  if (slot.takes_images() && slot.driver == DriverKind::native) {
    fail("{} needs a container or a virtual machine, and the driver is native",
         slot.bootable ? "bootable" : "pool");
  }
  if (slot.pool != Pool::none && !slot.network.bridge.empty())
    fail("the machines of a pool cannot share one address; drop bridge, or make the slot bootable");
}

void check_boot_scripts(const HostConfig& host) {
  for (const SlotConfig& slot : host.slots) {
    try {
      for (const os::Path& script : slot.boot_scripts) os::check_trusted_script(script);
    } catch (const Error& error) {
      fail("slot {}: boot_scripts: {}", slot.name, error.what());
    }
  }
}

}  // namespace sublet::hostd
