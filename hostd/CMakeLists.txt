add_subdirectory(arbiter)
add_subdirectory(clusters)
add_subdirectory(config)
add_subdirectory(dialer)
add_subdirectory(doctor)
add_subdirectory(duties)
add_subdirectory(image_cache)
add_subdirectory(limits)
add_subdirectory(relay)
add_subdirectory(tickets)

sublet_messages(sublet_journal_messages PROTOS journal.proto USES sublet_wire_messages)

sublet_library(sublet_host_drivers SOURCES drivers.cpp native_driver.cpp
  USES sublet_host_config sublet_host_network sublet_lxc sublet_vm_slots)

sublet_library(sublet_host_network SOURCES network.cpp USES sublet_host_config sublet_os_dynamic)
sublet_library(sublet_host_incarnation SOURCES incarnation.cpp USES sublet_os)
sublet_library(sublet_host_journal SOURCES journal.cpp USES sublet_journal_messages sublet_wire)
sublet_library(sublet_host_slot SOURCES slot.cpp USES sublet_host_config sublet_driver sublet_os_dynamic)

sublet_program(sublet-hostd
  SOURCES cgroup_tree.cpp host.cpp host_clusters.cpp host_images.cpp host_orders.cpp
          host_recovery.cpp host_reports.cpp lease.cpp main.cpp server_link.cpp slot_commands.cpp
          images/bootable_slot.cpp images/image_boot.cpp images/job_folders.cpp images/own_slot.cpp
          runs/agent_control.cpp runs/cgroup_control.cpp runs/machine_control.cpp runs/run.cpp
          runs/credentials.cpp runs/run_ending.cpp runs/run_pace.cpp
          steward/claims.cpp steward/config_change.cpp steward/config_source.cpp steward/desk.cpp
          steward/job_for_login.cpp steward/reloader.cpp steward/steward.cpp
  USES sublet_arbiter sublet_host_drivers sublet_host_incarnation sublet_host_journal sublet_host_slot
       sublet_host_clusters sublet_host_duties sublet_host_limits sublet_image_cache
       sublet_accounts sublet_delivery sublet_dialer sublet_host_tickets sublet_relay
       sublet_netboot_keeper sublet_steward_protocol CLI11::CLI11)
add_subdirectory(cards)
