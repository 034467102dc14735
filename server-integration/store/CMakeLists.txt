sublet_library(sublet_store
  SOURCES checkpointer.cpp committer.cpp formats.cpp kept_files.cpp postgres.cpp postgres_store.cpp
          sqlite.cpp sqlite_store.cpp
  USES sublet_joining sublet_os_dynamic sublet_store_messages sublet_wire SQLite::SQLite3)
target_include_directories(sublet_store SYSTEM PRIVATE ${LIBPQ_INCLUDE_DIRS})

sublet_program(sublet-store SOURCES backup.cpp backup_main.cpp
  USES sublet_os_dynamic sublet_store)
