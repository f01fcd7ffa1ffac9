set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
gpud_dependency(cmocka cmocka.h libcmocka-dev NAMES cmocka SHARED)

foreach(name pool frame text ingest totals store history throttling sass)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE daemon_core dep::cmocka)
endforeach()

foreach(name collection quiet cubin frame_rule)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE client_objects dep::cmocka)
endforeach()
target_compile_definitions(test_cubin PRIVATE CUBINS="${PROJECT_SOURCE_DIR}/tests/data/cubins")
target_link_libraries(test_frame_rule PRIVATE dep::dw dep::elf dep::zstd dep::z)

add_executable(test_attach test_attach.c)
target_link_libraries(test_attach PRIVATE attach_core dep::cmocka)

foreach(name pool frame text ingest totals store history throttling collection quiet attach
    cubin sass frame_rule)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
# The longest starts first.
set_tests_properties(history PROPERTIES COST 10)
