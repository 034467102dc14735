sublet_test(durability_tests LABEL machine EXCEPT *.Slowly*
  SOURCES backup_test.cpp chaos_test.cpp failover_test.cpp full_disk_test.cpp history_test.cpp
          limits_test.cpp postgres.cpp reboot_test.cpp store_test.cpp upgrade_test.cpp
  USES sublet_batch sublet_os_dynamic sublet_store sublet_test_munge)

add_test(NAME Chaos.TenMinutes COMMAND durability_tests --gtest_filter=Chaos.Slowly*)
set_tests_properties(Chaos.TenMinutes PROPERTIES LABELS slow TIMEOUT 1500 RUN_SERIAL ON)

# The last commit that spoke only the first protocol, and had a store of format 2.
set(earlier /var/cache/sublet-tests/releases/e2b0abb)
target_compile_definitions(durability_tests PRIVATE SUBLET_EARLIER="${earlier}")
add_test(NAME BuildEarlierRelease COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-release ${earlier})
set_tests_properties(BuildEarlierRelease PROPERTIES
  LABELS slow TIMEOUT 3600 FIXTURES_SETUP earlier_release)
add_test(NAME Upgrade.PieceByPiece COMMAND durability_tests --gtest_filter=Upgrade.Slowly*)
set_tests_properties(Upgrade.PieceByPiece PROPERTIES
  LABELS slow TIMEOUT 600 FIXTURES_REQUIRED earlier_release)
