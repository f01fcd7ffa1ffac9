add_library(attach_core STATIC
  borrow.c bpf.c examine.c filters.c handover.c module.c permission.c planting.c runtime.c
  safe_point.c stub.c surroundings.c target.c threads.c tracee.c unwind.c waits.c x86_64.c)
target_link_libraries(attach_core PUBLIC daemon_base dep::xxhash
  dep::unwind-x86_64 dep::unwind dep::lzma)
if(GPUD_STATIC_DEPS)
  # Debian's archives of libunwind are not position-independent.
  target_link_options(attach_core INTERFACE -no-pie)
endif()

# The stub is copied into other processes, so it must be small and refer to nothing outside itself.
set(stub_options -Os -fPIC -fno-stack-protector -fno-sanitize=all -fno-builtin -fno-jump-tables
  -fno-lto -fno-profile-arcs -fcf-protection=none -mgeneral-regs-only)
set_source_files_properties(stub.c PROPERTIES COMPILE_OPTIONS "${stub_options}")
set_source_files_properties(x86_64.c PROPERTIES COMPILE_OPTIONS -fno-lto)

add_executable(gpud-attach main.c)
set_target_properties(gpud-attach PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(gpud-attach PRIVATE attach_core)
install(TARGETS gpud-attach RUNTIME DESTINATION lib)
