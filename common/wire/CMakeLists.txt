sublet_messages(sublet_wire_messages PROTOS agent.proto client.proto cluster.proto host.proto run.proto)
sublet_messages(sublet_task_messages PROTOS tasks.proto USES sublet_wire_messages)
sublet_messages(sublet_web_messages PROTOS web.proto USES sublet_wire_messages)
sublet_messages(sublet_login_messages PROTOS login.proto)

sublet_library(sublet_wire
  SOURCES channel.cpp client.cpp convert.cpp errand.cpp event_loop.cpp framing.cpp listener.cpp
          poller.cpp relay.cpp terminal_line.cpp versions.cpp
  USES sublet_login_messages sublet_wire_messages sublet_os)
target_link_libraries(sublet_wire PRIVATE Boost::headers)
# Boost 1.74 recognises standard coroutines under g++ only, and the linter is Clang.
set_source_files_properties(event_loop.cpp PROPERTIES
  COMPILE_DEFINITIONS "BOOST_ASIO_HAS_CO_AWAIT=1;BOOST_ASIO_HAS_STD_COROUTINE=1")
