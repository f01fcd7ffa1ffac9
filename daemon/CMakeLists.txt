# The part of the store that gpuctl uses too.
add_library(store STATIC store/catalogue.c store/cover.c store/database.c store/functions.c
  store/history_file.c store/percentile.c store/reader.c store/schema.c store/script.c)
gpud_embed(store store/history.sql store/history_page.sql store/ranks.sql store/samples.sql
  store/fleet.sql store/rank_times.sql store/schema.sql store/talking.sql store/unfinished.sql
  store/inspection.sql store/call_stacks.sql store/views.sql store/work_columns.sql store/work_joins.sql)
target_include_directories(store PUBLIC store)
target_link_libraries(store PUBLIC proto dep::sqlite3 PRIVATE dep::xxhash)

# And the link to ClickHouse.
add_library(clickhouse STATIC fleet/clickhouse/clickhouse.c fleet/clickhouse/url_list.c)
target_include_directories(clickhouse PUBLIC fleet/clickhouse)
target_link_libraries(clickhouse PUBLIC proto PRIVATE dep::curl ${CMAKE_DL_LIBS})

# The part of the daemon that its attach helper uses too.
add_library(daemon_base STATIC log.c sandbox.c sealed_copy.c control/procfs.c)
target_include_directories(daemon_base PUBLIC .)
target_link_libraries(daemon_base PUBLIC store dep::seccomp)
add_subdirectory(attach)

add_library(daemon_core STATIC
  config.c service.c
  control/access.c control/accounts.c control/attach_requests.c control/attacher.c
  control/checkup.c control/connection.c control/counters.c control/driver_link.c control/errands.c
  control/gpu_list.c control/housekeeping.c control/listener.c control/live_query.c control/lookups.c
  control/members.c control/monitor.c control/node_facts.c control/process_list.c
  control/requests.c control/router.c control/sampling.c control/session.c control/supply.c
  control/turns.c control/unclaimed.c
  device/child.c device/counters_child.c device/monitor_child.c device/node_cupti.c
  device/node_index.c device/nvml_library.c device/pm_library.c device/pm_plan.c device/samples.c
  device/survey.c device/survey_child.c
  fleet/digest.c fleet/outbox.c fleet/pusher.c fleet/sender.c fleet/usage.c
  ingest/batch.c ingest/busy.c ingest/cpu_use.c ingest/demangle.c ingest/device_rows.c
  ingest/inbox.c ingest/ingest.c ingest/inspection_rows.c ingest/range_totals.c ingest/ring.c
  ingest/sass.c ingest/source.c ingest/stack_rows.c ingest/throttling.c ingest/trace.c ingest/work.c
  metrics/address.c metrics/jobs.c metrics/page.c metrics/server.c
  store/checkpointer.c store/creation.c store/history.c store/query_child.c store/retention.c
  store/rows.c store/rule_table.c store/seal.c store/snapshot.c store/writer.c
  symbols/namer.c symbols/symbol_file.c symbols/symbols_child.c
  watch/chooser.c watch/job.c watch/recorder.c watch/rules.c watch/schedule.c watch/strangers.c
  watch/watch.c watch/watch_requests.c)
gpud_embed(daemon_core ingest/overrun.sql ingest/trim.sql store/history_drop.sql
  store/history_fold.sql store/history_merge.sql store/snapshot.sql store/snapshot_crash.sql
  store/window_spans.sql fleet/accumulate.sql fleet/events.sql fleet/forget.sql fleet/measure.sql
  fleet/identity.sql fleet/outbox.sql fleet/session_views.sql)
target_link_libraries(daemon_core PUBLIC daemon_base store clickhouse dep::dw dep::elf dep::zstd dep::z
  dep::uv dep::http_parser dep::inih dep::iberty dep::acl dep::xxhash dep::systemd dep::nvidia)

add_executable(gpud main.c)
target_link_libraries(gpud PRIVATE daemon_core)
install(TARGETS gpud RUNTIME DESTINATION bin)
