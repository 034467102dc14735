# TORQUE's C interface, as a layer over the commands' client and over pbsdsh's tasks.
add_library(torque SHARED batch_calls.cpp connection.cpp statuses.cpp task_calls.cpp)
target_include_directories(torque PUBLIC include)
# The shared protobuf comes first, since Debian's archive cannot go into a library.
find_library(PROTOBUF_SHARED libprotobuf-lite.so REQUIRED)
target_link_libraries(torque PRIVATE ${PROTOBUF_SHARED} sublet_task_orders sublet_torque)
target_link_options(torque PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  -Wl,--no-undefined)
set_target_properties(torque PROPERTIES SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set_target_properties(sublet_explanation_text sublet_login_messages sublet_model sublet_os
  sublet_task_messages sublet_task_orders sublet_torque sublet_wire sublet_wire_messages
  PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_dependencies(programs torque)

# So the build directory is a prefix, as MPI's configure wants one.
foreach(header pbs_error.h pbs_ifl.h tm.h)
  configure_file(include/${header} ${PROJECT_BINARY_DIR}/include/${header} COPYONLY)
endforeach()
configure_file(pbs-config ${PROJECT_BINARY_DIR}/bin/pbs-config COPYONLY)
