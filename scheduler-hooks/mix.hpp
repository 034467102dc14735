// Counting which images the bootable hosts have.
#pragma once

#include "scheduler-hooks/cluster_view.hpp"

namespace sublet::scheduler {

// What one host counts for.
struct BootShare {
  BootState boot;
  unsigned busy_cpus = 0;
  bool is_serving = false;
  bool is_loading = false;

  // Nothing unless it has a bootable slot.
  static std::optional<BootShare> of(const HostView& host);
  // `sign` is 1, or -1 to take it out again.
  void count_in(Mix& mix, int sign) const;
};

bool is_in_service(const HostView& host, std::size_t slot);
Mix count_mix(const ClusterView& cluster);

}  // namespace sublet::scheduler
