# The part of the store that gpuctl uses too.
add_library(store STATIC store/catalogue.c store/database.c store/reader.c)
target_include_directories(store PUBLIC store)
target_link_libraries(store PUBLIC proto dep::sqlite3)

add_library(daemon_core STATIC
  config.c log.c service.c
  control/connection.c control/housekeeping.c control/listener.c control/live_query.c
  control/lookups.c control/members.c control/procfs.c control/requests.c control/router.c
  control/session.c control/unclaimed.c
  device/node_index.c
  ingest/batch.c ingest/demangle.c ingest/ingest.c ingest/source.c ingest/trace.c ingest/work.c
  store/query_child.c store/retention.c store/sandbox.c store/seal.c store/writer.c)
gpud_embed(daemon_core
  store/schema.sql store/views.sql store/work_columns.sql store/work_joins.sql)
target_include_directories(daemon_core PUBLIC .)
target_link_libraries(daemon_core PUBLIC store
  dep::uv dep::inih dep::iberty dep::seccomp dep::acl dep::xxhash dep::systemd dep::nvidia)

add_executable(gpud main.c)
target_link_libraries(gpud PRIVATE daemon_core)
install(TARGETS gpud RUNTIME DESTINATION bin)
