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
    /* First, since Rust's older names are valid C++ ones too, which end in a hash. */
    if (rust_demangle_callback(mangled, 0, append, &output))
        return true;
    output.length = 0;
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

/* Rust's `<Type as Trait>::method` begins with a bracket, which stays. So do C++'s operators. */
static void drop_arguments(char *name) {
    char *kept = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        bool in_operator = kept - name >= 8 && memmem(kept - 8, 8, "operator", 8);
        bool opens = *at == '<' && (depth || (at > name && !in_operator && at[-1] != '<'));
        if (opens && !depth && kept - name > 2 && kept[-1] == ':' && strncmp(at, "<impl ", 6) == 0)
            opens = false;
        else if (opens && !depth && kept - name > 2 && kept[-1] == ':')
            kept -= 2;
        if (opens)
            depth++;
        else if (!depth)
            *kept++ = *at;
        else if (*at == '>' && at[-1] != '-')
            depth--;
    }
    *kept = '\0';
}

void demangle_frame(const char *mangled, char name[DEMANGLED_MAX_BYTES]) {
    /* DWARF has some names only as they are written, arguments and all. */
    if (!run(mangled, 0, name))
        snprintf(name, DEMANGLED_MAX_BYTES, "%s", mangled);
    drop_arguments(name);
}
