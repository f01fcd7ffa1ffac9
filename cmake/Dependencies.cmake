# Third-party libraries, each as a target dep::NAME.

find_package(Threads REQUIRED)
set(install_hint "Run scripts/setup to install what is missing.")

# gpud_dependency(NAME HEADER PACKAGE [STATIC|SHARED] [NAMES library...])
# Without NAMES the dependency is a header alone. STATIC and SHARED overrule GPUD_STATIC_DEPS.
function(gpud_dependency name header package)
  cmake_parse_arguments(ARG "STATIC;SHARED" "" NAMES ${ARGN})
  find_path(${name}_INCLUDE ${header})
  if(NOT ${name}_INCLUDE)
    message(FATAL_ERROR "${header} is missing (Debian package ${package}). ${install_hint}")
  endif()
  add_library(dep::${name} INTERFACE IMPORTED)
  target_include_directories(dep::${name} SYSTEM INTERFACE ${${name}_INCLUDE})
  if(NOT ARG_NAMES)
    return()
  endif()

  set(variable ${name}_SHARED)
  if(ARG_STATIC OR (GPUD_STATIC_DEPS AND NOT ARG_SHARED))
    set(variable ${name}_ARCHIVE)
    set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  endif()
  find_library(${variable} NAMES ${ARG_NAMES})
  if(NOT ${variable})
    message(FATAL_ERROR "lib${name} is missing (Debian package ${package}). ${install_hint}")
  endif()
  target_link_libraries(dep::${name} INTERFACE ${${variable}} Threads::Threads ${CMAKE_DL_LIBS} m)
endfunction()

# The client may need nothing but glibc, so protobuf-c and xxHash are always built into it.
gpud_dependency(protobuf-c protobuf-c/protobuf-c.h libprotobuf-c-dev STATIC NAMES protobuf-c)
gpud_dependency(xxhash xxhash.h libxxhash-dev)
target_compile_definitions(dep::xxhash INTERFACE XXH_INLINE_ALL)
gpud_dependency(uv uv.h libuv1-dev NAMES uv uv_a)
gpud_dependency(sqlite3 sqlite3.h libsqlite3-dev NAMES sqlite3)
gpud_dependency(z zlib.h zlib1g-dev NAMES z)
gpud_dependency(http_parser http_parser.h libhttp-parser-dev NAMES http_parser)
gpud_dependency(jansson jansson.h libjansson-dev NAMES jansson)
gpud_dependency(inih ini.h libinih-dev NAMES inih)
gpud_dependency(csv csv.h libcsv-dev NAMES csv)
gpud_dependency(iberty libiberty/demangle.h libiberty-dev STATIC NAMES iberty)
gpud_dependency(seccomp seccomp.h libseccomp-dev NAMES seccomp)
gpud_dependency(acl sys/acl.h libacl1-dev NAMES acl)
gpud_dependency(unwind-x86_64 libunwind-x86_64.h libunwind-dev NAMES unwind-x86_64)
gpud_dependency(unwind libunwind-x86_64.h libunwind-dev NAMES unwind)
gpud_dependency(lzma lzma.h liblzma-dev NAMES lzma) # for libunwind's archive
gpud_dependency(dw elfutils/libdw.h libdw-dev NAMES dw)
gpud_dependency(elf libelf.h libelf-dev NAMES elf)
gpud_dependency(zstd zstd.h libzstd-dev NAMES zstd) # for libelf's archive, from 0.189
# Loaded when systemd is there: it has no archive to link in.
gpud_dependency(systemd systemd/sd-daemon.h libsystemd-dev)
# Loaded when ClickHouse is used: it brings thirty libraries, which no other command should need.
gpud_dependency(curl curl/curl.h libcurl4-openssl-dev)

find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  message(FATAL_ERROR "protoc-c is missing (Debian package protobuf-c-compiler). ${install_hint}")
endif()

# gpud_protobuf(VARIABLE FILE) generates C from FILE, under generated/, and names it in VARIABLE.
function(gpud_protobuf variable file)
  get_filename_component(name ${file} NAME_WE)
  get_filename_component(path ${file} ABSOLUTE)
  get_filename_component(directory ${path} DIRECTORY)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${directory}
      --proto_path=${PROJECT_SOURCE_DIR}/proto ${name}.proto
    DEPENDS ${file})
  set_source_files_properties(${generated}/${name}.pb-c.c PROPERTIES COMPILE_OPTIONS -w)
  set(${variable} ${generated}/${name}.pb-c.c PARENT_SCOPE)
endfunction()
