# Everything that a user runs; `scripts/build` builds this and no tests.
add_custom_target(programs)
# The generated code, which the linter needs.
add_custom_target(messages)

# sublet_library(NAME SOURCES file... [USES library...])
function(sublet_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()

# sublet_program(NAME [STATIC] SOURCES file... USES library...) builds bin/NAME.
function(sublet_program name)
  cmake_parse_arguments(ARG "STATIC" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(ARG_STATIC)
    target_link_options(${name} PRIVATE -static)
  endif()
  add_dependencies(programs ${name})
endfunction()

# sublet_aliases(PROGRAM name...) links each name to a program that looks at what it is called.
function(sublet_aliases program)
  foreach(name ${ARGN})
    add_custom_command(TARGET ${program} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink ${program} ${PROJECT_BINARY_DIR}/bin/${name})
  endforeach()
endfunction()

# sublet_messages(NAME PROTOS file... [USES messages...]): "a/b.proto" is included as "a/b.pb.h".
function(sublet_messages name)
  cmake_parse_arguments(ARG "" "" "PROTOS;USES" ${ARGN})
  set(root ${PROJECT_BINARY_DIR}/generated)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARG_PROTOS PREPEND ${folder}/ OUTPUT_VARIABLE protos)
  list(TRANSFORM protos REPLACE "(.*)\\.proto" "${root}/\\1.pb.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM protos REPLACE "(.*)\\.proto" "${root}/\\1.pb.h" OUTPUT_VARIABLE headers)
  file(MAKE_DIRECTORY ${root})
  add_custom_command(OUTPUT ${sources} ${headers} DEPENDS ${ARG_PROTOS}
    COMMAND protobuf::protoc --cpp_out=${root} ${protos} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_library(${name} STATIC ${sources} ${headers})
  target_compile_options(${name} PRIVATE -w)
  target_include_directories(${name} SYSTEM PUBLIC ${root})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf-lite ${ARG_USES})
  add_dependencies(messages ${name})
endfunction()
