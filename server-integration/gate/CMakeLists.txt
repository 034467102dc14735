sublet_messages(sublet_roster_messages PROTOS roster.proto)

sublet_library(sublet_gate SOURCES description.cpp gate.cpp refusal_log.cpp roster.cpp
  USES sublet_joining sublet_logins sublet_roster_messages sublet_os_dynamic)
