# Complains with SEVERITY, such as FATAL_ERROR, unless LIBRARY needs only glibc OLDEST:
#   cmake -DLIBRARY=FILE -DOLDEST=2.28 -DSEVERITY=FATAL_ERROR -P CheckGlibc.cmake

execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
  readelf --wide --dynamic --dyn-syms --version-info ${LIBRARY}
  OUTPUT_VARIABLE listing RESULT_VARIABLE failed)
if(failed OR NOT listing MATCHES "Name: GLIBC_")
  message(${SEVERITY} "readelf does not say what ${LIBRARY} needs of glibc")
endif()

set(excess "")
string(REGEX MATCHALL "Shared library: .[-+._A-Za-z0-9]+" libraries "${listing}")
foreach(library IN LISTS libraries)
  string(REPLACE "Shared library: [" "" library "${library}")
  if(NOT library MATCHES "^(lib(c|m|dl|pthread)|ld-linux[-_a-z0-9]*)\\.so")
    string(APPEND excess "  ${library}\n")
  endif()
endforeach()

# Some versions have no number and no symbol, such as GLIBC_ABI_DT_RELR.
string(REGEX MATCHALL "Name: GLIBC_[^ ]+" versions "${listing}")
list(TRANSFORM versions REPLACE "Name: GLIBC_" "")
list(REMOVE_DUPLICATES versions)
foreach(version IN LISTS versions)
  if(NOT version MATCHES "^[0-9]" OR version VERSION_GREATER OLDEST)
    string(REGEX MATCHALL "[A-Za-z0-9_]+@GLIBC_${version} " symbols "${listing}")
    list(TRANSFORM symbols REPLACE "@.*" "")
    list(JOIN symbols " " symbols)
    string(APPEND excess "  GLIBC_${version}: ${symbols}\n")
  endif()
endforeach()

if(excess)
  message(${SEVERITY} "${LIBRARY} must load with glibc ${OLDEST} alone, but needs:\n${excess}"
    "Use an older function, or supply this one in proto/old_glibc.c.")
endif()
