sublet_test(manual_tests LABEL machine SOURCES guides_test.cpp USES sublet_test_support)
