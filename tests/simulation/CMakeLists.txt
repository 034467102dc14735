set(sources SOURCES inputs_test.cpp replay_test.cpp USES sublet_replay)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  # These run `sublet`, which is static and so cannot be sanitized.
  sublet_test(simulation_tests ${sources} EXCEPT Program.*:RealLogs.*)
else()
  sublet_test(simulation_tests ${sources})
  add_dependencies(simulation_tests sublet sublet-simulate)
endif()
target_compile_definitions(simulation_tests PRIVATE
  SUBLET_BIN="${PROJECT_BINARY_DIR}/bin" SUBLET_SOURCE="${PROJECT_SOURCE_DIR}")
