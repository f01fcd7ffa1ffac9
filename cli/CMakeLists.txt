add_executable(gpuctl
  main.c arguments.c daemon_link.c findings.c listing.c message.c output_file.c private_daemon.c
  process_table.c selection.c summary.c trace.c
  commands/doctor.c commands/ps.c commands/rm.c commands/run.c commands/sessions.c commands/sql.c
  commands/start.c commands/status.c commands/stop.c)
gpud_embed(gpuctl
  reports/overview.sql reports/gpu_busy.sql reports/gpu_busy_scan.sql reports/top_kernels.sql
  reports/top_ranges.sql reports/losses.sql reports/diagnostics.sql)
target_include_directories(gpuctl PRIVATE .)
target_link_libraries(gpuctl PRIVATE store)
install(TARGETS gpuctl RUNTIME DESTINATION bin)
