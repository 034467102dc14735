# For the machine that boots, whose first process may be a static program.
sublet_library(sublet_init_steps SOURCES init_network.cpp init_steps.cpp USES sublet_os)

# For the one that prepares the boot.
sublet_library(sublet_boot_files SOURCES archive.cpp kernel.cpp USES sublet_os)
target_link_libraries(sublet_boot_files PRIVATE PkgConfig::LIBARCHIVE)
