/* Functions' names as their authors wrote them. */
#pragma once

#define DEMANGLED_MAX_BYTES 32768
/* The demangler recurses about once for each byte of a name. */
#define DEMANGLE_STACK_BYTES (32 << 20)

struct demangled {
    char name[DEMANGLED_MAX_BYTES];
    char
        short_name[DEMANGLED_MAX_BYTES]; /* without namespaces, template arguments and parameters */
};

/* A name that is neither C++ nor Rust, or would come out too long, stands for itself. */
void demangle(const char *mangled, struct demangled *out);
/* For a call stack: with its namespaces, but without parameters and template arguments. */
void demangle_frame(const char *mangled, char name[DEMANGLED_MAX_BYTES]);
