sublet_test(relay_unit_tests SOURCES hierarchy_test.cpp multiplexer_test.cpp tree_test.cpp
  USES sublet_relay sublet_relay_tree sublet_torque)
sublet_test(relay_tests LABEL machine SOURCES cluster_test.cpp USES sublet_test_support sublet_dialer)
