# Puts a finished build into the wheel, and compiles nothing: GPUD_WHEEL_FROM=$PWD/build pip wheel .
cmake_minimum_required(VERSION 3.18)
project(gpud_prebuilt NONE)

set(script "$ENV{GPUD_WHEEL_FROM}/cmake_install.cmake")
if(NOT IS_ABSOLUTE "$ENV{GPUD_WHEEL_FROM}" OR NOT EXISTS "${script}")
  message(FATAL_ERROR "GPUD_WHEEL_FROM must be the full path of a build, such as scripts/setup makes")
endif()
install(SCRIPT "${script}")
