# Installs `copyright`, with the notices of the libraries that are built into the programs, and the
# licences that those refer to. They are taken from the Debian packages that Dependencies.cmake
# names. GPUD_MISSING_NOTICES lists those that are not on this machine.

set(header_only xxhash)
set(text [[
The gpud GPU profiler itself states no licence.

Its programs contain the libraries below, each under its own terms. The licences that these
notices name under /usr/share/common-licenses are in the folder `licences`, or on Debian there.
It is also compiled with NVIDIA's headers of CUDA, CUPTI, NVML and NVTX, and links no library of
NVIDIA's.
]])

file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/Dependencies.cmake rows REGEX "^ *gpud_dependency\\(")
set(packages "")
foreach(row IN LISTS rows)
  string(REGEX MATCH "\\(([^ ]+) [^ ]+ ([^ )]+)" _ "${row}")
  if(${CMAKE_MATCH_1}_ARCHIVE OR CMAKE_MATCH_1 IN_LIST header_only)
    list(APPEND packages ${CMAKE_MATCH_2})
  endif()
endforeach()
list(REMOVE_DUPLICATES packages)

set(GPUD_MISSING_NOTICES "")
foreach(package IN LISTS packages)
  execute_process(COMMAND dpkg-query --show "--showformat= \${Version}" ${package}
    OUTPUT_VARIABLE version ERROR_QUIET)
  find_file(${package}_NOTICE share/doc/${package}/copyright)
  if(${package}_NOTICE)
    file(READ ${${package}_NOTICE} notice)
  else()
    set(notice "Its notice was not found where gpud was built.\n")
    list(APPEND GPUD_MISSING_NOTICES ${package})
  endif()
  string(APPEND text "\n======== ${package}${version} ========\n\n${notice}")
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/copyright "${text}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/copyright DESTINATION ${documents})

string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" licences "${text}")
list(REMOVE_DUPLICATES licences)
foreach(licence IN LISTS licences)
  get_filename_component(name ${licence} NAME)
  get_filename_component(file ${licence} REALPATH)
  install(FILES ${file} DESTINATION ${documents}/licences RENAME ${name} OPTIONAL)
endforeach()
