pkg_check_modules(COMPRESSION REQUIRED IMPORTED_TARGET libzstd zlib)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

# What the daemons link. They parse no image themselves.
sublet_library(sublet_image_archive SOURCES archive.cpp digest.cpp USES sublet_os OpenSSL::Crypto)

sublet_library(sublet_image_format
  SOURCES format/archive_input.cpp format/extractor.cpp format/image_reader.cpp format/source.cpp
          format/system.cpp format/tar_reader.cpp format/tree.cpp system_calls.cpp
  USES sublet_os PkgConfig::COMPRESSION PkgConfig::LIBARCHIVE PkgConfig::SECCOMP)

sublet_program(sublet-unpack SOURCES unpack_main.cpp USES sublet_image_format)
add_dependencies(sublet_image_archive sublet-unpack)

pkg_check_modules(DISKS REQUIRED IMPORTED_TARGET blkid com_err ext2fs)
sublet_library(sublet_image_making
  SOURCES building/apt.cpp building/build.cpp building/distribution.cpp building/dnf.cpp
          building/jail.cpp building/recipe.cpp building/user_namespace.cpp building/workshop.cpp
          importing/container_image.cpp importing/disk.cpp importing/ext.cpp importing/import.cpp
          importing/qcow2.cpp importing/tarball.cpp
          making/children.cpp making/directory_reader.cpp making/draft.cpp making/image_writer.cpp
          making/progress.cpp making/scratch.cpp
  USES sublet_config sublet_image_archive sublet_image_format sublet_os_dynamic
       nlohmann_json::nlohmann_json PkgConfig::DISKS)

add_subdirectory(netboot)
