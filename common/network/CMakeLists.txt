sublet_library(sublet_network SOURCES links.cpp namespaces.cpp USES sublet_site_files)
target_link_libraries(sublet_network PRIVATE PkgConfig::NETLINK)
