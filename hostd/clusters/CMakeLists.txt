sublet_library(sublet_host_clusters
  SOURCES consoles.cpp gateway.cpp gateway_settings.cpp networks.cpp node_spec.cpp services.cpp
          switch.cpp volumes.cpp
  USES sublet_driver sublet_host_config sublet_network sublet_os_dynamic
       nlohmann_json::nlohmann_json)

sublet_program(sublet-forward SOURCES forward_main.cpp USES sublet_os)
