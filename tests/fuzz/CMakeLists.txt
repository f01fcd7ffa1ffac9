# Built by clang with -DGPUD_SANITIZE=fuzzer-no-link,address,undefined: see scripts/fuzz. Other
# builds only compile them, so that they are kept up to date.
foreach(name frame pool config)
  add_library(fuzz_${name}_object OBJECT fuzz_${name}.c)
  target_include_directories(fuzz_${name}_object PRIVATE ../unit)
  target_link_libraries(fuzz_${name}_object PUBLIC daemon_core)
  if(GPUD_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_object -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  endif()
endforeach()
