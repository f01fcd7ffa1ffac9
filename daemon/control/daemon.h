/* What all of the control loop shares. Everything under control/ and watch/ runs on that loop's
 * thread, and never blocks it: disks are left to ingest threads and libuv's pool. */
#pragma once

#include "config.h"

#include <uv.h>

struct daemon {
    uv_loop_t *loop;
    struct config config;
    const char *attach_socket; /* NULL if the daemon runs the attach helper itself */
    int64_t start_ns;
    bool is_private; /* it serves one gpuctl run, and so does not watch */
    bool stopping;
};
