sublet_library(sublet_fault_world
  SOURCES host.cpp host_runs.cpp machine.cpp promises.cpp server.cpp world.cpp
  USES sublet_arbiter sublet_batch)
# Thousands of seeds run through it.
target_compile_options(sublet_fault_world PRIVATE -O1)

sublet_test(fault_tests SOURCES seeds_test.cpp USES sublet_fault_world EXCEPT *.Slowly*)
add_test(NAME Faults.TenThousandSeeds COMMAND fault_tests --gtest_filter=*.Slowly*)
set_tests_properties(Faults.TenThousandSeeds PROPERTIES LABELS slow TIMEOUT 3600)

# plant(SOURCE [CODE REPLACEMENT]...) adds to `planted` a copy of a real source with bugs in it,
# which the linker then takes instead of the library's.
function(plant source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${source})
  file(READ ${PROJECT_SOURCE_DIR}/${source} text)
  math(EXPR last "${ARGC} - 2")
  foreach(code RANGE 1 ${last} 2)
    math(EXPR replacement "${code} + 1")
    string(FIND "${text}" "${ARGV${code}}" found)
    if(found EQUAL -1)
      message(FATAL_ERROR "${source} no longer has `${ARGV${code}}`; plant the bug elsewhere")
    endif()
    string(REPLACE "${ARGV${code}}" "${ARGV${replacement}}" text "${text}")
  endforeach()
  get_filename_component(name ${source} NAME_WE)
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/planted_${name}.cc)
  file(WRITE ${copy}.new "#include \"tests/faults/planted.hpp\"\nusing namespace sublet::faults;\n${text}")
  file(COPY_FILE ${copy}.new ${copy} ONLY_IF_DIFFERENT)
  set(planted ${planted} ${copy} PARENT_SCOPE)
endfunction()

plant(server-integration/batch/batch.cpp
  "++counters_.next_job;\n  effects_.changes.counters = counters_;"
  "++counters_.next_job;\n  if (planted() != Bug::number_not_stored || submission.record.queue() == settings_.server.text(\"default_queue\")) effects_.changes.counters = counters_;")
plant(hostd/arbiter/arbiter.cpp
  "if (!other.holds_cpus()) continue;"
  "if (!other.holds_cpus() || (planted() == Bug::cpu_taken_early && other.phase == Phase::stopping)) continue;"
  "if (!std::ranges::all_of(unit, is_stopped)) continue;"
  "if (!std::ranges::all_of(unit, is_stopped) || (planted() == Bug::victim_left_out && unit[0]->memory == Memory::moved_out)) continue;")
sublet_test(planted_bug_tests SOURCES planted_test.cpp ${planted} USES sublet_fault_world)
