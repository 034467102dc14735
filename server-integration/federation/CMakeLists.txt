sublet_messages(sublet_federation_messages PROTOS federation.proto USES sublet_store_messages)

# No I/O.
sublet_library(sublet_federation SOURCES config.cpp offers.cpp passport.cpp
  USES sublet_batch sublet_federation_messages sublet_joining)

target_sources(sublet-server PRIVATE arrivals.cpp departures.cpp federation.cpp site_link.cpp)
target_link_libraries(sublet-server PRIVATE sublet_federation)
