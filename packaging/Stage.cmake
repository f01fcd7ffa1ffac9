# CPack runs this on the installed tree, before it packs that.

set(root ${CPACK_TEMPORARY_DIRECTORY})
set(prefix ${root}${CPACK_PACKAGING_INSTALL_PREFIX})

set(LIBRARY ${prefix}/lib/libgpud.so)
set(OLDEST ${CPACK_GPUD_OLDEST_GLIBC})
set(SEVERITY FATAL_ERROR)
include(${CPACK_GPUD_CHECK_GLIBC})

if(CPACK_GENERATOR STREQUAL DEB)
  file(COPY ${prefix}/share/gpud-profiler/gpud.conf DESTINATION ${root}/etc/gpud-profiler)
  file(RENAME ${prefix}/share/zsh/site-functions ${prefix}/share/zsh/vendor-completions)
  file(REMOVE_RECURSE ${prefix}/share/doc/gpud-profiler/licences)
  file(GLOB_RECURSE pages ${prefix}/share/man/*)
  execute_process(COMMAND gzip -9 --no-name ${pages} COMMAND_ERROR_IS_FATAL ANY)
endif()

# Whatever the umask of whoever builds it.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
