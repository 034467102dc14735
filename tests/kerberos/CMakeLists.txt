sublet_test(kerberos_tests LABEL machine
  SOURCES cluster_test.cpp parts_test.cpp
  USES sublet_host_tickets sublet_logins sublet_remote_proofs sublet_test_kdc sublet_test_munge)

add_executable(login-benchmark EXCLUDE_FROM_ALL login_benchmark.cpp)
target_link_libraries(login-benchmark PRIVATE sublet_test_kdc sublet_test_munge)
