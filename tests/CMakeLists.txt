set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)

add_executable(sample workloads/sample.c)
target_link_libraries(sample PRIVATE libgpud dep::nvidia ${CMAKE_DL_LIBS})

if(NOT GPUD_TESTS)
  return()
endif()

add_subdirectory(bench)
add_subdirectory(doubles)
add_subdirectory(fuzz)
add_subdirectory(unit)

foreach(puppet puppet puppet_linked)
  add_executable(${puppet} workloads/puppet.c)
  target_link_libraries(${puppet} PRIVATE double_cuda)
endforeach()
target_compile_definitions(puppet_linked PRIVATE LINKED)
target_link_libraries(puppet_linked PRIVATE libgpud)

add_executable(driver_only workloads/driver_only.c)
target_link_libraries(driver_only PRIVATE dep::nvidia ${CMAKE_DL_LIBS})

add_executable(nvtx_features workloads/nvtx_features.c)
target_link_libraries(nvtx_features PRIVATE dep::nvidia ${CMAKE_DL_LIBS})

foreach(name first second)
  add_library(${name} SHARED workloads/early_library.c)
  target_compile_definitions(${name} PRIVATE LIBRARY_NAME="${name}")
  target_link_libraries(${name} PRIVATE dep::nvidia Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
add_executable(puppet_early workloads/puppet.c)
target_link_libraries(puppet_early PRIVATE double_cuda -Wl,--no-as-needed first second)

add_executable(victim workloads/victim.c)
target_include_directories(victim PRIVATE ../proto)
target_link_libraries(victim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_library(plugin SHARED workloads/plugin.c)

add_library(skew SHARED workloads/skew.c)
target_link_libraries(skew PRIVATE ${CMAKE_DL_LIBS})

add_executable(confine workloads/confine.c)
target_link_libraries(confine PRIVATE dep::seccomp)

# One with its symbols stripped, and one at a fixed address.
add_library(annotated SHARED workloads/annotated_library.c)
target_link_libraries(annotated PRIVATE dep::nvidia ${CMAKE_DL_LIBS})
target_link_options(annotated PRIVATE -s)
add_executable(puppet_fixed workloads/puppet.c)
target_link_libraries(puppet_fixed PRIVATE double_cuda)
target_link_options(puppet_fixed PRIVATE -no-pie -s -Wl,--hash-style=sysv)
set_target_properties(puppet_fixed PROPERTIES POSITION_INDEPENDENT_CODE OFF)

add_library(rival SHARED workloads/rival.c)
target_link_libraries(rival PRIVATE double_cupti13)

# As production code is built: optimised, and with no frame pointers.
set(like_production -O2 -g -fomit-frame-pointer -fno-sanitize=all)
add_executable(call_shapes workloads/call_shapes.c)
target_compile_options(call_shapes PRIVATE ${like_production})
target_link_libraries(call_shapes PRIVATE double_cuda ${CMAKE_DL_LIBS})
foreach(name one two)
  add_library(caller_${name} SHARED workloads/caller_library.c)
  target_compile_definitions(caller_${name} PRIVATE CALLER=caller_${name})
  target_compile_options(caller_${name} PRIVATE ${like_production})
endforeach()
