sublet_library(sublet_store
  SOURCES committer.cpp formats.cpp kept_files.cpp postgres.cpp postgres_store.cpp sqlite.cpp
          sqlite_store.cpp
  USES sublet_joining sublet_store_messages sublet_wire SQLite::SQLite3)
target_link_libraries(sublet_store PRIVATE PkgConfig::LIBPQ)

sublet_program(sublet-store SOURCES backup.cpp backup_main.cpp
  USES sublet_os_dynamic sublet_store)
