/* The process that runs SQL on a live store for one gpuctl.
 *
 * A reader of a WAL store can block its writer or grow its log, and SQL is a user's code. So it
 * runs in a child that opens the store, gives up every right (sandbox.h), and dies at a deadline.
 * The child answers Query messages on its standard input, a socket that goes straight to gpuctl. */
#pragma once

#include <stdint.h>

#define QUERY_CHILD_FLAG "--query-child"

_Noreturn void query_child_main(const char *store_path, uint64_t deadline_ms);
