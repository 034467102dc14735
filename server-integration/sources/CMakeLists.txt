sublet_messages(sublet_worker_messages PROTOS worker.proto)
sublet_library(sublet_worker_spec SOURCES worker_spec.cpp
  USES sublet_config sublet_wire sublet_worker_messages)

target_sources(sublet-server PRIVATE agenda.cpp services.cpp sources.cpp)
