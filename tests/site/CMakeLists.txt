# A name service that hangs and fails on request. The C library finds it because it is loaded already.
add_library(nss_moody SHARED moody_name_service.cpp)
set_target_properties(nss_moody PROPERTIES SOVERSION 2)
target_include_directories(nss_moody PUBLIC ${PROJECT_SOURCE_DIR})
# It would bring a second copy of a sanitizer's runtime into the test.
target_compile_options(nss_moody PRIVATE -fno-sanitize=all)
target_link_options(nss_moody PRIVATE -fno-sanitize=all)

sublet_test(directory_tests SOURCES directory_test.cpp USES nss_moody sublet_accounts)

sublet_test(site_tests LABEL machine SOURCES addresses_test.cpp guest_nodes_test.cpp slots_test.cpp
  USES sublet_host_network sublet_site_files sublet_test_support)
