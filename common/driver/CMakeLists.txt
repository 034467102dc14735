sublet_library(sublet_site_files
  SOURCES boot_scripts.cpp guest_network.cpp host_mounts.cpp provisions.cpp root_layout.cpp
          site_files.cpp tenancy.cpp
  USES sublet_os)

sublet_library(sublet_driver SOURCES job_cgroup.cpp process_driver.cpp
  USES sublet_site_files sublet_wire)
