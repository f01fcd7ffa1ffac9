#include "module.h"

#include "arch.h"

#include <elf.h>
#include <string.h>

#define MAX_SEGMENTS 64
#define MAX_MAPPINGS_BEFORE 12
#define MAX_DYNAMIC_ENTRIES 512
#define MAX_CHAIN 4096

/* Small modules map their first page more than once, so this is the lowest that does. */
static const struct mapping *first_mapping(const struct target *target, uint64_t address) {
    const struct mapping *own = target_mapping_at(target, address);
    if (!own || !own->inode)
        return own && strcmp(own->path, "[vdso]") == 0 ? own : NULL;
    const struct mapping *first = NULL;
    for (size_t back = 0; back <= MIN((size_t)(own - target->mappings), MAX_MAPPINGS_BEFORE);
         back++) {
        const struct mapping *other = own - back;
        if (other->inode && other->inode != own->inode)
            break;
        if (other->inode && other->offset == 0)
            first = other;
    }
    return first;
}

static void add_segment(struct module *module, const Elf64_Phdr *segment) {
    uint64_t start = module->bias + segment->p_vaddr;
    if (segment->p_type == PT_DYNAMIC)
        module->dynamic = start;
    if (segment->p_type == PT_GNU_EH_FRAME)
        module->unwind_header = start;
    if (segment->p_type != PT_LOAD)
        return;
    module->variables = start;
    module->end = start + segment->p_memsz;
    if (segment->p_flags & PF_X) {
        module->code_end = module->end;
        module->after_code = 0;
    } else if (module->code_end && !module->after_code) {
        module->after_code = start;
    }
}

bool module_at(const struct target *target, uint64_t address, struct module *module) {
    const struct mapping *first = first_mapping(target, address);
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!first || !target_read(target, first->start, &header, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != arch_machine || header.e_phnum > MAX_SEGMENTS ||
        !target_read(target, first->start + header.e_phoff, segments,
                     header.e_phnum * sizeof(Elf64_Phdr)))
        return false;

    struct module found = {first->path, first->start};
    for (size_t i = header.e_phnum; i > 0; i--)
        if (segments[i - 1].p_type == PT_LOAD)
            found.bias = first->start - (segments[i - 1].p_vaddr - segments[i - 1].p_offset);
    for (size_t i = 0; i < header.e_phnum; i++)
        add_segment(&found, &segments[i]);
    if (!module_contains(&found, address))
        return false;
    *module = found;
    return true;
}

struct tables {
    uint64_t symbols;
    uint64_t strings;
    uint64_t gnu_hash;
    uint64_t hash;
    uint64_t soname; /* an offset into the strings */
};

static struct tables read_tables(const struct target *target, const struct module *module) {
    struct tables tables = {0};
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
    ssize_t size = pread(target->memory, entries, sizeof(entries), (off_t)module->dynamic);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof(Elf64_Dyn) && entries[i].d_tag != DT_NULL; i++) {
        /* The loader has added the bias, unless the section is read-only. */
        uint64_t value = entries[i].d_un.d_val;
        uint64_t address = module_contains(module, value) ? value : value + module->bias;
        if (entries[i].d_tag == DT_SYMTAB)
            tables.symbols = address;
        else if (entries[i].d_tag == DT_STRTAB)
            tables.strings = address;
        else if (entries[i].d_tag == DT_GNU_HASH)
            tables.gnu_hash = address;
        else if (entries[i].d_tag == DT_HASH)
            tables.hash = address;
        else if (entries[i].d_tag == DT_SONAME)
            tables.soname = value;
    }
    return tables;
}

static uint32_t word_at(const struct target *target, uint64_t table, uint64_t index) {
    uint32_t word;
    return target_read(target, table + index * sizeof(word), &word, sizeof(word)) ? word : 0;
}

/* The symbol's value, if it is a definition of `name`. */
static uint64_t value_of(const struct target *target, const struct tables *tables, uint32_t index,
                         const char *name) {
    Elf64_Sym symbol;
    char text[64];
    if (!target_read(target, tables->symbols + index * sizeof(symbol), &symbol, sizeof(symbol)) ||
        symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
        return 0;
    target_read_text(target, tables->strings + symbol.st_name, text, sizeof(text));
    return strcmp(text, name) == 0 ? symbol.st_value : 0;
}

static uint64_t find_by_gnu_hash(const struct target *target, const struct tables *tables,
                                 const char *name) {
    struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
    } header;
    if (!target_read(target, tables->gnu_hash, &header, sizeof(header)) || !header.buckets)
        return 0;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;

    uint64_t buckets = tables->gnu_hash + sizeof(header) + header.filter_words * sizeof(uint64_t);
    uint32_t index = word_at(target, buckets, hash % header.buckets);
    for (int steps = 0; index && index >= header.first_symbol && steps < MAX_CHAIN;
         steps++, index++) {
        /* Each link is a symbol's hash, and its lowest bit ends the chain. */
        uint32_t link =
            word_at(target, buckets, (uint64_t)header.buckets + index - header.first_symbol);
        uint64_t value = (link | 1) == (hash | 1) ? value_of(target, tables, index, name) : 0;
        if (value || link & 1)
            return value;
    }
    return 0;
}

static uint64_t find_by_hash(const struct target *target, const struct tables *tables,
                             const char *name) {
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    /* Two counts, the buckets, and then a link for each symbol. */
    uint64_t buckets = word_at(target, tables->hash, 0);
    uint32_t index = buckets ? word_at(target, tables->hash, 2 + hash % buckets) : 0;
    for (int steps = 0; index && steps < MAX_CHAIN; steps++) {
        uint64_t value = value_of(target, tables, index, name);
        if (value)
            return value;
        index = word_at(target, tables->hash, 2 + buckets + index);
    }
    return 0;
}

uint64_t module_symbol(const struct target *target, const struct module *module, const char *name) {
    struct tables tables = read_tables(target, module);
    uint64_t value = tables.gnu_hash ? find_by_gnu_hash(target, &tables, name)
                                     : find_by_hash(target, &tables, name);
    return value ? module->bias + value : 0;
}

void module_soname(const struct target *target, const struct module *module, char *name,
                   size_t size) {
    struct tables tables = read_tables(target, module);
    target_read_text(target, tables.soname ? tables.strings + tables.soname : 0, name, size);
}
