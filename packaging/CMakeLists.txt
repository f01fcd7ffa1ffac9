# What is installed beside the programs, and the two packages. docs/installing.md describes them.
set(documents share/doc/gpud-profiler)

add_subdirectory(manual)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${documents})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${documents})
# Where the tutorial's link leads.
install(FILES ${PROJECT_SOURCE_DIR}/tests/workloads/slow_loop.py
        DESTINATION ${documents}/tests/workloads)
include(Notices.cmake)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_NAME gpud-profiler)
set(CPACK_PACKAGE_FILE_NAME gpud-profiler-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU profiler for CUDA programs in production")
set(CPACK_PACKAGE_DESCRIPTION [[
A daemon on each node traces CUDA programs, running ones too, ties every
kernel to the range of code that launched it, and stores the result in SQLite.

This package has the daemon gpud, its command gpuctl, and the library libgpud
with its headers. NVIDIA's driver and CUPTI are loaded where they are found.]])
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/Options.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/Stage.cmake)

# CPack's scripts see only the variables that are named so.
foreach(name STATIC_DEPS SANITIZE OLDEST_GLIBC CHECK_GLIBC MISSING_NOTICES)
  set(CPACK_GPUD_${name} "${GPUD_${name}}")
endforeach()
include(CPack)
