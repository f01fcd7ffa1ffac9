# The services name the programs' paths, which are known only at install time (--prefix). A package
# is installed somewhere else first, and gives its final place in GPUD_UNIT_PREFIX.
function(gpud_install_units scope source)
  foreach(service ${ARGN})
    string(REPLACE "@" "" socket ${service})
    install(FILES ${source}/${socket}.socket DESTINATION lib/systemd/${scope})
    install(CODE "
      get_filename_component(CMAKE_INSTALL_PREFIX \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
      set(unit \"\${CMAKE_INSTALL_PREFIX}/lib/systemd/${scope}/${service}.service\")
      set(PREFIX \"\${CMAKE_INSTALL_PREFIX}\")
      if(DEFINED ENV{GPUD_UNIT_PREFIX})
        set(PREFIX \"\$ENV{GPUD_UNIT_PREFIX}\")
      endif()
      message(STATUS \"Installing: \$ENV{DESTDIR}\${unit}\")
      configure_file(\"${source}/${service}.service.in\" \"\$ENV{DESTDIR}\${unit}\" @ONLY)
      list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${unit}\")")
  endforeach()
endfunction()

gpud_install_units(system ${CMAKE_CURRENT_SOURCE_DIR} gpud-profiler gpud-profiler-attach@)
gpud_install_units(user ${CMAKE_CURRENT_SOURCE_DIR}/user gpud-profiler)
install(FILES gpud-profiler-metrics.socket DESTINATION lib/systemd/system)
install(FILES gpud.conf fleet.conf DESTINATION share/gpud-profiler)
