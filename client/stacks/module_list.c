#include "module_list.h"

#include "client.h"
#include "dwarf_reader.h"
#include "interpreter.h"
#include "loaded.h"
#include "object.h"
#include "peek.h"
#include "recorder.h"

#include <sys/auxv.h>

#define EXIT_PATIENCE_NS (500 * NS_PER_MS)
#define HEADING_BYTES 1024
#define MAX_LOADED 8192
#define MAX_SEGMENTS 64
#define OWN_PROGRAM "/proc/thread-self/exe"

/* Added to under client_lock. A module is described in the first free place, of which there always
 * is one, before `count` takes it in. */
static struct module modules[MAX_STACK_MODULES + 1];
static _Atomic uint32_t count;
/* Likewise those whose files are wanted, in order. */
static bool is_wanted[MAX_STACK_MODULES];
static const struct module *wanted[MAX_STACK_MODULES];
static _Atomic uint32_t wanted_count;
static _Atomic uint32_t handed;
static char program_path[sizeof(modules->path)];
static unsigned long long loader_changes;
static bool told_of_limit;
_Atomic uint32_t module_list_epoch;

/* A short program would otherwise be gone before the library's thread next looks. */
static void wait_at_exit(void) {
    BORROW_THREAD();
    for (int64_t deadline_ns = monotonic_ns() + EXIT_PATIENCE_NS;
         client.pool && handed < wanted_count && monotonic_ns() < deadline_ns;)
        nap_ns(NS_PER_MS);
}

/* As by `ld.so ./program`. The kernel then takes the loader for the program. */
static bool is_run_by_loader(void) {
    return getauxval(AT_BASE) == 0;
}

void module_list_reset(void) {
    static bool waits_at_exit;
    count = wanted_count = handed = 0;
    memset(is_wanted, 0, sizeof(is_wanted));
    if (!waits_at_exit)
        waits_at_exit = atexit(wait_at_exit) == 0;
    ssize_t length = readlink(OWN_PROGRAM, program_path, sizeof(program_path) - 1);
    program_path[MAX(length, 0)] = '\0';
    if (is_run_by_loader())
        snprintf(program_path, sizeof(program_path), "%s", program_invocation_name);
    loader_changes = 0;
    told_of_limit = false;
    module_list_tick();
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
    *module =
        (struct module){.object = {object->dlpi_addr, NULL, object->dlpi_phdr, object->dlpi_phnum},
                        .start = UINTPTR_MAX,
                        .is_program = !*object->dlpi_name};
    snprintf(module->path, sizeof(module->path), "%s",
             module->is_program ? program_path : object->dlpi_name);
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++) {
        uintptr_t start = object->dlpi_addr + s->p_vaddr;
        if (s->p_type == PT_NOTE && object_segment(object, PT_LOAD, start))
            find_build_id(object, s, module);
        if (s->p_type != PT_LOAD)
            continue;
        module->start = MIN(module->start, start);
        module->end = MAX(module->end, start + s->p_memsz);
        if (s->p_offset || !(s->p_flags & PF_R))
            continue;
        /* The loader writes to a writable one, but not to its header. */
        module->heading = start;
        module->heading_bytes =
            (uint32_t)MIN(s->p_filesz, s->p_flags & PF_W ? sizeof(ElfW(Ehdr)) : HEADING_BYTES);
        module->heading_hash = XXH3_64bits((const void *)start, module->heading_bytes);
    }
}

/* One that is there now, by its heading. */
static struct module *find_listed(uintptr_t address) {
    uint8_t heading[HEADING_BYTES];
    for (struct module *module = modules; module < modules + count; module++) {
        if (address < module->start || address >= module->end || module->gone)
            continue;
        if (peek(module->heading, heading, module->heading_bytes) &&
            XXH3_64bits(heading, module->heading_bytes) == module->heading_hash)
            return module;
        module->gone = true;
        module_list_epoch++;
    }
    return NULL;
}

/* A library that is loaded again and again would otherwise use up the list. */
static struct module *revive(const struct module *loaded) {
    for (struct module *module = modules; module < modules + count; module++) {
        if (module->start == loaded->start && module->heading_hash == loaded->heading_hash &&
            loaded->build_id_bytes &&
            memcmp(module->build_id, loaded->build_id, sizeof(loaded->build_id)) == 0 &&
            strcmp(module->path, loaded->path) == 0) {
            module->gone = false;
            module_list_epoch++;
            return module;
        }
    }
    return NULL;
}

static struct module *add(const struct dl_phdr_info *object) {
    client_lock();
    struct module *module = &modules[count];
    describe(object, module);
    struct module *listed = find_listed(module->start);
    if (!listed)
        listed = revive(module);
    if (!listed && module->heading_bytes && count < MAX_STACK_MODULES) {
        module->number = count + 1;
        count++;
        listed = module;
    }
    client_unlock();
    return listed;
}

/* Nearly every library is loaded with its file's header at its bias, and the program headers as far
 * from that as they are in the file. */
static bool find_headers(struct dl_phdr_info *object, const void *dynamic) {
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (!peek(object->dlpi_addr, &header, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS)
        return false;
    object->dlpi_phdr = (const void *)(object->dlpi_addr + header.e_phoff);
    object->dlpi_phnum = header.e_phnum;
    bool fits = false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (!peek((uintptr_t)&object->dlpi_phdr[i], &segment, sizeof(segment)))
            return false;
        fits |= segment.p_type == PT_DYNAMIC &&
                object->dlpi_addr + segment.p_vaddr == (uintptr_t)dynamic;
    }
    return fits;
}

/* Follows the loader's list as a debugger does, while it may be changing. */
static struct module *find_loaded(uintptr_t address) {
    struct link_map nearest = {0};
    struct link_map map = {.l_next = _r_debug.r_map};
    for (int i = 0; i < MAX_LOADED && map.l_next && peek((uintptr_t)map.l_next, &map, sizeof(map));
         i++)
        if (map.l_addr <= address && map.l_addr > nearest.l_addr)
            nearest = map;
    struct dl_phdr_info object = {nearest.l_addr, nearest.l_name};
    return nearest.l_name && find_headers(&object, nearest.l_ld) &&
                   object_segment(&object, PT_LOAD, address)
               ? add(&object)
               : NULL;
}

struct census {
    bool taken;
    uint32_t count; /* of the modules that were listed before it */
    bool present[MAX_STACK_MODULES];
};

/* Also lists those that find_loaded cannot make out, such as a program at a fixed address. */
static int count_in(struct dl_phdr_info *object, size_t size, void *context) {
    struct census *census = context;
    if (!census->taken && loader_changes == object->dlpi_adds + object->dlpi_subs)
        return 1;
    loader_changes = object->dlpi_adds + object->dlpi_subs;
    census->taken = true;
    /* Without a build id, two libraries can have one heading. */
    for (uint32_t i = 0; i < census->count; i++)
        census->present[i] |= modules[i].object.dlpi_addr == object->dlpi_addr &&
                              (modules[i].is_program || !strncmp(modules[i].path, object->dlpi_name,
                                                                 sizeof(modules->path) - 1));
    const ElfW(Phdr) *first = object_segment(object, PT_LOAD, 0);
    if (first &&
        (first->p_vaddr || (uintptr_t)object->dlpi_phdr - object->dlpi_addr != sizeof(ElfW(Ehdr))))
        add(object);
    return 0;
}

// NOLINTEND(performance-no-int-to-ptr)

void module_list_tick(void) {
    if (peek_reopen_if_lost()) {
        recorder_diagnose(
            SEVERITY_WARNING,
            "the process closed a descriptor of gpud's, so its call stacks were cut for a moment");
        loader_changes = 0;
        module_list_epoch++;
    }
    struct census census = {.count = count};
    loaded_visit(count_in, &census);
    bool changed = census.taken && count != census.count;
    for (uint32_t i = 0; i < census.count && census.taken; i++)
        if (!census.present[i] && !atomic_exchange(&modules[i].gone, true))
            changed = true;
    if (changed)
        module_list_epoch++;
    if (count == MAX_STACK_MODULES && !told_of_limit) {
        told_of_limit = true;
        recorder_diagnose(SEVERITY_WARNING,
                          "stacks have passed through %d libraries, and are cut in further ones",
                          MAX_STACK_MODULES);
    }
}

const struct module *module_list_find(uintptr_t address) {
    struct module *module = find_listed(address);
    if (!module)
        module = find_loaded(address);
    if (!module || module->has_role)
        return module;
    const struct dl_phdr_info *object = &module->object;
    client_lock();
    if (!module->has_role)
        module->role = object_symbol(object, "cuInit") && object_symbol(object, "cuLaunchKernel")
                           ? ROLE_DRIVER
                       : interpreter_recognise(object) ? ROLE_INTERPRETER
                                                       : ROLE_OTHER;
    module->has_role = true;
    client_unlock();
    return module;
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

/* A library may have been loaded through a descriptor whose number is now another file's. Closing
 * that file would release the application's locks on it. */
static bool is_descriptor(const char *path) {
    return strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           (strncmp(path, "/proc/", strlen("/proc/")) == 0 && strstr(path, "/fd/"));
}

static int open_file(const struct module *module) {
    AUTO_CLOSE int fd = open_debug_file(module);
    if (fd >= 0)
        return take_fd(&fd);
    const char *path = module->is_program && !is_run_by_loader() ? OWN_PROGRAM : module->path;
    const char *why = "it was loaded through a descriptor";
    uint8_t heading[HEADING_BYTES];
    if (!is_descriptor(path)) {
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        why = fd < 0 ? strerror(errno) : "the file has been replaced since it was loaded";
    }
    if (fd >= 0 && pread(fd, heading, module->heading_bytes, 0) == module->heading_bytes &&
        XXH3_64bits(heading, module->heading_bytes) == module->heading_hash)
        return take_fd(&fd);
    recorder_diagnose(SEVERITY_WARNING, "frames in %s have no names: %s", module->path, why);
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
