set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
gpud_protobuf(messages_source gpud.proto)

foreach(target proto client_proto)
  add_library(${target} STATIC
    ${messages_source} cgroup_names.c cupti_places.c endpoint.c environment.c failure.c frame.c
    kernel_name.c pool.c pool_reader.c proc_file.c proc_match.c profilers.c rule.c siblings.c units.c utf8.c)
  target_include_directories(${target} PUBLIC .)
  target_include_directories(${target} SYSTEM PUBLIC ${generated})
  target_link_libraries(${target} PUBLIC dep::protobuf-c)
endforeach()

# The library's own copy, for as old a glibc as can be. One of the two generates the messages.
add_dependencies(client_proto proto)
target_compile_options(client_proto PUBLIC "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/old_glibc.h")

add_library(old_glibc OBJECT old_glibc.c)
# Link-time optimisation would part the .symver directives from their uses.
target_compile_options(old_glibc PRIVATE -fno-lto -fvisibility=hidden)

install(FILES gpud.proto DESTINATION share/gpud-profiler)
