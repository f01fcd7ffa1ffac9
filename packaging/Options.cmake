# CPack reads this before it makes each package.

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "Packaging needs CMake 3.19: an older one would leave out Stage.cmake.")
elseif(NOT CPACK_GPUD_STATIC_DEPS OR CPACK_GPUD_SANITIZE)
  message(FATAL_ERROR "Packaging needs a build with -DGPUD_STATIC_DEPS=ON and no sanitizer.")
elseif(CPACK_GPUD_MISSING_NOTICES)
  message(FATAL_ERROR "Packaging needs the copyright files of ${CPACK_GPUD_MISSING_NOTICES}.")
endif()

if(NOT CPACK_GENERATOR STREQUAL DEB)
  set(ENV{GPUD_UNIT_PREFIX} /opt/gpud-profiler)
  return()
endif()
set(ENV{GPUD_UNIT_PREFIX} /usr)

# The project has no address of its own, so the maintainer is whoever builds the package.
execute_process(COMMAND id -un OUTPUT_VARIABLE name OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_host_system_information(RESULT host QUERY HOSTNAME)
set(address ${name}@${host})
if(NOT "$ENV{DEBFULLNAME}" STREQUAL "")
  set(name "$ENV{DEBFULLNAME}")
endif()
if(NOT "$ENV{DEBEMAIL}" STREQUAL "")
  set(address "$ENV{DEBEMAIL}")
endif()
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "${name} <${address}>")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# These are loaded only when they are used: under systemd, and for ClickHouse.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libsystemd0, libcurl4, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openssh-client, sqlite3")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
