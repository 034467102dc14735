sublet_program(sublet-agent STATIC
  SOURCES agent.cpp cgroup_enclosure.cpp command_relay.cpp household.cpp job.cpp job_files.cpp
          job_process.cpp main.cpp node.cpp output_sender.cpp parallel.cpp process_tree.cpp site.cpp
          staging.cpp tenant.cpp
  USES sublet_delivery_protocol sublet_driver sublet_task_messages)
