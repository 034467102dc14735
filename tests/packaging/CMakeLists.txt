sublet_test(install_tests LABEL machine SOURCES install_test.cpp USES sublet_test_support)
target_compile_definitions(install_tests PRIVATE SUBLET_BUILD="${PROJECT_BINARY_DIR}")

add_test(NAME Packaging.FromAClone COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/from-a-clone)
add_test(NAME Packaging.InAFreshGuest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-a-fresh-guest)
# They build, and so need the machine to themselves.
set_tests_properties(Packaging.FromAClone Packaging.InAFreshGuest
  PROPERTIES LABELS slow TIMEOUT 3600 SKIP_RETURN_CODE 77 RUN_SERIAL ON)
