sublet_library(sublet_model
  SOURCES admission.cpp dependency.cpp duration.cpp error.cpp fmt_archive.cpp host_range.cpp image.cpp
          hex.cpp index_set.cpp job.cpp node_requests.cpp select.cpp signal.cpp stage.cpp
          network_request.cpp node_spec.cpp resources.cpp size.cpp slot.cpp subnet.cpp text.cpp
          version.cpp)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS SUBLET_VERSION="${PROJECT_VERSION}")
