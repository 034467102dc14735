sublet_library(sublet_dialer SOURCES dialer.cpp relay_dialer.cpp remote_relays.cpp remote_server.cpp
  USES sublet_joining sublet_os_dynamic)
