sublet_test(federation_unit_tests SOURCES parts_test.cpp USES sublet_federation)

sublet_library(sublet_test_sites SOURCES sites.cpp tap.cpp USES sublet_test_support)
sublet_test(federation_tests LABEL machine SOURCES faults_test.cpp jobs_test.cpp USES sublet_test_sites)
target_compile_definitions(federation_tests PRIVATE SUBLET_MPI_PROGRAMS="${PROJECT_BINARY_DIR}/tests/tasks")
add_dependencies(federation_tests parallel_job_tests)
sublet_test(federation_slow_tests LABEL slow TIMEOUT 900 SOURCES many_sites_test.cpp USES sublet_test_sites)
