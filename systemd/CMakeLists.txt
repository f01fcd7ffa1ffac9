# The services name the daemon's path, which is known only at install time (--prefix).
foreach(scope system user)
  set(source ${CMAKE_CURRENT_SOURCE_DIR})
  if(scope STREQUAL user)
    set(source ${source}/user)
  endif()
  install(FILES ${source}/gpud-profiler.socket DESTINATION lib/systemd/${scope})
  install(CODE "
    get_filename_component(CMAKE_INSTALL_PREFIX \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    set(unit \"\${CMAKE_INSTALL_PREFIX}/lib/systemd/${scope}/gpud-profiler.service\")
    message(STATUS \"Installing: \$ENV{DESTDIR}\${unit}\")
    configure_file(\"${source}/gpud-profiler.service.in\" \"\$ENV{DESTDIR}\${unit}\" @ONLY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${unit}\")")
endforeach()

install(FILES gpud.conf DESTINATION share/gpud-profiler)
