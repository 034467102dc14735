sublet_library(sublet_config SOURCES membership.cpp server_config.cpp table_reader.cpp
  values.cpp web_config.cpp USES sublet_os)
target_link_libraries(sublet_config PUBLIC PkgConfig::TOML)
