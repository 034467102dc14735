add_subdirectory(gate)
add_subdirectory(logins)

sublet_messages(sublet_store_messages PROTOS records.proto USES sublet_wire_messages)

# The decisions, and the views of their state. No I/O.
sublet_library(sublet_batch
  SOURCES batch/access.cpp batch/attribute_tables.cpp batch/attributes.cpp batch/batch.cpp
          batch/batch_abroad.cpp batch/batch_alterations.cpp batch/batch_arrays.cpp
          batch/batch_clusters.cpp batch/batch_dependencies.cpp batch/batch_hosts.cpp
          batch/batch_images.cpp batch/batch_licences.cpp batch/batch_limits.cpp
          batch/batch_loads.cpp batch/batch_members.cpp batch/batch_policy.cpp batch/batch_power.cpp
          batch/batch_requests.cpp batch/batch_routes.cpp batch/batch_runs.cpp
          batch/batch_visitors.cpp batch/contents.cpp batch/host_state.cpp batch/job.cpp
          batch/job_paths.cpp batch/licence_probe.cpp batch/maintenance.cpp batch/manage.cpp
          batch/manage_hosts.cpp batch/manage_nodes.cpp batch/queue_rules.cpp batch/reboots.cpp
          batch/settings.cpp batch/start_order.cpp batch/submission.cpp batch/submission_checks.cpp
          views/cluster_views.cpp views/comments.cpp views/job_attributes.cpp views/job_views.cpp
          views/states.cpp views/why.cpp
  USES sublet_forecast sublet_image_registry sublet_store_messages sublet_wire)

add_subdirectory(store)

sublet_library(sublet_relay_tree SOURCES relays/tree.cpp USES sublet_model sublet_store_messages)

sublet_program(sublet-server
  SOURCES forecaster.cpp links/clients.cpp links/host_links.cpp links/relayed_links.cpp
          links/request_lanes.cpp main.cpp outbox.cpp pacer.cpp relays/desk.cpp requests.cpp
          server.cpp server_job_calls.cpp server_requests.cpp takeover.cpp terminals.cpp
  USES sublet_batch sublet_delivery sublet_gate sublet_relay_tree sublet_store CLI11::CLI11)

# In a heap of gigabytes, glibc's allocator takes a third of the server's time. The sanitizers bring
# their own.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS SUBLET_SANITIZED)
else()
  target_link_libraries(sublet-server PRIVATE ${MIMALLOC_LIBRARY})
endif()

add_subdirectory(clusters)
add_subdirectory(images)
add_subdirectory(site)
add_subdirectory(sources)
add_subdirectory(cloud)
add_subdirectory(federation)
add_subdirectory(metal)
add_subdirectory(web)
