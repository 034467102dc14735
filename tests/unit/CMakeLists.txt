sublet_test(common_tests SOURCES model_test.cpp wire_test.cpp USES sublet_wire)
sublet_test(host_tests
  SOURCES arbiter_test.cpp arbiter_property_test.cpp config_test.cpp journal_test.cpp slot_test.cpp
  USES sublet_arbiter sublet_host_config sublet_host_journal sublet_host_slot)
sublet_test(server_tests
  SOURCES batch_test.cpp many_hosts_test.cpp resources_test.cpp store_test.cpp
  USES sublet_batch sublet_store)
foreach(tests host_tests server_tests)
  target_compile_definitions(${tests} PRIVATE SUBLET_SOURCE="${PROJECT_SOURCE_DIR}")
endforeach()
