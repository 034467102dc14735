// Which of the host's ids a tenant's container gets. No I/O.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sublet::lxc {

constexpr std::uint32_t block_size = 65536;
// The last id of a block makes the namespace, and so has power over it. It is mapped nowhere, or a
// tenant could keep a setuid file of it for use against the block's next one.
constexpr std::uint32_t mapped_ids = block_size - 1;
// Above what shadow, systemd and sssd hand out by default, and beneath FreeIPA's subordinate ids.
constexpr std::uint32_t first_block_id = 0x78000000;
constexpr std::uint32_t end_of_blocks = 0x7ffe0000;

class IdsInUse {
 public:
  void add(std::uint64_t first, std::uint64_t count = 1);
  // The text of a passwd or group file; and of a subuid or subgid file.
  void add_accounts(std::string_view text);
  void add_subordinates(std::string_view text);

  bool is_free(std::uint32_t block) const;
  // The first id of each block for tenants that has none of them.
  std::vector<std::uint32_t> free_blocks() const;

 private:
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges_;  // each one's first, and its end
};

// As uid_map and gid_map take them. In the first the `kept` ids stand for themselves, as many as
// the kernel has room for, and the others for those of the block.
std::string id_map(std::uint32_t block, std::span<const std::uint32_t> kept);
std::string id_map_without(std::uint32_t block);

// What id_map() makes of 0.
std::uint32_t root_on_host(std::uint32_t block, std::span<const std::uint32_t> kept);

}  // namespace sublet::lxc
