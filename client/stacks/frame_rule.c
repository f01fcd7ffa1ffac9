/* The formats are those of DWARF 4, section 6.4, and of the Linux Standard Base, "Exception
 * Frames".
 */
#include "frame_rule.h"

#include "base.h"
#include "dwarf_reader.h"
#include "object.h"

#define REGISTER_RBP 6
#define REGISTER_RSP 7
#define REGISTER_RETURN 16
#define MAX_REMEMBERED 8

/* The index of every usual linker: a version, and how its three parts are encoded. */
#define INDEX_HEADING 0x3b031b01

enum {
    ENCODING_RELATIVE = 0x10,
    EXPRESSION_DEREFERENCE = 0x06,
    EXPRESSION_RBP_PLUS = 0x70 + REGISTER_RBP
};

enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2 = 0x03,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER = 0x0a,
    CFA_RECALL = 0x0b,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_REGISTER = 0x0d,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_DEFINE_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_DEFINE_SIGNED = 0x12,
    CFA_DEFINE_OFFSET_SIGNED = 0x13,
    CFA_ARGUMENTS_SIZE = 0x2e,
    /* These three have an operand in their low six bits. */
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0
};

/* Where a register is: at an offset from the frame's end, or else one of these. */
enum {
    SAVED_NOT = 0,
    SAVED_LOST = 1,
    SAVED_ELSEWHERE = 2,
    SAVED_AT_RBP = 3
};

struct row {
    enum frame_base base;
    int64_t offset;
    int64_t rbp;
    int64_t return_address;
};

struct machine {
    uint64_t code_factor;
    uint64_t data_factor; /* signed; products wrap */
    uint8_t encoding;     /* of addresses */
    bool has_augmentation;
    uintptr_t address;
    struct row row;
    struct row initial;
    size_t remembered_count;
    struct row remembered[MAX_REMEMBERED];
};

/* From there to the end of its segment. */
static struct reader reader_at(const struct dl_phdr_info *object, const uint8_t *at) {
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, (uintptr_t)at);
    if (!at || !segment || !(segment->p_flags & PF_R))
        return (struct reader){at, at, true};
    return (struct reader){
        at, at + (object->dlpi_addr + segment->p_vaddr + segment->p_memsz - (uintptr_t)at)};
}

static struct reader read_entry(const struct dl_phdr_info *object, const uint8_t *at) {
    struct reader rest = reader_at(object, at);
    return read_part(&rest, read_fixed(&rest, 4));
}

static uintptr_t read_address(struct reader *reader, uint8_t encoding) {
    uintptr_t base = (encoding & 0x70) == ENCODING_RELATIVE ? (uintptr_t)reader->at : 0;
    switch (encoding & 0xf) {
    case 0x3:
        return base + read_fixed(reader, 4);
    case 0xb:
        return base + (uintptr_t)(int32_t)read_fixed(reader, 4);
    case 0x0:
    case 0x4:
    case 0xc:
        return base + read_fixed(reader, 8);
    default:
        read_part(reader, UINT64_MAX);
        return 0;
    }
}

/* The entry of the last function that starts at or before the address, or NULL. */
static const uint8_t *search_index(const struct dl_phdr_info *object, uintptr_t address) {
    const ElfW(Phdr) *segment = object_segment(object, PT_GNU_EH_FRAME, 0);
    if (!segment)
        return NULL;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const uint8_t *index = (const uint8_t *)(object->dlpi_addr + segment->p_vaddr);
    struct reader reader = reader_at(object, index);
    uint64_t heading = read_fixed(&reader, 4);
    read_part(&reader, 4);
    size_t count = read_fixed(&reader, 4);
    const struct {
        int32_t start;
        int32_t entry;
    } *rows = (const void *)read_part(&reader, count * sizeof(*rows)).at;
    if (heading != INDEX_HEADING || reader.broken)
        return NULL;
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if ((uintptr_t)index + rows[middle].start <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low ? index + rows[low - 1].entry : NULL;
}

/* Reads the part that functions share, up to its instructions. */
static bool read_common(struct reader *common, struct machine *machine) {
    uint64_t id = read_fixed(common, 4);
    read_part(common, 1);
    const char *letters = read_string(common);
    machine->code_factor = read_leb128(common, false);
    machine->data_factor = read_leb128(common, true);
    if (id || read_leb128(common, false) != REGISTER_RETURN)
        return false;
    machine->has_augmentation = *letters == 'z';
    if (!machine->has_augmentation)
        return !*letters;
    struct reader data = read_part(common, read_leb128(common, false));
    for (letters++; *letters; letters++) {
        uint8_t encoding = (uint8_t)read_fixed(&data, 1);
        if (*letters == 'R')
            machine->encoding = encoding;
        else if (*letters == 'P')
            read_address(&data, encoding);
        else if (*letters != 'L')
            return false;
    }
    return !data.broken;
}

static void save(struct machine *machine, uint64_t number, int64_t where) {
    if (number == REGISTER_RBP)
        machine->row.rbp = where;
    else if (number == REGISTER_RETURN)
        machine->row.return_address = where;
}

static void restore(struct machine *machine, uint64_t number) {
    save(machine, number,
         number == REGISTER_RBP ? machine->initial.rbp : machine->initial.return_address);
}

static enum frame_base base_of(uint64_t number) {
    return number == REGISTER_RSP ? BASE_RSP : number == REGISTER_RBP ? BASE_RBP : BASE_UNKNOWN;
}

/* Of all expressions it knows those of a function that aligns its stack: rbp plus a number, and
 * then perhaps the word there. */
static bool read_expression(struct reader *reader, bool dereferenced, int64_t *offset) {
    struct reader text = read_part(reader, read_leb128(reader, false));
    bool from_rbp = read_fixed(&text, 1) == EXPRESSION_RBP_PLUS;
    *offset = (int64_t)read_leb128(&text, true);
    return from_rbp && (!dereferenced || read_fixed(&text, 1) == EXPRESSION_DEREFERENCE) &&
           text.at == text.end && !text.broken;
}

static int64_t read_factored(struct reader *reader, const struct machine *machine, bool is_signed) {
    return (int64_t)(read_leb128(reader, is_signed) * machine->data_factor);
}

/* The instructions that say where the frame ends. */
static bool define_end(struct machine *machine, uint8_t operation, struct reader *reader) {
    struct row *row = &machine->row;
    if (operation == CFA_DEFINE || operation == CFA_DEFINE_SIGNED ||
        operation == CFA_DEFINE_REGISTER)
        row->base = base_of(read_leb128(reader, false));
    if (operation == CFA_DEFINE || operation == CFA_DEFINE_OFFSET)
        row->offset = (int64_t)read_leb128(reader, false);
    else if (operation == CFA_DEFINE_SIGNED || operation == CFA_DEFINE_OFFSET_SIGNED)
        row->offset = read_factored(reader, machine, true);
    else if (operation == CFA_DEFINE_EXPRESSION)
        row->base = read_expression(reader, true, &row->offset) ? BASE_REALIGNED : BASE_UNKNOWN;
    else
        return operation == CFA_DEFINE_REGISTER;
    return true;
}

/* Those that say where a register is. */
static void define_register(struct machine *machine, uint8_t operation, struct reader *reader) {
    uint64_t number = read_leb128(reader, false);
    int64_t offset;
    if (operation == CFA_OFFSET_EXTENDED || operation == CFA_OFFSET_SIGNED)
        save(machine, number, read_factored(reader, machine, operation == CFA_OFFSET_SIGNED));
    else if (operation == CFA_RESTORE_EXTENDED)
        restore(machine, number);
    else if (operation == CFA_EXPRESSION)
        save(machine, number,
             read_expression(reader, false, &offset) && !offset ? SAVED_AT_RBP : SAVED_ELSEWHERE);
    else if (operation == CFA_REGISTER)
        save(machine, number, read_leb128(reader, false) == number ? SAVED_NOT : SAVED_ELSEWHERE);
    else
        save(machine, number, operation == CFA_UNDEFINED ? SAVED_LOST : SAVED_NOT);
}

static bool step(struct machine *machine, struct reader *reader) {
    uint8_t byte = (uint8_t)read_fixed(reader, 1);
    uint8_t operation = byte & 0xc0 ? byte & 0xc0 : byte;
    switch (operation) {
    case CFA_NOP:
        return true;
    case CFA_ARGUMENTS_SIZE:
        read_leb128(reader, false);
        return true;
    case CFA_ADVANCE:
        machine->address += (byte & 0x3f) * machine->code_factor;
        return true;
    case CFA_ADVANCE_1 ... CFA_ADVANCE_4:
        machine->address += read_fixed(reader, 1 << (byte - CFA_ADVANCE_1)) * machine->code_factor;
        return true;
    case CFA_OFFSET:
        save(machine, byte & 0x3f, read_factored(reader, machine, false));
        return true;
    case CFA_RESTORE:
        restore(machine, byte & 0x3f);
        return true;
    case CFA_OFFSET_EXTENDED ... CFA_REGISTER:
    case CFA_EXPRESSION:
    case CFA_OFFSET_SIGNED:
        define_register(machine, operation, reader);
        return true;
    case CFA_REMEMBER:
        if (machine->remembered_count == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->remembered_count++] = machine->row;
        return true;
    case CFA_RECALL:
        if (!machine->remembered_count)
            return false;
        machine->row = machine->remembered[--machine->remembered_count];
        return true;
    default:
        return define_end(machine, operation, reader);
    }
}

static bool run(struct machine *machine, struct reader *reader, uintptr_t until) {
    while (reader->at < reader->end && machine->address <= until)
        if (!step(machine, reader))
            return false;
    return !reader->broken;
}

static struct frame_rule rule_of(const struct row *row) {
    if (row->return_address == SAVED_LOST)
        return (struct frame_rule){.base = BASE_OUTERMOST};
    bool realigned = row->base == BASE_REALIGNED;
    bool has_rbp = realigned ? row->rbp == SAVED_AT_RBP : row->rbp <= 0 && row->rbp >= INT16_MIN;
    if (row->return_address != -(int64_t)sizeof(void *) || !has_rbp ||
        row->offset != (int32_t)row->offset)
        return (struct frame_rule){0};
    return (struct frame_rule){(int32_t)row->offset, (int16_t)(realigned ? 0 : row->rbp),
                               row->base};
}

struct frame_rule frame_rule_find(const struct dl_phdr_info *object, uintptr_t address) {
    struct machine machine = {0};
    const uint8_t *found = search_index(object, address);
    if (!found)
        return (struct frame_rule){0};
    struct reader own = read_entry(object, found);
    const uint8_t *link = own.at;
    struct reader common = read_entry(object, link - read_fixed(&own, 4));
    if (!read_common(&common, &machine) || !run(&machine, &common, UINTPTR_MAX))
        return (struct frame_rule){0};
    machine.initial = machine.row;
    machine.address = read_address(&own, machine.encoding);
    uintptr_t length = read_address(&own, machine.encoding & 0xf);
    if (machine.has_augmentation)
        read_part(&own, read_leb128(&own, false));
    if (address - machine.address >= length || !run(&machine, &own, address))
        return (struct frame_rule){0};
    return rule_of(&machine.row);
}
