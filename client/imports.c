#include "imports.h"

#include "base.h"

#include <string.h>

// NOLINTBEGIN(performance-no-int-to-ptr): program headers give numbers

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *object, unsigned type, uintptr_t address) {
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++)
        if (s->p_type == type &&
            (!address || address - object->dlpi_addr - s->p_vaddr < s->p_memsz))
            return s;
    return NULL;
}

/* 0 if it has no such entry. */
static uintptr_t dynamic_entry(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    const ElfW(Phdr) *segment = segment_at(object, PT_DYNAMIC, 0);
    const ElfW(Dyn) *entry = segment ? (void *)(object->dlpi_addr + segment->p_vaddr) : NULL;
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry ? entry->d_un.d_val : 0;
}

/* glibc adds the library's address to these as it loads it, where it can write to them. */
static const void *dynamic_table(const struct dl_phdr_info *object, ElfW(Sxword) tag) {
    uintptr_t address = dynamic_entry(object, tag);
    return (void *)(address && address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

static bool replace_in_slot(const struct dl_phdr_info *object, void **slot, void *original,
                            void *replacement) {
    void *now = __atomic_load_n(slot, __ATOMIC_RELAXED);
    /* An unbound slot leads into the library itself. One that the loader has yet to reach does not.
     */
    if (now != original && !(now && segment_at(object, PT_LOAD, (uintptr_t)now)))
        return now == replacement;
    /* Through the kernel, which writes to a page that the loader has made read-only, and leaves it
     * so. */
    AUTO_CLOSE int memory = open("/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
    return pwrite(memory, (void *)&replacement, sizeof(replacement), (off_t)(uintptr_t)slot) ==
           sizeof(replacement);
}

bool imports_replace(const struct dl_phdr_info *object, const char *name, void *original,
                     void *replacement) {
    const ElfW(Rela) *calls = dynamic_table(object, DT_JMPREL);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    if (!calls || !symbols || !names || dynamic_entry(object, DT_PLTREL) != DT_RELA)
        return false;
    size_t count = dynamic_entry(object, DT_PLTRELSZ) / sizeof(*calls);
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(calls[i].r_info)];
        if (symbol->st_shndx == SHN_UNDEF && strcmp(names + symbol->st_name, name) == 0)
            return replace_in_slot(object, (void **)(object->dlpi_addr + calls[i].r_offset),
                                   original, replacement);
    }
    return false;
}

// NOLINTEND(performance-no-int-to-ptr)
