sublet_messages(sublet_metal_messages PROTOS metal.proto
  USES sublet_netboot_messages sublet_worker_messages)

sublet_library(sublet_metal SOURCES config.cpp USES sublet_metal_messages sublet_worker_spec)

target_sources(sublet-server PRIVATE boot_servers.cpp desk.cpp)
target_link_libraries(sublet-server PRIVATE sublet_metal sublet_netboot_keeper)

sublet_program(sublet-power SOURCES power/ipmi.cpp power/main.cpp power/redfish.cpp
  USES sublet_http_client sublet_metal_messages nlohmann_json::nlohmann_json)
