sublet_messages(sublet_cluster_messages PROTOS cluster_records.proto USES sublet_store_messages)

target_sources(sublet_batch PRIVATE
  commands.cpp founding.cpp members.cpp networks.cpp nodes.cpp plans.cpp registry.cpp view.cpp
  vpn.cpp)
target_link_libraries(sublet_batch PUBLIC sublet_cluster_messages sublet_tls)

target_sources(sublet-server PRIVATE desk.cpp)
