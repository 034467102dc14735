set(areas model commands site images protocols)
set(seeds SUBLET_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/seeds")
# These belong to no library.
set(loose ${PROJECT_SOURCE_DIR}/cli/sublet/moment.cpp ${PROJECT_SOURCE_DIR}/pam/settings.cpp)

if(NOT SUBLET_FUZZ)
  # The ordinary build replays the seeds, and compiles libFuzzer's entry only to check it.
  list(TRANSFORM areas APPEND .cpp OUTPUT_VARIABLE sources)
  sublet_test(fuzz_seed_tests
    SOURCES area.cpp entry.cpp seed_test.cpp seeds.cpp ${loose} ${sources}
    USES sublet_cloud sublet_cluster_people sublet_federation sublet_file_server sublet_host_config
         sublet_image_making sublet_joining sublet_metal
         sublet_replay sublet_site sublet_steward_protocol sublet_web_encoding)
  target_compile_definitions(fuzz_seed_tests PRIVATE ${seeds} SUBLET_AREA=model_area)
  return()
endif()

# The parsers of the large libraries, which would take half an hour to instrument whole, and what
# they need in order to link.
set(parsers
  cli/simulate/input.cpp cli/simulate/log.cpp cli/simulate/machines.cpp
  cli/sublet/clusters/people.cpp
  cli/torque/command.cpp cli/torque/mom_hierarchy.cpp cli/torque/names.cpp cli/torque/options.cpp
  cli/torque/start_time.cpp
  cli/torque/text_file.cpp cli/torque/qmgr/grammar.cpp cli/torque/qmgr/nodes_file.cpp
  cli/torque/qmgr/statements.cpp cli/torque/qsub/directives.cpp cli/torque/qsub/paths.cpp
  cli/torque/qsub/settings.cpp cli/torque/qsub/submission.cpp cli/torque/qsub/submitter.cpp
  cli/torque/qsub/variables.cpp
  common/accounts/directory.cpp common/driver/guest_network.cpp common/driver/host_mounts.cpp
  common/driver/tenancy.cpp common/tls/base64.cpp
  common/joining/token.cpp common/os/account.cpp common/os/log.cpp
  common/os/systemd.cpp common/steward/protocol.cpp common/tls/openssl.cpp common/tls/raw_keys.cpp
  common/wire/convert.cpp common/wire/event_loop.cpp common/wire/framing.cpp
  images/building/distribution.cpp images/building/recipe.cpp images/digest.cpp
  images/importing/container_image.cpp images/importing/qcow2.cpp images/importing/tarball.cpp
  images/making/children.cpp images/making/draft.cpp images/making/progress.cpp
  images/making/scratch.cpp
  scheduler-hooks/policy.cpp
  server-integration/batch/attribute_tables.cpp
  server-integration/batch/attributes.cpp server-integration/batch/job.cpp
  server-integration/batch/licence_probe.cpp
  server-integration/batch/settings.cpp server-integration/site/facts.cpp
  server-integration/federation/config.cpp
  server-integration/site/launcher.cpp server-integration/site/log_line.cpp
  server-integration/site/stint.cpp server-integration/site/verdict.cpp
  vm-slots/files/handle.cpp vm-slots/files/session.cpp vm-slots/files/users.cpp
  web/cim/xml_request.cpp web/http/encoding.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
sublet_library(sublet_parsers
  SOURCES area.cpp seeds.cpp ${loose} ${parsers}
  USES sublet_cloud sublet_federation_messages sublet_host_config sublet_image_format
       sublet_login_messages sublet_metal sublet_site_messages sublet_store_messages
       OpenSSL::SSL pugixml::pugixml spdlog::spdlog)
target_compile_definitions(sublet_parsers PRIVATE ${seeds})

# Neither generated code nor Asio is ours to explore, and both are slow to compile.
set(unexplored -O0 -fno-sanitize=fuzzer-no-link,undefined)
foreach(kind cloud federation login metal netboot site store wire worker)
  target_compile_options(sublet_${kind}_messages PRIVATE ${unexplored})
endforeach()
set_source_files_properties(${PROJECT_SOURCE_DIR}/common/wire/event_loop.cpp PROPERTIES
  COMPILE_OPTIONS "${unexplored}"
  COMPILE_DEFINITIONS "BOOST_ASIO_HAS_CO_AWAIT=1;BOOST_ASIO_HAS_STD_COROUTINE=1")

add_custom_target(fuzzers)
foreach(area ${areas})
  sublet_program(fuzz-${area} SOURCES entry.cpp ${area}.cpp USES sublet_parsers)
  target_compile_definitions(fuzz-${area} PRIVATE SUBLET_AREA=${area}_area)
  target_link_options(fuzz-${area} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${area})
endforeach()
