#include "object.h"

#include <string.h>

// NOLINTBEGIN(performance-no-int-to-ptr): program headers give numbers

const ElfW(Phdr) *
    object_segment(const struct dl_phdr_info *object, unsigned type, uintptr_t address) {
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++)
        if (s->p_type == type &&
            (!address || address - object->dlpi_addr - s->p_vaddr < s->p_memsz))
            return s;
    return NULL;
}

uintptr_t object_entry(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    const ElfW(Phdr) *segment = object_segment(object, PT_DYNAMIC, 0);
    const ElfW(Dyn) *entry = segment ? (void *)(object->dlpi_addr + segment->p_vaddr) : NULL;
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry ? entry->d_un.d_val : 0;
}

/* glibc adds the library's address to these as it loads it, where it can write to them. */
const void *object_table(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    uintptr_t address = object_entry(object, tag);
    return (void *)(address && address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

/* The range of symbols among which one of this name would be. */
static uint32_t find_candidates(const struct dl_phdr_info *object, const char *name,
                                uint32_t *end) {
    const uint32_t *gnu = object_table(object, DT_GNU_HASH);
    const uint32_t *old = object_table(object, DT_HASH);
    *end = !gnu && old ? old[1] : 0;
    if (!gnu || !gnu[0])
        return 0;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    /* A count of buckets, the first symbol that is hashed, and a filter of gnu[2] words. */
    const uint32_t *buckets = gnu + 4 + gnu[2] * (sizeof(ElfW(Addr)) / sizeof(*gnu));
    const uint32_t *chain = buckets + gnu[0];
    uint32_t first = buckets[hash % gnu[0]];
    if (!first || first < gnu[1])
        return 0;
    for (*end = first + 1; !(chain[*end - 1 - gnu[1]] & 1);)
        ++*end;
    return first;
}

void *object_symbol(const struct dl_phdr_info *object, const char *name) {
    const ElfW(Sym) *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    uint32_t end;
    for (uint32_t i = find_candidates(object, name, &end); symbols && names && i < end; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return (void *)(object->dlpi_addr + symbols[i].st_value);
    return NULL;
}

// NOLINTEND(performance-no-int-to-ptr)
