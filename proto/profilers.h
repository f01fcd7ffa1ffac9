/* Other profilers that use CUPTI, known by the libraries that they bring into a process. */
#pragma once

#include <stdbool.h>

struct profiler {
    const char *library; /* how its file's name starts */
    const char *name;
    bool always_on; /* it is a tool's library, and not a framework's that may never profile */
    const char *remedy;
};

/* The profiler that a library belongs to, or NULL. `path` may have directories. */
const struct profiler *profiler_of(const char *path);
