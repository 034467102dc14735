sublet_library(sublet_host_config
  SOURCES cluster_keys.cpp config.cpp duty_keys.cpp gpu_keys.cpp image_keys.cpp limit_keys.cpp
          network_keys.cpp values.cpp
  USES sublet_config)
