# find_package(gpud) gives the target gpud::gpud: libgpud.so, gpud.h and gpud_device.cuh.

# Found through the link /lib, the targets would look for the headers in /include.
get_filename_component(_gpud_directory "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_gpud_directory}/gpud-targets.cmake")
unset(_gpud_directory)
