sublet_library(sublet_scheduler
  SOURCES cluster_view.cpp factors.cpp fair_share.cpp host_index.cpp lanes.cpp lineup.cpp mix.cpp
          pass.cpp pass_images.cpp pass_reservations.cpp placement.cpp planner.cpp policy.cpp
          preferences.cpp quotas.cpp ratios.cpp reasons.cpp requirements.cpp room.cpp scheduler.cpp
          shortlist.cpp siting.cpp tally.cpp
  USES sublet_model)

sublet_library(sublet_forecast SOURCES advice.cpp explanation.cpp forecast.cpp USES sublet_scheduler)

sublet_library(sublet_simulation
  SOURCES simulation/simulation.cpp simulation/world.cpp
  USES sublet_arbiter sublet_scheduler)
