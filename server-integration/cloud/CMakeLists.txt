sublet_messages(sublet_cloud_messages PROTOS cloud.proto USES sublet_wire_messages sublet_worker_messages)

sublet_library(sublet_cloud SOURCES config.cpp instances.cpp
  USES sublet_cloud_messages sublet_worker_spec)

target_sources(sublet-server PRIVATE accounts.cpp desk.cpp)
target_link_libraries(sublet-server PRIVATE sublet_cloud)

sublet_program(sublet-openstack
  SOURCES openstack/credentials.cpp openstack/main.cpp openstack/session.cpp
  USES sublet_config sublet_http_client nlohmann_json::nlohmann_json)
