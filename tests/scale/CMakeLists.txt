sublet_test(scale_tests LABEL machine SOURCES load_test.cpp USES sublet_test_support sublet_wire)
add_dependencies(scale_tests sublet-load)

add_test(NAME Benchmarks.AllRunQuickly COMMAND ${CMAKE_COMMAND} -E env
  --modify PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin
  /usr/bin/python3 -B ${PROJECT_SOURCE_DIR}/tests/benchmarks/suite --quick)
set_tests_properties(Benchmarks.AllRunQuickly PROPERTIES LABELS slow TIMEOUT 1800)
