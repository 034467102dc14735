sublet_library(sublet_relay SOURCES multiplexer.cpp relay_port.cpp
  USES sublet_joining sublet_os_dynamic)
