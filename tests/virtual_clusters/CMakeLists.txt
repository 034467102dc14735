sublet_test(virtual_cluster_unit_tests SOURCES inputs_test.cpp life_cycle_test.cpp
  USES sublet_batch sublet_cluster_people sublet_store)

set(sources course_test.cpp disk_test.cpp jobs_test.cpp leftovers_test.cpp networks_test.cpp site.cpp)
add_library(virtual_cluster_objects OBJECT ${sources})
target_link_libraries(virtual_cluster_objects
  PUBLIC sublet_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(virtual_cluster_objects
  PRIVATE SUBLET_MAKE_DISK="${CMAKE_CURRENT_SOURCE_DIR}/make-disk")

# The tests of 802.1Q run in a guest, since not every kernel has it: see ../modern_host.
sublet_test(virtual_cluster_tests LABEL machine EXCEPT *Vlan*:Slow*
  USES virtual_cluster_objects)
add_test(NAME VirtualClusters.Slow COMMAND virtual_cluster_tests --gtest_filter=Slow*)
set_tests_properties(VirtualClusters.Slow PROPERTIES LABELS slow TIMEOUT 1800)
