cmake_minimum_required(VERSION 3.18)
project(gpud VERSION 0.1.0 LANGUAGES C)

option(GPUD_STATIC_DEPS "Link the third-party libraries in" OFF)
option(GPUD_TESTS "Build the tests and the stand-ins for NVIDIA's libraries" OFF)
option(GPUD_WERROR "Treat warnings as errors" OFF)
set(GPUD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installed one, so gpuctl finds its siblings in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE GPUD_RELEASE="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
  -Wvla -Wno-unused-parameter -Wno-missing-field-initializers -fstack-protector-strong)
add_link_options(-Wl,-z,relro,-z,now -Wl,--as-needed)
if(GPUD_WERROR)
  add_compile_options(-Werror)
endif()
if(GPUD_SANITIZE)
  add_compile_options(-fsanitize=${GPUD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
    -UNDEBUG)
  add_link_options(-fsanitize=${GPUD_SANITIZE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/NvidiaHeaders.cmake)
include(cmake/Embed.cmake)
include(cmake/OldGlibc.cmake)

enable_testing()
add_subdirectory(proto)
add_subdirectory(client)
add_subdirectory(daemon)
add_subdirectory(cli)
add_subdirectory(systemd)
add_subdirectory(packaging)
add_subdirectory(tests)
