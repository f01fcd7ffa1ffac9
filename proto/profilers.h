/* Other profilers that use CUPTI, known by the libraries that they bring into a process. */
#pragma once

enum profiler_kind {
    PROFILER_TOOL,   /* its library is there only to profile */
    PROFILER_KEEPS,  /* a framework's, which keeps CUPTI once it has run */
    PROFILER_RETURNS /* a framework's, which lets CUPTI go when its trace ends */
};

struct profiler {
    const char *library; /* how its file's name starts */
    const char *name;
    enum profiler_kind kind;
    const char *remedy;
};

/* The profiler that a library belongs to, or NULL. `path` may have directories. */
const struct profiler *profiler_of(const char *path);
