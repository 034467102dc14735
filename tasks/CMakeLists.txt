# What libtorque needs too.
sublet_library(sublet_task_orders SOURCES job.cpp task_process.cpp USES sublet_task_messages sublet_os)

sublet_program(sublet-tasks STATIC
  SOURCES link.cpp main.cpp pbsdsh.cpp remote_shell.cpp server.cpp session.cpp spawn.cpp task.cpp
          task_server.cpp terminal.cpp
  USES sublet_task_orders sublet_tls_static)
# One file under three names, since most of it is OpenSSL and it is copied into every slot.
sublet_aliases(sublet-tasks pbsdsh sublet-rsh)
