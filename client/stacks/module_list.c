#include "module_list.h"

#include "client.h"
#include "dwarf_reader.h"
#include "interpreter.h"
#include "object.h"
#include "peek.h"
#include "recorder.h"

#define EXIT_PATIENCE_NS (500 * NS_PER_MS)
#define OWN_PROGRAM "/proc/thread-self/exe"

/* Added to under client_lock. A module is complete before `count` takes it in. */
static struct module modules[MAX_STACK_MODULES];
static _Atomic uint32_t count;
/* Likewise those whose files are wanted, in order. */
static bool is_wanted[MAX_STACK_MODULES];
static const struct module *wanted[MAX_STACK_MODULES];
static _Atomic uint32_t wanted_count;
static _Atomic uint32_t handed;
static char program_path[sizeof(modules->path)];

/* A short program would otherwise be gone before the library's thread next looks. */
static void wait_at_exit(void) {
    BORROW_THREAD();
    for (int64_t deadline_ns = monotonic_ns() + EXIT_PATIENCE_NS;
         client.pool && handed < wanted_count && monotonic_ns() < deadline_ns;)
        nap_ns(NS_PER_MS);
}

void module_list_reset(void) {
    static bool waits_at_exit;
    count = wanted_count = handed = 0;
    memset(is_wanted, 0, sizeof(is_wanted));
    if (!waits_at_exit)
        waits_at_exit = atexit(wait_at_exit) == 0;
    ssize_t length = readlink(OWN_PROGRAM, program_path, sizeof(program_path) - 1);
    program_path[MAX(length, 0)] = '\0';
}

// NOLINTBEGIN(performance-no-int-to-ptr): program headers give numbers

static void find_build_id(const struct dl_phdr_info *object, const ElfW(Phdr) * notes,
                          struct module *module) {
    const uint8_t *start = (const uint8_t *)(object->dlpi_addr + notes->p_vaddr);
    struct reader reader = {start, start + notes->p_memsz};
    while (reader.at < reader.end) {
        uint64_t name_bytes = read_fixed(&reader, 4);
        uint64_t bytes = read_fixed(&reader, 4);
        uint64_t type = read_fixed(&reader, 4);
        read_part(&reader, roundup(name_bytes, 4));
        struct reader content = read_part(&reader, roundup(bytes, 4));
        if (type == NT_GNU_BUILD_ID && !reader.broken && bytes <= sizeof(module->build_id)) {
            memcpy(module->build_id, content.at, bytes);
            module->build_id_bytes = (uint8_t)bytes;
        }
    }
}

static void describe(const struct dl_phdr_info *object, struct module *module) {
    *module = (struct module){.bias = object->dlpi_addr, .is_program = !*object->dlpi_name};
    snprintf(module->path, sizeof(module->path), "%s",
             module->is_program ? program_path : object->dlpi_name);
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++) {
        if (s->p_type == PT_NOTE && object_segment(object, PT_LOAD, object->dlpi_addr + s->p_vaddr))
            find_build_id(object, s, module);
        if (s->p_type != PT_LOAD || s->p_offset || !(s->p_flags & PF_R))
            continue;
        /* The loader writes to a writable one, but not to its headers. */
        module->heading_bytes = (uint32_t)MIN(s->p_filesz, s->p_flags & PF_W ? sizeof(ElfW(Ehdr))
                                                                             : PEEK_PAGE_BYTES / 4);
        module->heading_hash =
            XXH3_64bits((const void *)(object->dlpi_addr + s->p_vaddr), module->heading_bytes);
    }
}

// NOLINTEND(performance-no-int-to-ptr)

static const struct module *find(const struct module *met) {
    for (const struct module *module = modules; module < modules + count; module++)
        if (module->bias == met->bias && module->heading_hash == met->heading_hash &&
            !memcmp(module->build_id, met->build_id, sizeof(module->build_id)) &&
            strcmp(module->path, met->path) == 0)
            return module;
    return NULL;
}

const struct module *module_list_note(const struct dl_phdr_info *object) {
    struct module met;
    describe(object, &met);
    const struct module *known = find(&met);
    if (known)
        return known;
    client_lock();
    known = find(&met);
    if (!known && count < MAX_STACK_MODULES) {
        met.number = count + 1;
        met.role = object_symbol(object, "cuInit") && object_symbol(object, "cuLaunchKernel")
                       ? ROLE_DRIVER
                   : interpreter_recognise(object) ? ROLE_INTERPRETER
                                                   : ROLE_OTHER;
        modules[count] = met;
        known = &modules[count++];
    }
    client_unlock();
    return known;
}

const struct module *module_list_want(uint32_t number) {
    client_lock();
    if (!is_wanted[number - 1]) {
        is_wanted[number - 1] = true;
        wanted[wanted_count] = &modules[number - 1];
        wanted_count++;
    }
    client_unlock();
    return &modules[number - 1];
}

/* Where distributions install the symbols that they strip. */
static int open_debug_file(const struct module *module) {
    char path[128];
    char *at = stpcpy(path, "/usr/lib/debug/.build-id/");
    for (size_t i = 0; i < module->build_id_bytes; i++)
        at += snprintf(at, 4, i ? "%02x" : "%02x/", module->build_id[i]);
    memcpy(at, ".debug", sizeof(".debug"));
    return module->build_id_bytes ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static int open_file(const struct module *module) {
    AUTO_CLOSE int fd = open_debug_file(module);
    if (fd >= 0)
        return take_fd(&fd);
    uint8_t heading[PEEK_PAGE_BYTES];
    fd = open(module->is_program ? OWN_PROGRAM : module->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && pread(fd, heading, module->heading_bytes, 0) == module->heading_bytes &&
        XXH3_64bits(heading, module->heading_bytes) == module->heading_hash)
        return take_fd(&fd);
    recorder_diagnose(SEVERITY_WARNING, "frames in %s have no names: %s", module->path,
                      fd < 0 ? strerror(errno) : "the file has been replaced since it was loaded");
    return -1;
}

void module_list_hand_over(void (*send)(uint32_t module, int fd)) {
    for (; handed < wanted_count; handed++) {
        /* Here too, since an exit waits only for this. */
        interpreter_report();
        AUTO_CLOSE int fd = open_file(wanted[handed]);
        if (fd >= 0)
            send(wanted[handed]->number, fd);
    }
}
