sublet_test(metal_unit_tests SOURCES config_test.cpp USES sublet_metal)
sublet_test(metal_tests LABEL machine SOURCES redfish_test.cpp
  USES sublet_netboot_messages sublet_test_support nlohmann_json::nlohmann_json PkgConfig::HTTPLIB OpenSSL::SSL)
sublet_test(metal_slow_tests LABEL slow TIMEOUT 1500 SOURCES diskless_test.cpp USES sublet_test_support)
