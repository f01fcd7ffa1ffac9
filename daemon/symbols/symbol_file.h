/* What an ELF file says about its addresses: functions from its symbol tables, and lines and
 * inlined functions from its DWARF, if it has any. For the symbols child alone: a file stays mapped
 * for good. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_INLINED 32

struct symbol_file;

struct source_line {
    const char *function; /* mangled; NULL if unknown */
    char file[PATH_MAX];  /* empty if unknown */
    uint32_t line;        /* 0 if unknown */
};

/* Returns NULL if it is no ELF file. The descriptor is not needed afterwards. */
struct symbol_file *symbol_file_open(int fd);
/* Returns how many it filled in, the innermost inlined function first. */
size_t symbol_file_look_up(struct symbol_file *file, uint64_t address,
                           struct source_line lines[MAX_INLINED]);
