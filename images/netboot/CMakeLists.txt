sublet_messages(sublet_netboot_messages PROTOS netboot.proto USES sublet_wire_messages)

# What the daemons link.
sublet_library(sublet_netboot_keeper SOURCES keeper.cpp USES sublet_netboot_messages sublet_wire)

sublet_program(sublet-netboot
  SOURCES bundle.cpp dhcp.cpp main.cpp origin.cpp proxy.cpp
  USES sublet_boot_files sublet_http_client sublet_image_archive sublet_netboot_messages
       sublet_os_dynamic sublet_site_files PkgConfig::HTTPLIB OpenSSL::SSL)

sublet_program(sublet-diskless SOURCES diskless_main.cpp
  USES sublet_http_client sublet_image_archive sublet_init_steps sublet_netboot_messages
       sublet_site_files)
sublet_program(sublet-loader STATIC SOURCES loader_main.cpp USES sublet_os)
