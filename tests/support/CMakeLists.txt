# Supplies main(), which puts the tests into a sandbox.
sublet_library(sublet_test_support
  SOURCES cluster.cpp network.cpp sandbox.cpp sandbox_main.cpp
  USES sublet_os GTest::gmock)
target_compile_definitions(sublet_test_support PUBLIC
  SUBLET_BIN="${PROJECT_BINARY_DIR}/bin" SUBLET_SOURCE="${PROJECT_SOURCE_DIR}"
  SUBLET_WORKLOAD="${CMAKE_CURRENT_BINARY_DIR}/workload")
add_dependencies(sublet_test_support programs workload)

sublet_library(sublet_test_kdc SOURCES kdc.cpp USES sublet_test_support)
sublet_library(sublet_test_munge SOURCES munge.cpp USES sublet_test_support)

# Static, so that it runs in any root.
add_executable(workload workload.cpp)
target_compile_options(workload PRIVATE -O2)
target_link_libraries(workload PRIVATE sublet_os -static)
