sublet_library(sublet_http_client SOURCES client.cpp USES sublet_base64 sublet_os)
target_link_libraries(sublet_http_client PRIVATE PkgConfig::HTTPLIB OpenSSL::SSL)
