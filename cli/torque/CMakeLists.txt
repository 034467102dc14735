sublet_library(sublet_torque
  SOURCES attribute.cpp calls.cpp command.cpp markup.cpp mom_hierarchy.cpp names.cpp options.cpp
          selection.cpp start_time.cpp text_file.cpp
          qmgr/grammar.cpp qmgr/import.cpp qmgr/listing.cpp qmgr/nodes_file.cpp qmgr/statements.cpp
          qstat/layout.cpp qstat/summaries.cpp
          qsub/directives.cpp qsub/interactive.cpp qsub/paths.cpp qsub/settings.cpp
          qsub/submission.cpp qsub/submitter.cpp qsub/variables.cpp
  USES sublet_explanation_text sublet_wire nlohmann_json::nlohmann_json)

# Static, because loading shared libraries would take longer than the call to the server.
foreach(command qmgr qstat qsub)
  sublet_program(${command} STATIC SOURCES ${command}/main.cpp USES sublet_torque)
endforeach()
sublet_program(sublet-torque STATIC
  SOURCES small/job_changes.cpp small/main.cpp small/pbsnodes.cpp small/qselect.cpp
          small/switches.cpp small/tracejob.cpp
  USES sublet_torque)
sublet_aliases(sublet-torque pbsnodes qalter qdel qdisable qenable qhold qmove qorder qrerun qrls qrun
  qselect qsig qstart qstop qterm tracejob)
