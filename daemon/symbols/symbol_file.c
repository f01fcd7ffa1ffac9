#include "symbol_file.h"

#include "base.h"
#include "log.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <string.h>

#define MAX_NESTING 256

/* A function, or a part of a compilation unit. */
struct span {
    uint64_t start;
    uint64_t end;
    union {
        const char *name;
        Dwarf_Off unit;
    };
};

struct spans {
    size_t count;
    size_t capacity;
    struct span *list;
};

struct symbol_file {
    Dwarf *dwarf; /* may be NULL */
    struct spans functions;
    struct spans units;
};

/* What a linker has discarded is left at the address 0. */
static void add_span(struct spans *spans, struct span span) {
    if (!span.start || span.end <= span.start)
        return;
    if (spans->count == spans->capacity) {
        spans->capacity = MAX(2 * spans->capacity, 256);
        spans->list = reallocarray(spans->list, spans->capacity, sizeof(span));
    }
    if (!spans->list)
        _exit(EXIT_FAILURE);
    spans->list[spans->count++] = span;
}

static int compare_starts(const void *a, const void *b) {
    const struct span *first = a;
    const struct span *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

static int compare_address(const void *address, const void *element) {
    const struct span *span = element;
    return (*(const uint64_t *)address >= span->end) - (*(const uint64_t *)address < span->start);
}

static void sort_spans(struct spans *spans) {
    if (spans->count)
        qsort(spans->list, spans->count, sizeof(*spans->list), compare_starts);
}

static const struct span *find_span(const struct spans *spans, uint64_t address) {
    return spans->count
               ? bsearch(&address, spans->list, spans->count, sizeof(*spans->list), compare_address)
               : NULL;
}

static void list_functions(Elf *elf, struct spans *functions) {
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
                add_span(functions,
                         (struct span){symbol.st_value,
                                       symbol.st_value + symbol.st_size,
                                       {elf_strptr(elf, header.sh_link, symbol.st_name)}});
    }
    sort_spans(functions);
}

/* libdw would use .debug_aranges, which clang does not emit. */
static void list_units(Dwarf *dwarf, struct spans *units) {
    Dwarf_Die die;
    Dwarf_Addr base, start, end;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        for (ptrdiff_t at = 0; die.addr && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
            add_span(units, (struct span){start, end, .unit = dwarf_dieoffset(&die)});
    sort_spans(units);
}

struct symbol_file *symbol_file_open(int fd) {
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (!elf || elf_kind(elf) != ELF_K_ELF) {
        elf_end(elf);
        return NULL;
    }
    elf_cntl(elf, ELF_C_FDDONE);
    struct symbol_file *file = must_allocate(sizeof(*file));
    list_functions(elf, &file->functions);
    file->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (file->dwarf)
        list_units(file->dwarf, &file->units);
    return file;
}

/* The function that has the address, and those inlined there, from the outermost. */
struct scopes {
    uint64_t address;
    size_t count;
    Dwarf_Die list[MAX_INLINED];
};

/* Not dwarf_getscopes, which does not look into namespaces, where Rust and clang put functions. */
static bool find_scopes(Dwarf_Die *parent, struct scopes *scopes, int nesting) {
    Dwarf_Die die;
    for (int r = dwarf_child(parent, &die); r == 0 && nesting < MAX_NESTING;
         r = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool has_it =
            (is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&die, scopes->address) == 1;
        /* With too many, the outermost and the innermost are kept. */
        if (has_it && is_function) {
            scopes->count -= scopes->count == MAX_INLINED;
            scopes->list[scopes->count++] = die;
        }
        /* gcc puts a lambda's code inside the function that it is written in. */
        bool may_hold = !scopes->count && tag != DW_TAG_inlined_subroutine;
        if (((has_it || may_hold) && find_scopes(&die, scopes, nesting + 1)) || has_it)
            return true;
    }
    return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
    return number;
}

static void set_line(struct source_line *line, Dwarf_Die *unit, const char *path, uint64_t number) {
    const char *directory = path && *path != '/' ? text_of(unit, DW_AT_comp_dir) : NULL;
    bool joins = directory && strncmp(path, directory, strlen(directory)) != 0;
    snprintf(line->file, sizeof(line->file), "%s%s%s", joins ? directory : "", joins ? "/" : "",
             path ? path : "");
    line->line = (uint32_t)number;
}

static size_t look_up_lines(Dwarf_Die *unit, uint64_t address, struct source_line *lines) {
    struct scopes scopes = {address};
    Dwarf_Files *files = NULL;
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int number = 0;
    dwarf_lineno(row, &number);
    dwarf_getsrcfiles(unit, &files, NULL);
    set_line(lines, unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)number);
    find_scopes(unit, &scopes, 0);
    for (size_t i = 0; i < scopes.count; i++) {
        Dwarf_Die *scope = &scopes.list[scopes.count - 1 - i];
        const char *mangled = text_of(scope, DW_AT_linkage_name);
        lines[i].function = mangled ? mangled : text_of(scope, DW_AT_name);
        if (i + 1 < scopes.count)
            set_line(&lines[i + 1], unit,
                     dwarf_filesrc(files, number_of(scope, DW_AT_call_file), NULL, NULL),
                     number_of(scope, DW_AT_call_line));
    }
    return MAX(scopes.count, 1);
}

size_t symbol_file_look_up(struct symbol_file *file, uint64_t address,
                           struct source_line lines[MAX_INLINED]) {
    const struct span *part = find_span(&file->units, address);
    const struct span *function = find_span(&file->functions, address);
    Dwarf_Die unit;
    size_t count = 1;
    lines->function = NULL;
    set_line(lines, NULL, NULL, 0);
    if (part && dwarf_offdie(file->dwarf, part->unit, &unit))
        count = look_up_lines(&unit, address, lines);
    /* DWARF gives a C++ function that is not exported no name but its own, without its class's. */
    const char **outermost = &lines[count - 1].function;
    if (function && function->name && (!*outermost || strncmp(function->name, "_Z", 2) == 0))
        *outermost = function->name;
    return lines->function || lines->line ? count : 0;
}
