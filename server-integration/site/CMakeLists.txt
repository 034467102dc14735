sublet_messages(sublet_site_messages PROTOS site.proto USES sublet_wire_messages)

# The accounting log's lines and files, and the sums over them.
sublet_library(sublet_accounting_log
  SOURCES day_files.cpp log_line.cpp stint.cpp usage.cpp
  USES sublet_batch sublet_site_messages)

sublet_library(sublet_site
  SOURCES accounting.cpp event_hooks.cpp facts.cpp launcher.cpp log_writer.cpp mail.cpp notebook.cpp
          submit_hook.cpp turns.cpp verdict.cpp
  USES sublet_accounting_log sublet_os_dynamic nlohmann_json::nlohmann_json)
target_link_libraries(sublet-server PRIVATE sublet_site)

sublet_program(sublet-hook STATIC SOURCES hook_main.cpp USES sublet_os sublet_site_messages)
