#include "imports.h"

#include "base.h"
#include "object.h"

#include <string.h>

// NOLINTBEGIN(performance-no-int-to-ptr): program headers give numbers

static bool replace_in_slot(const struct dl_phdr_info *object, void **slot, void *original,
                            void *replacement) {
    void *now = __atomic_load_n(slot, __ATOMIC_RELAXED);
    /* An unbound slot leads into the library itself. One that the loader has yet to reach does not.
     */
    if (now != original && !(now && object_segment(object, PT_LOAD, (uintptr_t)now)))
        return now == replacement;
    /* Through the kernel, which writes to a page that the loader has made read-only, and leaves it
     * so. */
    AUTO_CLOSE int memory = open("/proc/thread-self/mem", O_WRONLY | O_CLOEXEC);
    return pwrite(memory, (void *)&replacement, sizeof(replacement), (off_t)(uintptr_t)slot) ==
           sizeof(replacement);
}

bool imports_replace(const struct dl_phdr_info *object, const char *name, void *original,
                     void *replacement) {
    const ElfW(Rela) *calls = object_table(object, DT_JMPREL);
    const ElfW(Sym) *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    if (!calls || !symbols || !names || object_entry(object, DT_PLTREL) != DT_RELA)
        return false;
    size_t count = object_entry(object, DT_PLTRELSZ) / sizeof(*calls);
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(calls[i].r_info)];
        if (symbol->st_shndx == SHN_UNDEF && strcmp(names + symbol->st_name, name) == 0)
            return replace_in_slot(object, (void **)(object->dlpi_addr + calls[i].r_offset),
                                   original, replacement);
    }
    return false;
}

// NOLINTEND(performance-no-int-to-ptr)
