sublet_test(site_parts_tests SOURCES parts_test.cpp USES sublet_site sublet_store)
sublet_test(accounting_tests LABEL machine SOURCES cluster_test.cpp
  USES sublet_test_munge sublet_test_support sublet_wire)
