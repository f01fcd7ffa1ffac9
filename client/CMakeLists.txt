# An object library first, so that unit tests can reach what the shared library hides.
add_library(client_objects OBJECT
  backpressure.c client.c copies.c daemon_link.c imports.c labels.c loaded.c object.c
  quick_clock.c ranges.c recorder.c request.c session.c text.c
  cupti/buffers.c cupti/calls.c cupti/clock.c cupti/collector.c cupti/driver.c cupti/gate.c
  cupti/library.c cupti/quiet.c cupti/records.c cupti/release.c cupti/rival.c cupti/skew.c
  cupti/stream_names.c cupti/window.c
  inspect/codes.c inspect/contexts.c inspect/counter_plan.c inspect/cubin.c inspect/device_ranges.c
  inspect/gpu.c inspect/hold.c inspect/inspection.c inspect/launched.c inspect/lines.c
  inspect/modules.c inspect/profiler.c inspect/replay.c inspect/sampler.c inspect/sending.c
  inspect/tallies.c
  nvtx/hooks.c nvtx/nccl.c nvtx/payload.c nvtx/registry.c nvtx/revive.c nvtx/schema.c
  stacks/frame_rule.c stacks/interpreter.c stacks/module_list.c stacks/peek.c stacks/python_code.c
  stacks/python_frames.c stacks/stacks.c stacks/unwinder.c)
target_include_directories(client_objects PUBLIC . include)
target_link_libraries(client_objects PUBLIC client_proto dep::nvidia dep::xxhash)
target_compile_options(client_objects PRIVATE -fvisibility=hidden -fno-plt)

# A launch's way through the library crosses many modules, and is built as one function.
include(CheckIPOSupported)
check_ipo_supported(RESULT has_lto)
if(has_lto AND NOT GPUD_SANITIZE)
  target_compile_options(client_objects PRIVATE -flto)
  target_link_options(client_objects INTERFACE -flto=auto -fno-plt)
endif()

add_library(libgpud SHARED exports.c)
set_target_properties(libgpud PROPERTIES
  OUTPUT_NAME gpud EXPORT_NAME gpud SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libgpud.map)
target_include_directories(libgpud INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(libgpud PRIVATE client_objects)
# nodelete: its thread and its callbacks outlive any dlclose.
target_link_options(libgpud PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libgpud.map
  -Wl,--exclude-libs,ALL -Wl,-z,nodelete -Wl,-z,defs)
gpud_link_old_glibc(libgpud)

configure_file(gpud.pc.in gpud.pc @ONLY)
install(TARGETS libgpud EXPORT gpud LIBRARY DESTINATION lib)
install(FILES include/gpud.h include/gpud_device.cuh DESTINATION include)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpud.pc DESTINATION lib/pkgconfig)

include(CMakePackageConfigHelpers)
# The interface only grows, so a newer release serves a program that asks for an older one.
write_basic_package_version_file(gpud-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT gpud NAMESPACE gpud:: FILE gpud-targets.cmake DESTINATION lib/cmake/gpud)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/gpud-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/gpud-config-version.cmake DESTINATION lib/cmake/gpud)
