# The pages come from running the programs, which a sanitizer may not allow in every container.
if(GPUD_SANITIZE)
  return()
endif()
find_program(GPUD_PYTHON python3)
if(NOT GPUD_PYTHON)
  message(FATAL_ERROR "python3 is missing (Debian package python3). ${install_hint}")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.in *.py)
set(pages ${PROJECT_BINARY_DIR}/share/man)
add_custom_command(OUTPUT ${pages}/man1/gpuctl.1 VERBATIM
  COMMAND ${GPUD_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/generate.py
    ${PROJECT_VERSION} $<TARGET_FILE_DIR:gpuctl> ${pages}
  DEPENDS gpuctl gpud ${sources}
    ${PROJECT_SOURCE_DIR}/client/include/gpud.h ${PROJECT_SOURCE_DIR}/systemd/gpud.conf)
add_custom_target(manual ALL DEPENDS ${pages}/man1/gpuctl.1)
install(DIRECTORY ${pages} DESTINATION share)
