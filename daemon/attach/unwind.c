#include "unwind.h"

#include "module.h"

#include <libunwind.h>
#include <string.h>

#define PAGE_BYTES 4096
#define CACHED_PAGES 128

/* libunwind exports this for those who find the tables themselves, but no header declares it. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_unwind_info, void *context);

static const struct target *target;
static unw_addr_space_t space;

/* libunwind reads a word at a time. These last for one stack. */
static struct page {
    uint64_t address;
    uint8_t bytes[PAGE_BYTES];
} pages[CACHED_PAGES];

static int access_memory(unw_addr_space_t unused, unw_word_t address, unw_word_t *value, int write,
                         void *context) {
    uint64_t offset = address % PAGE_BYTES;
    struct page *page = &pages[address / PAGE_BYTES % CACHED_PAGES];
    if (write || address < PAGE_BYTES)
        return -UNW_EINVAL;
    if (offset > PAGE_BYTES - sizeof(*value))
        return target_read(target, address, value, sizeof(*value)) ? 0 : -UNW_EINVAL;
    if (page->address != address - offset) {
        page->address = 0;
        if (!target_read(target, address - offset, page->bytes, PAGE_BYTES))
            return -UNW_EINVAL;
        page->address = address - offset;
    }
    memcpy(value, page->bytes + offset, sizeof(*value));
    return 0;
}

static int access_register(unw_addr_space_t unused, unw_regnum_t number, unw_word_t *value,
                           int write, void *registers) {
    return !write && arch_register(registers, number, value) ? 0 : -UNW_EBADREG;
}

/* The only form of .eh_frame_hdr that linkers write: version 1, the section's address and the count
 * in 32 bits, and then sorted pairs of 32-bit offsets from the header. */
struct unwind_header {
    uint8_t version, section_encoding, count_encoding, table_encoding;
    int32_t section;
    uint32_t count;
};

static bool tables_were_missing;

static int find_function(unw_addr_space_t unused, unw_word_t pc, unw_proc_info_t *info,
                         int need_unwind_info, void *context) {
    struct module module;
    struct unwind_header header;
    int r = -UNW_ENOINFO;
    if (module_at(target, pc, &module) &&
        target_read(target, module.unwind_header, &header, sizeof(header)) &&
        memcmp(&header, "\x01\x1b\x03\x3b", 4) == 0) {
        unw_dyn_info_t table = {.start_ip = module.start,
                                .end_ip = module.end,
                                .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                                .u.rti = {.segbase = module.unwind_header,
                                          .table_data = module.unwind_header + sizeof(header),
                                          .table_len = header.count}};
        r = search_unwind_table(space, pc, &table, info, need_unwind_info, context);
    }
    /* libunwind would go on by guessing, and a guess can skip a frame. */
    tables_were_missing |= r < 0;
    return r;
}

static void forget_function(unw_addr_space_t unused, unw_proc_info_t *info, void *context) {
}

static int find_registered_code(unw_addr_space_t unused, unw_word_t *list, void *context) {
    return -UNW_ENOINFO;
}

bool unwind_prepare(const struct target *of) {
    unw_accessors_t accessors = {.find_proc_info = find_function,
                                 .put_unwind_info = forget_function,
                                 .get_dyn_info_list_addr = find_registered_code,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    target = of;
    space = unw_create_addr_space(&accessors, 0);
    return space != NULL;
}

size_t unwind_stack(const struct registers *registers, struct frame *frames, size_t most) {
    for (size_t i = 0; i < CACHED_PAGES; i++)
        pages[i].address = 0;
    tables_were_missing = false;
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, space, (void *)registers) < 0)
        return 0;

    for (size_t count = 0; count < most;) {
        struct frame *frame = &frames[count++];
        unw_proc_info_t info;
        if (unw_get_reg(&cursor, UNW_REG_IP, &frame->pc) < 0 ||
            unw_get_reg(&cursor, UNW_REG_SP, &frame->sp) < 0 ||
            unw_get_proc_info(&cursor, &info) < 0)
            return 0;
        frame->function = info.start_ip;
        int more = unw_step(&cursor);
        if (more < 0 || tables_were_missing)
            return 0;
        if (!more)
            return count;
    }
    return 0;
}
