# Unlike the tests, these are timed.
add_compile_options(-O2)

add_executable(bench-probe probe.cpp)
target_link_libraries(bench-probe PRIVATE sublet_os)
target_link_options(bench-probe PRIVATE -static)

add_executable(sublet-load load/crowd.cpp load/main.cpp load/simulated_host.cpp load/swarm.cpp)
target_link_libraries(sublet-load PRIVATE sublet_arbiter sublet_relay sublet_roster_messages)

set_target_properties(bench-probe sublet-load PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
