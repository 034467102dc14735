# What `--json` prints, and the REST API answers.
sublet_library(sublet_json SOURCES clusters.cpp explanation.cpp hosts.cpp images.cpp usage.cpp
  USES sublet_wire_messages nlohmann_json::nlohmann_json)
