sublet_library(sublet_base64 SOURCES base64.cpp USES sublet_wire OpenSSL::Crypto)

add_library(sublet_tls_objects OBJECT
  base64.cpp certificate.cpp connector.cpp context.cpp handshake.cpp openssl.cpp raw_keys.cpp)
target_link_libraries(sublet_tls_objects PRIVATE sublet_wire OpenSSL::SSL)

sublet_library(sublet_tls SOURCES $<TARGET_OBJECTS:sublet_tls_objects> USES sublet_wire OpenSSL::SSL)

# The same for static programs.
find_library(SSL_ARCHIVE libssl.a REQUIRED)
find_library(CRYPTO_ARCHIVE libcrypto.a REQUIRED)
sublet_library(sublet_tls_static SOURCES $<TARGET_OBJECTS:sublet_tls_objects>
  USES sublet_wire ${SSL_ARCHIVE} ${CRYPTO_ARCHIVE})
set_target_properties(sublet_tls sublet_tls_static PROPERTIES LINKER_LANGUAGE CXX)
