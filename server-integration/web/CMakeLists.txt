sublet_messages(sublet_token_messages PROTOS token_record.proto USES sublet_wire_messages)

# The server's side of sublet-web.
sublet_library(sublet_web_desk
  SOURCES chronicle.cpp survey.cpp takebacks.cpp tokens.cpp web_process.cpp
  USES sublet_gate sublet_site sublet_token_messages sublet_web_messages)
target_sources(sublet-server PRIVATE desk.cpp)
target_link_libraries(sublet-server PRIVATE sublet_web_desk)
