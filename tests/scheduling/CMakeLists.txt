sublet_test(scheduler_tests SOURCES images_test.cpp large_test.cpp property_test.cpp scheduler_test.cpp
  USES sublet_forecast sublet_simulation)
sublet_test(policy_tests LABEL machine SOURCES cluster_test.cpp USES sublet_test_support)
