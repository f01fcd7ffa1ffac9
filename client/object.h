/* Reads a loaded program or library, which must stay so meanwhile. Nothing here takes the loader's
 * locks, or allocates. All give NULL or 0 for what the object lacks. */
#pragma once

#include <link.h>
#include <stdint.h>

/* The first segment of that type; unless `address` is 0, the one that holds it. */
const ElfW(Phdr) *
    object_segment(const struct dl_phdr_info *object, unsigned type, uintptr_t address);
/* An entry of its dynamic section, and one that is an address. */
uintptr_t object_entry(const struct dl_phdr_info *object, ElfW(Sxword) tag);
const void *object_table(const struct dl_phdr_info *object, ElfW(Sxword) tag);
/* A symbol that it exports. */
void *object_symbol(const struct dl_phdr_info *object, const char *name);
