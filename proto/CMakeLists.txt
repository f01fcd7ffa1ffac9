set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/gpud.pb-c.c ${generated}/gpud.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} gpud.proto
  DEPENDS gpud.proto)
set_source_files_properties(${generated}/gpud.pb-c.c PROPERTIES COMPILE_OPTIONS -w)

add_library(proto STATIC
  ${generated}/gpud.pb-c.c cupti_places.c endpoint.c failure.c frame.c pool.c pool_reader.c
  profilers.c siblings.c units.c utf8.c)
target_include_directories(proto PUBLIC .)
target_include_directories(proto SYSTEM PUBLIC ${generated})
target_link_libraries(proto PUBLIC dep::protobuf-c)

install(FILES gpud.proto DESTINATION share/gpud-profiler)
