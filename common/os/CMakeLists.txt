sublet_library(sublet_os
  SOURCES cgroup.cpp cgroup_limits.cpp cgroup_memory.cpp cgroup_processes.cpp cluster_dir.cpp
          descriptor.cpp descriptor_limit.cpp file.cpp machine.cpp pid_file.cpp process.cpp
          script.cpp socket.cpp tcp.cpp terminal.cpp worker.cpp
  USES sublet_model ${CGROUP_ARCHIVE} Threads::Threads)

# What static programs cannot have: the name service, and Debian's shared spdlog.
sublet_library(sublet_os_dynamic SOURCES account.cpp daemon.cpp log.cpp resolve.cpp shared_library.cpp
          interfaces.cpp systemd.cpp
  USES sublet_os)
target_link_libraries(sublet_os_dynamic PRIVATE spdlog::spdlog)
