#include "demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct output {
    char *text;
    size_t length;
    jmp_buf too_long;
};

/* Back-references let a short name stand for an enormous one. The callback form of the demangler
 * allocates nothing, so it can be left at any point. */
static void append(const char *piece, size_t length, void *context) {
    struct output *output = context;
    if (output->length + length >= DEMANGLED_MAX_BYTES)
        longjmp(output->too_long, 1);
    memcpy(output->text + output->length, piece, length);
    output->length += length;
    output->text[output->length] = '\0';
}

static bool run(const char *mangled, int options, char *text) {
    struct output output = {.text = text};
    if (setjmp(output.too_long))
        return false;
    /* Its own limit refuses names over 1024 bytes, and CUTLASS's are longer. */
    return cplus_demangle_v3_callback(mangled, options | DMGL_NO_RECURSE_LIMIT, append, &output);
}

/* Keeps the last identifier that is outside all brackets. */
static void shorten(char *name) {
    const char *start = name;
    size_t length = 0;
    int depth = 0;
    bool ended = false;
    for (const char *at = name; *at; at++) {
        if (strchr("<({[", *at)) {
            depth++;
            ended = true;
        } else if (strchr(">)}]", *at)) {
            depth -= depth > 0;
        } else if (depth == 0 && (*at == ':' || *at == ' ')) {
            ended = true;
        } else if (depth == 0) {
            start = ended ? at : start;
            length = ended ? 1 : length + 1;
            ended = false;
        }
    }
    if (length) {
        memmove(name, start, length);
        name[length] = '\0';
    }
}

void demangle(const char *mangled, struct demangled *out) {
    if (run(mangled, DMGL_PARAMS | DMGL_ANSI, out->name) && run(mangled, 0, out->short_name)) {
        shorten(out->short_name);
        return;
    }
    snprintf(out->name, sizeof(out->name), "%s", mangled);
    snprintf(out->short_name, sizeof(out->short_name), "%s", mangled);
}
