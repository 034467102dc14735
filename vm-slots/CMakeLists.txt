sublet_messages(sublet_vm_messages PROTOS guest/boot_plan.proto)

sublet_program(sublet-guest-init STATIC
  SOURCES guest/init_main.cpp USES sublet_init_steps sublet_site_files sublet_vm_messages)
sublet_library(sublet_file_server
  SOURCES files/handle.cpp files/session.cpp files/users.cpp
  USES sublet_accounts sublet_site_files)
sublet_program(sublet-files SOURCES files/main.cpp USES sublet_file_server)
sublet_program(sublet-libvirtd SOURCES libvirt/launcher_main.cpp USES sublet_os)

sublet_library(sublet_vm_slots
  SOURCES disk/disk_files.cpp guest/boot_files.cpp guest/boot_plan.cpp
          libvirt/connection.cpp libvirt/daemon.cpp libvirt/domain_xml.cpp
          libvirt/passthrough.cpp
          libvirt/private_daemon.cpp libvirt_driver.cpp machine.cpp probes.cpp qemu/paging.cpp
          qemu/qemu_machine.cpp xen/xen_machine.cpp xen/xenstore.cpp
  USES sublet_boot_files sublet_driver sublet_os_dynamic sublet_vm_messages)
target_include_directories(sublet_vm_slots SYSTEM PRIVATE ${LIBVIRT_INCLUDE_DIRS})
set_source_files_properties(libvirt/private_daemon.cpp PROPERTIES
  COMPILE_DEFINITIONS SUBLET_LIBVIRT_DRIVERS="${LIBVIRT_LIBDIR}/libvirt/connection-driver")
