# The part of the store that gpuctl uses too.
add_library(store STATIC store/catalogue.c store/database.c store/functions.c
  store/percentile.c store/reader.c store/schema.c)
gpud_embed(store store/schema.sql store/views.sql store/work_columns.sql store/work_joins.sql)
target_include_directories(store PUBLIC store)
target_link_libraries(store PUBLIC proto dep::sqlite3)

# The part of the daemon that its attach helper uses too.
add_library(daemon_base STATIC log.c sandbox.c sealed_copy.c control/procfs.c)
target_include_directories(daemon_base PUBLIC .)
target_link_libraries(daemon_base PUBLIC store dep::seccomp)
add_subdirectory(attach)

add_library(daemon_core STATIC
  config.c service.c
  control/access.c control/accounts.c control/attach_requests.c control/attacher.c
  control/checkup.c control/connection.c control/housekeeping.c control/listener.c
  control/live_query.c control/lookups.c control/members.c control/node_facts.c
  control/process_list.c control/requests.c control/router.c control/session.c control/supply.c
  control/turns.c control/unclaimed.c
  device/node_index.c device/survey.c
  ingest/batch.c ingest/busy.c ingest/cpu_use.c ingest/demangle.c ingest/inbox.c ingest/ingest.c
  ingest/range_totals.c ingest/source.c ingest/throttling.c ingest/trace.c ingest/work.c
  store/checkpointer.c store/creation.c store/query_child.c store/retention.c store/rows.c
  store/seal.c store/writer.c)
target_link_libraries(daemon_core PUBLIC daemon_base store
  dep::uv dep::inih dep::iberty dep::acl dep::xxhash dep::systemd dep::nvidia)

add_executable(gpud main.c)
target_link_libraries(gpud PRIVATE daemon_core)
install(TARGETS gpud RUNTIME DESTINATION bin)
