sublet_library(sublet_lxc SOURCES lxc_driver.cpp USES sublet_driver)

sublet_library(sublet_id_map SOURCES id_map.cpp USES sublet_model)

sublet_program(sublet-lxc
  SOURCES container.cpp gpu_driver.cpp main.cpp own_root.cpp settings.cpp user_namespace.cpp
  USES sublet_id_map sublet_network PkgConfig::LXC)
