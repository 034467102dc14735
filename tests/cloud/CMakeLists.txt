sublet_test(cloud_unit_tests SOURCES parts_test.cpp USES sublet_cloud)
sublet_test(cloud_tests LABEL machine SOURCES openstack.cpp openstack_test.cpp pools_test.cpp
  USES sublet_base64 sublet_test_support nlohmann_json::nlohmann_json PkgConfig::HTTPLIB OpenSSL::SSL)
