gpud_protobuf(formats_source export/formats.proto)
gpud_protobuf(fleet_source fleet/fleet.proto)
add_executable(gpuctl ${formats_source} ${fleet_source}
  arguments.c cell_text.c clock_time.c daemon_link.c excerpt.c findings.c listing.c
  main.c message.c option_table.c output_file.c private_daemon.c process_table.c selection.c
  launching.c query_text.c starting.c summary.c trace.c
  commands/diff.c commands/doctor.c commands/export.c commands/ps.c commands/report.c
  commands/rm.c commands/run.c commands/sessions.c commands/snapshot.c commands/sql.c
  commands/start.c commands/status.c commands/stop.c commands/top.c commands/watch.c
  commands/fleet.c commands/fleet_agent.c commands/fleet_init.c commands/fleet_report.c
  commands/fleet_sql.c commands/merge.c commands/push.c
  fleet/agent_sessions.c fleet/child.c fleet/fleet.c fleet/gather.c fleet/hosts.c fleet/kubernetes.c
  fleet/launch.c fleet/record.c fleet/talks.c fleet/via.c fleet/wire.c
  warehouse/coverage.c warehouse/fleet_reports.c warehouse/layout.c warehouse/warehouse.c
  merge/merge.c merge/merged_schema.c
  completion/completion.c completion/scripts.c completion/values.c
  history/diff.c history/history.c history/report.c
  top/moment.c top/screen.c top/tables.c
  study/inserter.c study/local_store.c study/scope.c study/several.c study/live_copy.c
  study/dialect.c study/frame_owner.c study/study.c
  analysis/cause_tables.c analysis/containers.c analysis/counter_tables.c analysis/gap_cpu.c
  analysis/gap_waits.c analysis/idle.c analysis/linking.c analysis/load_devices.c
  analysis/load_host.c analysis/statistics.c analysis/step_costs.c analysis/step_cuts.c analysis/step_kinds.c
  analysis/steps.c analysis/tables.c analysis/timeline.c analysis/use_tables.c
  explain/csv_table.c explain/ncu_columns.c explain/ncu_header.c explain/ncu_labels.c
  explain/ncu_match.c explain/ncu_metrics.c explain/ncu_numbers.c explain/ncu_source.c
  explain/blame.c explain/load.c explain/load_sites.c explain/look.c explain/source_text.c
  explain/subject.c
  commands/explain.c
  explain/as_json.c explain/present.c explain/as_text.c explain/counts.c explain/diagnosis.c
  explain/faults.c explain/figures.c explain/numbers.c explain/occupancy.c explain/opcodes.c
  explain/roofline.c explain/spots.c explain/stalls.c explain/tree.c explain/pressures.c
  explain/as_csv.c explain/as_dot.c explain/as_svg.c explain/boxes.c explain/kernel_tables.c
  explain/wording.c
  reports/advice.c reports/reports.c
  export/export.c export/html.c export/html_timeline.c export/kineto.c export/nsys.c
  export/html_explain.c
  export/perfetto.c export/perfetto_writer.c export/stack_formats.c export/stacks.c
  export/streams.c)
gpud_embed(gpuctl
  completion/gpuctl.bash completion/gpuctl.fish completion/gpuctl.zsh
  explain/subjects.sql explain/subject_notes.sql explain/subject_shapes.sql
  history/history_diff.sql history/history_jobs.sql history/history_kernels.sql
  history/history_windows.sql
  merge/merge_merged.sql merge/merge_rows.sql merge/merge_single.sql merge/merged.sql
  analysis/rank_kernels.sql analysis/rank_ranges.sql analysis/rank_verdicts.sql
  reports/ranks_compared.sql reports/stragglers.sql reports/unjudged.sql
  warehouse/node_states.sql warehouse/shortfalls.sql warehouse/tables.sql
  warehouse/reports/fleet_idle.sql warehouse/reports/fleet_jobs.sql
  warehouse/reports/fleet_kernels.sql warehouse/reports/fleet_nodes.sql
  warehouse/reports/fleet_range_regressions.sql warehouse/reports/fleet_regressions.sql
  warehouse/reports/fleet_stragglers.sql warehouse/reports/fleet_users.sql
  study/filtered_totals.sql study/scope_ranges.sql study/scoped.sql
  analysis/memory_blocks.sql analysis/memory_levels.sql analysis/waste.sql
  analysis/line_waits.sql analysis/line_work.sql analysis/stack_lines.sql reports/lines.sql
  reports/waits.sql
  analysis/collective_times.sql reports/collective_totals.sql reports/communication.sql
  reports/hang.sql reports/open_ranges.sql reports/peers.sql
  reports/api_calls.sql reports/copies.sql reports/delays.sql reports/diagnostics.sql
  reports/diff.sql reports/diff_pairs.sql reports/gaps.sql reports/gpus.sql reports/idle.sql
  reports/kernels.sql reports/kernels_by_range.sql reports/losses.sql reports/memory.sql
  reports/memory_peak.sql reports/outliers.sql reports/overview_line.sql reports/ranges.sql
  reports/counters_by_kernel.sql reports/counters_by_range.sql reports/gpu_samples.sql
  reports/step_times.sql reports/steps.sql reports/streams.sql
  reports/advice/advice_frame.sql reports/advice/allocation_churn.sql
  reports/advice/blocking_copies.sql reports/advice/blocking_memsets.sql
  reports/advice/launch_bound.sql reports/advice/long_gaps.sql reports/advice/low_use.sql
  reports/advice/no_advice.sql reports/advice/pageable_copies.sql reports/advice/small_grids.sql
  reports/advice/starved.sql reports/advice/sync_in_loop.sql reports/advice/throttled.sql
  reports/advice/tiny_copies.sql
  reports/summary/gpu_busy.sql reports/summary/gpu_busy_scan.sql reports/summary/overview.sql
  reports/summary/top_kernels.sql reports/summary/top_ranges.sql
  export/all_threads.sql export/counter_events.sql export/device_events.sql export/host_events.sql
  export/nsys_names.sql export/nsys_tables.sql export/stacks.sql
  export/page/bars.js export/page/common.js export/page/flame.js export/page/main.js
  export/page/page.css export/page/page.html export/page/selection.js export/page/tables.js
  export/page/timeline.js export/page/explain.js)
target_include_directories(gpuctl PRIVATE .)
target_include_directories(gpuctl SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
# A trace can hold any numbers, and sums of absurd ones may wrap round.
target_compile_options(gpuctl PRIVATE -fwrapv)
target_link_libraries(gpuctl PRIVATE store clickhouse dep::csv dep::jansson dep::xxhash dep::z)
install(TARGETS gpuctl RUNTIME DESTINATION bin)
install(FILES completion/gpuctl.bash DESTINATION share/bash-completion/completions RENAME gpuctl)
install(FILES completion/gpuctl.zsh DESTINATION share/zsh/site-functions RENAME _gpuctl)
install(FILES completion/gpuctl.fish DESTINATION share/fish/vendor_completions.d)
