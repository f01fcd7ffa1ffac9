# gpud_link_old_glibc(TARGET) links a shared library so that it loads with glibc GPUD_OLDEST_GLIBC,
# whichever glibc builds it.
#
# Glibc 2.32 to 2.34 moved the functions of libpthread and libdl into libc. Each got a new default
# version, and kept its old one for the same code. Asking for that with .symver is not enough: before
# 2.30 the loader also insists on the file that the linker saw it in. So the library is linked
# against empty stand-ins for those two files, which are never installed or loaded.

set(GPUD_OLDEST_GLIBC 2.28)
set(GPUD_CHECK_GLIBC ${CMAKE_CURRENT_LIST_DIR}/CheckGlibc.cmake)

# Sets VARIABLE to the lines "ADDRESS TYPE NAME@VERSION" of the libc that the compiler links with.
function(gpud_libc_symbols variable)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6
    OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_program(GPUD_NM nm REQUIRED)
  execute_process(COMMAND ${GPUD_NM} --dynamic --defined-only ${libc} OUTPUT_VARIABLE symbols)
  set(${variable} "${symbols}" PARENT_SCOPE)
endfunction()

# Links TARGET with a stand-in for SONAME, which has the moved functions whose names match PATTERN.
function(gpud_link_stand_in target soname pattern symbols)
  set(code "")
  set(versions "")
  string(REGEX MATCHALL "[0-9a-f]+ [TW] ${pattern}@@GLIBC_[0-9.]+" defaults "${symbols}")
  foreach(default IN LISTS defaults)
    string(REGEX MATCH "^(.+) . (.+)@@GLIBC_(.+)$" _ "${default}")
    set(name ${CMAKE_MATCH_2})
    set(default_version ${CMAKE_MATCH_3})
    # At the same address: an old version with other code may behave differently.
    if(default_version VERSION_GREATER GPUD_OLDEST_GLIBC AND
        symbols MATCHES "${CMAKE_MATCH_1} . ${name}@GLIBC_([0-9.]+)")
      list(APPEND versions ${CMAKE_MATCH_1})
      string(APPEND names_of_${CMAKE_MATCH_1} " ${name};")
      string(APPEND code "void ${name}(void) {}\n")
    endif()
  endforeach()
  if(NOT versions)
    return()
  endif()

  set(map "")
  list(REMOVE_DUPLICATES versions)
  foreach(version IN LISTS versions)
    string(APPEND map "GLIBC_${version} {${names_of_${version}} };\n")
  endforeach()
  string(MAKE_C_IDENTIFIER old_${soname} stand_in)
  set(base ${CMAKE_CURRENT_BINARY_DIR}/generated/${stand_in})
  file(CONFIGURE OUTPUT ${base}.c CONTENT "${code}")
  file(CONFIGURE OUTPUT ${base}.map CONTENT "${map}")
  add_library(${stand_in} SHARED ${base}.c)
  # Its file is not named after its soname, so that no search path can lead to it.
  set_target_properties(${stand_in} PROPERTIES NO_SONAME ON LINK_DEPENDS ${base}.map
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/generated)
  target_compile_options(${stand_in} PRIVATE -w -fno-builtin -fno-lto)
  target_link_options(${stand_in} PRIVATE
    -nostdlib -Wl,-soname,${soname} -Wl,--version-script=${base}.map)
  # With link-time optimisation, --as-needed would drop it before it has seen any call.
  target_link_options(${target} PRIVATE
    "SHELL:-Wl,--push-state,--no-as-needed \"$<TARGET_FILE:${stand_in}>\" -Wl,--pop-state")
  add_dependencies(${target} ${stand_in})
endfunction()

function(gpud_link_old_glibc target)
  # A sanitizer's runtime ties the library to this machine anyway.
  if(GPUD_SANITIZE)
    return()
  endif()
  gpud_libc_symbols(symbols)
  gpud_link_stand_in(${target} libpthread.so.0 "_*(pthread|sem)_[a-z_]+" "${symbols}")
  gpud_link_stand_in(${target} libdl.so.2 "dl[a-z0-9]+" "${symbols}")
  target_link_libraries(${target} PRIVATE old_glibc)

  # A toolchain that we have not met may add needs of its own, which should not stop a user's build.
  set(severity WARNING)
  if(GPUD_WERROR)
    set(severity FATAL_ERROR)
  endif()
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:${target}> -DOLDEST=${GPUD_OLDEST_GLIBC}
      -DSEVERITY=${severity} -P ${GPUD_CHECK_GLIBC})
endfunction()
