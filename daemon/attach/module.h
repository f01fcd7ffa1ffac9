/* A program or library in the target, read from its memory alone: its file may be in another mount
 * namespace, or have been replaced. Addresses are the target's, and 0 for what it does not have. */
#pragma once

#include "target.h"

struct module {
    const char *path; /* the mapping's */
    uint64_t start;
    uint64_t end;
    uint64_t bias;
    uint64_t code_end;      /* of its last executable segment */
    uint64_t after_code;    /* where the segment after that one starts */
    uint64_t variables;     /* where its last segment starts */
    uint64_t dynamic;       /* the section of that name */
    uint64_t unwind_header; /* .eh_frame_hdr */
};

/* The module that an address is in. */
bool module_at(const struct target *target, uint64_t address, struct module *module);
/* The address of a symbol that it defines and exports. */
uint64_t module_symbol(const struct target *target, const struct module *module, const char *name);
/* Empty if it has none. */
void module_soname(const struct target *target, const struct module *module, char *name,
                   size_t size);

static inline bool module_contains(const struct module *module, uint64_t address) {
    return address >= module->start && address < module->end;
}
