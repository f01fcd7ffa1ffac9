#include "revive.h"

#define NVTX_NO_IMPL
#include "environment.h"
#include "hooks.h"
#include "loaded.h"
#include "recorder.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdatomic.h>
#include <string.h>

#define PAGE_BYTES 4096
#define PAGES_A_READ 512
#define LOOK_EVERY_NS (250 * NS_PER_MS)
/* A library is listed before it is relocated, and waiting for the loader would hold up the session.
 * So a look is repeated, each time after twice the pause, up to this one. */
#define LAST_REPEAT_NS (8 * NS_PER_S)
#define MAX_MODULES 32

/* In /proc/self/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

/* How every copy's nvtxGlobals_t has begun, since NVTX 3.0. */
struct copy {
    _Atomic unsigned state;
    NvtxExportTableCallbacks callbacks;
    NvtxExportTableVersionInfo version;
};

enum {
    COPY_FRESH,
    COPY_STARTED,
    COPY_COMPLETE
};

static enum {
    NAMES_NO_TOOL,
    NAMES_US,
    NAMES_ANOTHER_TOOL
} environment;

static const char other_tool[] =
    "another tool takes them in this process (see its NVTX_INJECTION64_PATH)";

/* Bindings that ask once whether there is a tool, and keep the answer where we cannot reach it. */
#define PREPARE "; start the job with gpuctl run --idle"
static const struct {
    const char *in_path;
    const char *lack;
} sleepers[] = {
    {"/nvtx/_lib/lib.", "Python's nvtx package switches itself off when it finds no tool" PREPARE},
    {"/libjulia_nvtx_callbacks.", "NVTX.jl's macros are off unless NVTX.activate() ran" PREPARE},
};

static unsigned long long loads_seen;
static int64_t next_look_ns;
static int64_t repeat_at_ns; /* or 0 */
static int64_t repeat_pause_ns;
static bool told; /* this session, that ranges may be missing */

struct look {
    size_t wanted; /* which object, in load order */
    size_t passed;
    bool in_nccl;
    const void *shared_function; /* one of libnvToolsExt's, or NULL */
    bool shared_has_copy;
    int pagemap;
    int memory;
    const char *lack; /* why ranges may be missing */
};

static bool is_in_segment(const struct dl_phdr_info *object, const void *pointer, unsigned flag) {
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++)
        if (s->p_type == PT_LOAD && s->p_flags & flag &&
            (uintptr_t)pointer - (object->dlpi_addr + s->p_vaddr) < s->p_memsz)
            return true;
    return false;
}

static bool is_relocated(const struct dl_phdr_info *object,
                         const NvtxExportTableCallbacks *callbacks) {
    for (int module = 1; module < MAX_MODULES; module++) {
        NvtxFunctionTable table = NULL;
        unsigned size = 0;
        if (callbacks->GetModuleFunctionTable(module, &table, &size) &&
            !is_in_segment(object, table, PF_W))
            return false;
        for (unsigned i = 0; table && i < size; i++)
            if (table[i] && !is_in_segment(object, table[i], PF_W))
                return false;
    }
    return true;
}

static bool has_signature(const struct dl_phdr_info *object, const struct copy *copy) {
    return copy->callbacks.struct_size == sizeof(copy->callbacks) &&
           copy->version.struct_size == sizeof(copy->version) &&
           copy->version.version == NVTX_VERSION && !copy->version.reserved0 &&
           copy->state <= COPY_COMPLETE &&
           is_in_segment(object, (void *)copy->callbacks.GetModuleFunctionTable, PF_X) &&
           is_in_segment(object, (void *)copy->version.SetInjectionNvtxVersion, PF_X);
}

static bool is_copy(const struct dl_phdr_info *object, const struct copy *copy) {
    /* Its first function pointer comes next, and a table further on leads back to that. */
    const uintptr_t *words = (const uintptr_t *)(copy + 1);
    for (size_t i = 0;
         i < PAGE_BYTES / sizeof(*words) && is_in_segment(object, &words[i + 1], PF_W); i++)
        if (words[i] == (uintptr_t)words)
            return is_relocated(object, &copy->callbacks);
    return false;
}

/* What a copy's own start does to the functions that no tool has taken. */
static void clear_tables(const NvtxExportTableCallbacks *callbacks) {
    for (int module = 1; module < MAX_MODULES; module++) {
        NvtxFunctionTable table = NULL;
        unsigned size = 0;
        if (callbacks->GetModuleFunctionTable(module, &table, &size))
            for (unsigned i = 0; i < size; i++)
                if (table[i] && !nvtx_is_hook(*table[i]))
                    *table[i] = NULL;
    }
}

static void revive_settled(const NvtxExportTableCallbacks *callbacks, struct look *look) {
    if (nvtx_is_taken(callbacks))
        look->lack = other_tool;
    else
        nvtx_install_in(callbacks, look->in_nccl);
}

static void revive(struct copy *copy, struct look *look) {
    /* Threads that come meanwhile wait for COPY_COMPLETE, as they would for each other. */
    unsigned state = COPY_FRESH;
    if (environment == NAMES_NO_TOOL &&
        atomic_compare_exchange_strong(&copy->state, &state, COPY_STARTED)) {
        nvtx_install_in(&copy->callbacks, look->in_nccl);
        clear_tables(&copy->callbacks);
        copy->state = COPY_COMPLETE;
    } else if (copy->state == COPY_COMPLETE) {
        revive_settled(&copy->callbacks, look);
    }
}

/* At most a page. It is read through the kernel, since a program may have protected it. */
static void scan(const struct dl_phdr_info *object, uintptr_t from, uintptr_t to,
                 struct look *look) {
    _Alignas(struct copy) char page[PAGE_BYTES + sizeof(struct copy)];
    from = roundup(from, _Alignof(struct copy));
    ssize_t size = pread(look->memory, page, sizeof(page), (off_t)from);
    for (size_t at = 0; from + at < to && (ssize_t)(at + sizeof(struct copy)) <= size;
         at += _Alignof(struct copy)) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): program headers give numbers
        struct copy *copy = (struct copy *)(from + at);
        if (copy && has_signature(object, (const struct copy *)(page + at)) &&
            is_copy(object, copy)) {
            revive(copy, look);
            look->shared_has_copy |= is_in_segment(object, look->shared_function, PF_X);
        }
    }
}

/* A copy is full of pointers, so the loader has written to its page. Most of a CUDA library's data
 * is GPU code that nobody has, and reading all of that takes up to a second. */
static void scan_written(const struct dl_phdr_info *object, uintptr_t from, uintptr_t to,
                         struct look *look) {
    uint64_t pages[PAGES_A_READ];
    for (uintptr_t first = from / PAGE_BYTES; first * PAGE_BYTES < to; first += PAGES_A_READ) {
        size_t count = MIN(howmany(to, PAGE_BYTES) - first, PAGES_A_READ);
        /* A program at a fixed address has had nothing written. */
        bool known = object->dlpi_addr &&
                     pread(look->pagemap, pages, count * sizeof(*pages),
                           (off_t)(first * sizeof(*pages))) == (ssize_t)(count * sizeof(*pages));
        for (size_t i = 0; i < count; i++)
            if (!known || (pages[i] & (PAGE_PRESENT | PAGE_SWAPPED) && !(pages[i] & PAGE_OF_FILE)))
                scan(object, MAX((first + i) * PAGE_BYTES, from),
                     MIN((first + i + 1) * PAGE_BYTES, to), look);
    }
}

/* While this runs, the object cannot be unloaded. */
static int scan_wanted_object(struct dl_phdr_info *object, size_t size, void *context) {
    struct look *look = context;
    if (look->passed++ != look->wanted)
        return 0;
    look->in_nccl = strncmp(basename(object->dlpi_name), "libnccl.so", strlen("libnccl.so")) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(sleepers) && !look->lack; i++)
        if (strstr(object->dlpi_name, sleepers[i].in_path))
            look->lack = sleepers[i].lack;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    uintptr_t read_only_end = 0;
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < end; s++)
        if (s->p_type == PT_GNU_RELRO)
            read_only_end = s->p_vaddr + s->p_memsz;
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < end; s++) {
        uintptr_t from = read_only_end - s->p_vaddr <= s->p_memsz ? read_only_end : s->p_vaddr;
        if (s->p_type == PT_LOAD && s->p_flags & PF_W)
            scan_written(object, object->dlpi_addr + from,
                         object->dlpi_addr + s->p_vaddr + s->p_filesz, look);
    }
    return 1;
}

/* What NVTX 2 would give a tool: two tables, side by side among its constants. */
struct old_tables {
    NvtxExportTableVersionInfo version;
    void (*more)(void);
    NvtxExportTableCallbacks callbacks;
};

struct old_search {
    const void *function; /* one of the library's */
    const struct old_tables *found;
};

static int find_old_tables(struct dl_phdr_info *object, size_t size, void *context) {
    struct old_search *search = context;
    if (!is_in_segment(object, search->function, PF_X))
        return 0;
    for (const ElfW(Phdr) *s = object->dlpi_phdr; s < object->dlpi_phdr + object->dlpi_phnum; s++) {
        for (size_t at = 0;
             s->p_type == PT_GNU_RELRO && at + sizeof(struct old_tables) <= s->p_memsz;
             at += sizeof(size_t)) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): program headers give numbers
            const struct old_tables *tables = (const void *)(object->dlpi_addr + s->p_vaddr + at);
            if (tables->version.struct_size == offsetof(struct old_tables, callbacks) &&
                tables->version.version == 2 &&
                tables->callbacks.struct_size == sizeof(tables->callbacks) &&
                is_in_segment(object, (void *)tables->version.SetInjectionNvtxVersion, PF_X) &&
                is_in_segment(object, (void *)tables->callbacks.GetModuleFunctionTable, PF_X))
                search->found = tables;
        }
    }
    return 1;
}

/* NVTX 2 is a shared library, which older PyTorch and CuPy use. Julia's has its name, but is a copy
 * of NVTX 3. Either is kept loaded from here on. */
static const struct old_search *find_shared_library(void) {
    static struct old_search search;
    char path[PATH_MAX];
    if (environment != NAMES_NO_TOOL || search.function || !loaded_find("libnvToolsExt", path))
        return &search;
    void *library = loaded_open(path, RTLD_LAZY | RTLD_NOLOAD);
    void (*end_range)(uint64_t id) = library ? dlsym(library, "nvtxRangeEnd") : NULL;
    if (!end_range)
        return &search;
    search.function = end_range;
    loaded_visit(find_old_tables, &search);
    /* Any call makes it settle. */
    if (search.found)
        end_range(0);
    return &search;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads) {
    *(unsigned long long *)loads = object->dlpi_adds + object->dlpi_subs;
    return 1;
}

/* Returns whether ranges may be missing. */
static bool look_at_all(void) {
    AUTO_CLOSE int pagemap = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int memory = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    const struct old_search *shared = find_shared_library();
    struct look look = {.shared_function = shared->function, .pagemap = pagemap, .memory = memory};
    if (memory < 0)
        look.lack = "the process cannot open its own /proc/self/mem, as when it is not dumpable";
    else if (environment == NAMES_ANOTHER_TOOL)
        look.lack = other_tool;
    /* An object at a time, so that the application never waits long for the loader. */
    for (; memory >= 0 && loaded_visit(scan_wanted_object, &look); look.wanted++)
        look.passed = 0;
    look.in_nccl = false;
    if (shared->found)
        revive_settled(&shared->found->callbacks, &look);
    else if (shared->function && !look.shared_has_copy && !look.lack)
        look.lack = "gpud does not know this build of libnvToolsExt";

    if (look.lack && !told)
        recorder_diagnose(SEVERITY_WARNING, "NVTX ranges may be missing: %s", look.lack);
    return look.lack != NULL;
}

void revive_read_environment(void) {
    const char *path = environment_get("NVTX_INJECTION64_PATH");
    /* One that cannot be read, as in a container, leads NVTX nowhere. */
    bool usable = path && *path && (!strchr(path, '/') || access(path, R_OK) == 0);
    environment = !usable                      ? NAMES_NO_TOOL
                  : strstr(path, "libgpud.so") ? NAMES_US
                                               : NAMES_ANOTHER_TOOL;
}

void revive_tick(void) {
    if (environment == NAMES_US || monotonic_ns() < next_look_ns)
        return;
    unsigned long long loads = 0;
    loaded_visit(count_loads, &loads);
    bool changed = loads != loads_seen;
    if (changed || (repeat_at_ns && monotonic_ns() >= repeat_at_ns)) {
        loads_seen = loads;
        told |= look_at_all();
        repeat_pause_ns = changed ? LOOK_EVERY_NS : 2 * repeat_pause_ns;
        repeat_at_ns = repeat_pause_ns <= LAST_REPEAT_NS ? monotonic_ns() + repeat_pause_ns : 0;
    }
    next_look_ns = monotonic_ns() + LOOK_EVERY_NS;
}

void revive_reset(void) {
    next_look_ns = 0;
    loads_seen = told ? 0 : loads_seen;
    told = false;
}
