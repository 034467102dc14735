sublet_test(torque_rule_tests SOURCES arrays_test.cpp changes_test.cpp dependencies_test.cpp
  USES sublet_batch sublet_store)

add_executable(tm-program tm_program.cpp)
target_link_libraries(tm-program PRIVATE torque)

sublet_test(torque_tests LABEL machine
  SOURCES clients_test.cpp commands_test.cpp jobs_test.cpp library_test.cpp
  USES sublet_test_setups torque)
target_compile_definitions(torque_tests PRIVATE SUBLET_TM_PROGRAM="$<TARGET_FILE:tm-program>")
add_dependencies(torque_tests tm-program)

sublet_test(workflow_tests LABEL slow TIMEOUT 900 SOURCES workflows_test.cpp USES sublet_test_setups)
