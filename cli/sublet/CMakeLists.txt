sublet_library(sublet_output SOURCES output.cpp USES sublet_os)

# Shared with sublet-join.
sublet_library(sublet_daemon_control SOURCES daemons.cpp services.cpp up.cpp
  USES sublet_output sublet_wire)

sublet_library(sublet_cluster_people SOURCES clusters/people.cpp USES sublet_torque)

sublet_program(sublet STATIC
  SOURCES clusters/access.cpp clusters/calls.cpp clusters/console.cpp clusters/life_cycle.cpp
          clusters/networks.cpp clusters/output.cpp
          backup.cpp reboot.cpp relay.cpp sources.cpp
          command.cpp doctor.cpp down.cpp host.cpp image.cpp image_making.cpp image_output.cpp
          import.cpp joining.cpp main.cpp maintenance.cpp moment.cpp reclaim.cpp simulate.cpp slot.cpp
          status.cpp token.cpp usage.cpp web.cpp why.cpp
  USES sublet_cluster_people sublet_daemon_control sublet_explanation_text sublet_steward_protocol
       sublet_json CLI11::CLI11)
