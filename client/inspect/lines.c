/* The table is DWARF's, versions 2 to 4; ptxas writes 2. It has a unit for each object that was
 * linked, and in that a sequence of rows for each function. A sequence opens by setting its
 * address, so the relocations lead to the few that are wanted, and the others are never read. */
#include "lines.h"

#include "base.h"
#include "dwarf_reader.h"
#include "system_sources.h"

#include <limits.h>
#include <string.h>

enum {
    OP_EXTENDED = 0,
    OP_COPY = 1,
    OP_ADVANCE_PC = 2,
    OP_ADVANCE_LINE = 3,
    OP_SET_FILE = 4,
    OP_CONST_ADD_PC = 8,
    OP_FIXED_ADVANCE_PC = 9,
};

enum {
    EXTENDED_END_SEQUENCE = 1,
    EXTENDED_SET_ADDRESS = 2,
    /* NVIDIA's: the row of this sequence at which the next rows were inlined, from 1, or 0. */
    EXTENDED_INLINED_AT = 144,
};

/* OP_EXTENDED, a length and EXTENDED_SET_ADDRESS come before the address. */
#define SET_ADDRESS_BYTES 3

struct list {
    void *items;
    size_t count;
    size_t capacity;
};

/* Both are in the cubin. `directory` is empty if the name needs none. */
struct path {
    const char *directory;
    const char *name;
};

struct file {
    struct path path;
    enum {
        OWNER_UNKNOWN,
        OWNER_USER,
        OWNER_SYSTEM,
    } owner;
};

/* Line 0 is nowhere. */
struct place {
    struct path path;
    uint32_t line;
};

struct run {
    uint32_t from;
    uint32_t to;
    struct place place;
};

/* An address in the table that points into the code's section. */
struct reference {
    size_t offset;
    int64_t target;
};

struct unit {
    const uint8_t *program;
    const uint8_t *end;
    /* How many operands each standard opcode has, from opcode 1. */
    const uint8_t *operands;
    uint8_t instruction_bytes;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
};

/* DWARF's registers. They wrap, since the input decides what is added to them. */
struct sequence {
    uint64_t address;
    uint64_t file;
    uint64_t inlined_at;
    uint32_t line;
    /* Whether `address` is in the code's section. */
    bool ours;
    bool ended;
    /* The last row, which lasts until the next. */
    uint64_t row_address;
    struct place row_place;
};

struct table {
    const struct cubin_code *code;
    struct cubin_code section;
    struct unit unit;
    struct list references;  /* struct reference, by offset */
    struct list directories; /* const char *, of the unit */
    struct list files;       /* struct file, of the unit */
    struct list rows;        /* struct place, of the sequence */
    struct list runs;        /* struct run */
    struct list starts;      /* int64_t, of the functions in the code */
    /* The first failure. */
    int error;
};

static void set_error(struct table *table, int error) {
    if (!table->error)
        table->error = error;
}

static void append(struct table *table, struct list *list, const void *item, size_t size) {
    if (list->count == list->capacity) {
        size_t capacity = MAX(2 * list->capacity, 16);
        void *items = table->error ? NULL : realloc(list->items, capacity * size);
        if (!items) {
            set_error(table, -ENOMEM);
            return;
        }
        *list = (struct list){items, list->count, capacity};
    }
    memcpy((char *)list->items + list->count++ * size, item, size);
}

static void sort(struct list *list, size_t size, int (*compare)(const void *, const void *)) {
    if (list->count > 1)
        qsort(list->items, list->count, size, compare);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_references(const void *a, const void *b) {
    return COMPARE(((const struct reference *)a)->offset, ((const struct reference *)b)->offset);
}

static int compare_runs(const void *a, const void *b) {
    return COMPARE(((const struct run *)a)->from, ((const struct run *)b)->from);
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* Cuts a path that is too long. */
static void join(struct path path, char joined[PATH_MAX]) {
    size_t length = strnlen(path.directory, PATH_MAX - 2);
    memcpy(joined, path.directory, length);
    if (length && joined[length - 1] != '/')
        joined[length++] = '/';
    *(char *)mempcpy(joined + length, path.name, strnlen(path.name, PATH_MAX - 1 - length)) = '\0';
}

static bool is_system(struct path path) {
    /* So that a relative path too has a slash before each part. */
    char joined[1 + PATH_MAX] = "/";
    join(path, joined + 1);
    return is_system_source(joined);
}

static void read_files(struct table *table, struct reader *header) {
    table->directories.count = 0;
    table->files.count = 0;
    for (const char *name; *(name = read_string(header));)
        append(table, &table->directories, &name, sizeof(name));

    const char **directories = table->directories.items;
    for (const char *name; *(name = read_string(header));) {
        uint64_t index = read_leb128(header, false) - 1;
        read_leb128(header, false); /* its time */
        read_leb128(header, false); /* its size */
        bool has_directory = name[0] != '/' && index < table->directories.count;
        struct file file = {{has_directory ? directories[index] : "", name}};
        append(table, &table->files, &file, sizeof(file));
    }
}

/* Moves on to the unit that holds `wanted`, which lies beyond the present one. */
static void enter_unit(struct table *table, const uint8_t *wanted) {
    struct unit *unit = &table->unit;
    struct reader rest = {unit->end, table->section.bytes + table->section.size};
    struct reader body;
    do
        body = read_part(&rest, read_fixed(&rest, 4));
    while (!rest.broken && body.end <= wanted);

    uint32_t version = read_fixed(&body, 2);
    struct reader header = read_part(&body, read_fixed(&body, 4));
    unit->program = body.at;
    unit->end = body.end;
    unit->instruction_bytes = read_fixed(&header, 1);
    /* Operations in an instruction (from version 4), and whether rows begin as statements. */
    read_part(&header, version >= 4 ? 2 : 1);
    unit->line_base = (int8_t)read_fixed(&header, 1);
    unit->line_range = read_fixed(&header, 1);
    unit->opcode_base = read_fixed(&header, 1);
    unit->operands = read_part(&header, (uint64_t)unit->opcode_base - 1).at;
    read_files(table, &header);
    if (header.broken || version < 2 || version > 4 || !unit->line_range)
        set_error(table, -EBADMSG);
}

/* The row that it was inlined at has its place already, so no chain is followed. */
static struct place place_of(struct table *table, const struct sequence *sequence) {
    struct place outer = {0};
    if (sequence->inlined_at - 1 < table->rows.count)
        outer = ((struct place *)table->rows.items)[sequence->inlined_at - 1];
    if (!sequence->line || sequence->file - 1 >= table->files.count)
        return outer;

    struct file *file = (struct file *)table->files.items + (sequence->file - 1);
    if (outer.line && file->owner == OWNER_UNKNOWN)
        file->owner = is_system(file->path) ? OWNER_SYSTEM : OWNER_USER;
    if (outer.line && file->owner == OWNER_SYSTEM)
        return outer;
    return (struct place){file->path, sequence->line};
}

static uint32_t within_code(const struct table *table, uint64_t address) {
    return (int64_t)address < 0 ? 0 : MIN(address, MIN(table->code->size, UINT32_MAX));
}

static void end_row(struct table *table, struct sequence *sequence) {
    struct run run = {within_code(table, sequence->row_address),
                      within_code(table, sequence->address), sequence->row_place};
    if (sequence->ours && run.place.line && run.from < run.to)
        append(table, &table->runs, &run, sizeof(run));
    sequence->row_place.line = 0;
}

static void add_row(struct table *table, struct sequence *sequence) {
    end_row(table, sequence);
    struct place place = place_of(table, sequence);
    append(table, &table->rows, &place, sizeof(place));
    sequence->row_address = sequence->address;
    sequence->row_place = sequence->ours ? place : (struct place){0};
}

static void step_extended(struct table *table, struct sequence *sequence, struct reader *program) {
    struct reader operands = read_part(program, read_leb128(program, false));
    uint32_t opcode = read_fixed(&operands, 1);
    if (opcode == EXTENDED_END_SEQUENCE) {
        end_row(table, sequence);
        sequence->ended = true;
    } else if (opcode == EXTENDED_SET_ADDRESS) {
        struct reference key = {operands.at - table->section.bytes};
        const struct reference *found =
            bsearch(&key, table->references.items, table->references.count, sizeof(key),
                    compare_references);
        sequence->ours = found;
        sequence->address = found ? found->target : 0;
    } else if (opcode == EXTENDED_INLINED_AT) {
        sequence->inlined_at = read_leb128(&operands, false);
    }
}

static void step(struct table *table, struct sequence *sequence, struct reader *program) {
    const struct unit *unit = &table->unit;
    uint32_t opcode = read_fixed(program, 1);
    if (opcode >= unit->opcode_base) {
        uint32_t special = opcode - unit->opcode_base;
        sequence->address += special / unit->line_range * unit->instruction_bytes;
        sequence->line += unit->line_base + special % unit->line_range;
        add_row(table, sequence);
        return;
    }
    switch (opcode) {
    case OP_EXTENDED:
        step_extended(table, sequence, program);
        break;
    case OP_COPY:
        add_row(table, sequence);
        break;
    case OP_ADVANCE_PC:
        sequence->address += read_leb128(program, false) * unit->instruction_bytes;
        break;
    case OP_ADVANCE_LINE:
        sequence->line += read_leb128(program, true);
        break;
    case OP_SET_FILE:
        sequence->file = read_leb128(program, false);
        break;
    case OP_CONST_ADD_PC:
        sequence->address += (255 - unit->opcode_base) / unit->line_range * unit->instruction_bytes;
        break;
    case OP_FIXED_ADVANCE_PC:
        sequence->address += read_fixed(program, 2);
        break;
    default:
        for (unsigned i = 0; i < unit->operands[opcode - 1]; i++)
            read_leb128(program, false);
    }
}

/* Only ever forwards, so that no byte is read twice, whatever the relocations say. */
static void read_sequences(struct table *table) {
    const struct reference *references = table->references.items;
    struct reader program = {table->section.bytes};
    table->unit.end = table->section.bytes;
    for (size_t i = 0; i < table->references.count && !table->error; i++) {
        const uint8_t *address = table->section.bytes + references[i].offset;
        if (address < program.at)
            continue;
        if (address >= table->unit.end)
            enter_unit(table, address);
        if (table->error || address - table->unit.program < SET_ADDRESS_BYTES) {
            set_error(table, -EBADMSG);
            return;
        }
        program = (struct reader){address - SET_ADDRESS_BYTES, table->unit.end};
        struct sequence sequence = {.file = 1, .line = 1};
        table->rows.count = 0;
        while (!sequence.ended && !program.broken && !table->error)
            step(table, &sequence, &program);
        if (program.broken)
            set_error(table, -EBADMSG);
    }
}

static bool continues(const struct run *run, const struct run *next) {
    return run->to == next->from && run->place.line == next->place.line &&
           run->place.path.name == next->place.path.name;
}

/* Sorts and joins the runs. Each ends with its function: the compiler's own routines, such as the
 * slow path of a division, have no rows, and would take the last line before them. */
static void tidy_runs(struct table *table) {
    sort(&table->runs, sizeof(struct run), compare_runs);
    sort(&table->starts, sizeof(int64_t), compare_starts);
    struct run *runs = table->runs.items;
    const int64_t *starts = table->starts.items;
    size_t kept = 0;
    size_t next = 0;
    for (size_t i = 0; i < table->runs.count; i++) {
        struct run run = runs[i];
        if (kept && run.from < runs[kept - 1].to)
            continue;
        while (next < table->starts.count && starts[next] <= run.from)
            next++;
        if (next < table->starts.count)
            run.to = MIN(run.to, starts[next]);
        if (kept && continues(&runs[kept - 1], &run))
            runs[kept - 1].to = run.to;
        else
            runs[kept++] = run;
    }
    table->runs.count = kept;
}

static void add_reference(size_t offset, int64_t target, void *context) {
    struct table *table = context;
    struct reference reference = {offset, target};
    append(table, &table->references, &reference, sizeof(reference));
}

static void add_start(int64_t start, void *context) {
    struct table *table = context;
    append(table, &table->starts, &start, sizeof(start));
}

static void free_table(struct table *table) {
    free(table->references.items);
    free(table->directories.items);
    free(table->files.items);
    free(table->rows.items);
    free(table->runs.items);
    free(table->starts.items);
}

int lines_visit(struct cubin cubin, const struct cubin_code *code,
                void (*visit)(uint32_t from, uint32_t to, const char *file, uint32_t line,
                              void *context),
                void *context) {
    __attribute__((cleanup(free_table))) struct table table = {code};
    if (!cubin_section(cubin, ".debug_line", &table.section))
        return -ENOENT;
    cubin_functions(cubin, code, add_start, &table);
    cubin_references(cubin, &table.section, code, add_reference, &table);
    sort(&table.references, sizeof(struct reference), compare_references);
    read_sequences(&table);
    if (table.error)
        return table.error;

    tidy_runs(&table);
    const struct run *runs = table.runs.items;
    for (size_t i = 0; i < table.runs.count; i++) {
        char file[PATH_MAX];
        join(runs[i].place.path, file);
        visit(runs[i].from, runs[i].to, file, runs[i].place.line, context);
    }
    return table.runs.count ? 0 : -ENOENT;
}
