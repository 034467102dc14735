# The page and the API's description go into the program, so that it needs no files.
file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} page/*)
list(APPEND assets openapi.yaml)
set(embedded ${PROJECT_BINARY_DIR}/generated/web/assets.cc)
add_custom_command(OUTPUT ${embedded} DEPENDS ${assets} embed.cmake
  COMMAND ${CMAKE_COMMAND} "-DFILES=${assets}" -DOUTPUT=${embedded} -P embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} VERBATIM)

sublet_library(sublet_web_encoding SOURCES http/encoding.cpp cim/xml_request.cpp
  USES sublet_base64 sublet_model pugixml::pugixml)

sublet_program(sublet-web
  SOURCES api/cluster.cpp api/events.cpp api/hosts.cpp api/jobs.cpp api/metrics.cpp
          api/submission.cpp
          cim/json_routes.cpp cim/model.cpp cim/schema.cpp cim/xml_routes.cpp
          http/server.cpp call.cpp line.cpp main.cpp router.cpp surveyor.cpp ${embedded}
  USES sublet_json sublet_torque sublet_web_encoding sublet_web_messages Boost::headers
       OpenSSL::SSL)
set_source_files_properties(http/server.cpp PROPERTIES
  COMPILE_DEFINITIONS "BOOST_ASIO_HAS_CO_AWAIT=1;BOOST_ASIO_HAS_STD_COROUTINE=1")
