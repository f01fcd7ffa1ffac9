#include "runtime.h"

#include <elf.h>
#include <link.h>
#include <string.h>

#define MAX_LIBRARIES 8192
#define USE_RUN "; launch it with gpuctl run instead"

static const char *const returning_names[] = {"dlopen",   "dlmopen",        "dlclose",      "dlsym",
                                              "malloc",   "calloc",         "realloc",      "free",
                                              "memalign", "posix_memalign", "aligned_alloc"};

static bool is_glibc(const char *soname) {
    return strcmp(soname, "libc.so.6") == 0 || strcmp(soname, "libpthread.so.0") == 0 ||
           strcmp(soname, "libdl.so.2") == 0;
}

static void add_special(const struct target *target, struct runtime *runtime,
                        const struct module *module, enum code_kind kind) {
    if (runtime->special_count == MAX_RUNTIME_MODULES)
        return;
    runtime->special[runtime->special_count].module = *module;
    runtime->special[runtime->special_count++].kind = kind;
    for (size_t i = 0; i < ARRAY_SIZE(returning_names); i++) {
        uint64_t function = module_symbol(target, module, returning_names[i]);
        if (function && runtime->returning_count < MAX_RETURNING)
            runtime->returning[runtime->returning_count++] = function;
    }
}

/* The first definition in load order is the one in effect. */
static void resolve(const struct target *target, const struct module *module, const char *name,
                    uint64_t *function) {
    if (!*function)
        *function = module_symbol(target, module, name);
}

static void add_module(const struct target *target, struct runtime *runtime,
                       const struct module *module, bool glibc) {
    /* A sanitizer or an allocator that wraps these has to know of our thread too. */
    resolve(target, module, "pthread_create", &runtime->functions.pthread_create);
    resolve(target, module, "pthread_detach", &runtime->functions.pthread_detach);
    if (!glibc) {
        if (module_symbol(target, module, "malloc") ||
            module_symbol(target, module, "pthread_create"))
            add_special(target, runtime, module, CODE_ALLOCATOR);
        return;
    }
    add_special(target, runtime, module, CODE_GLIBC);
    resolve(target, module, "syscall", &runtime->functions.syscall);
    resolve(target, module, "__errno_location", &runtime->functions.errno_location);
    resolve(target, module, "dlopen", &runtime->functions.dlopen);
    resolve(target, module, "dlsym", &runtime->functions.dlsym);
    resolve(target, module, "dlerror", &runtime->functions.dlerror);
    runtime->tries_clone3 |= module_symbol(target, module, "_Fork") != 0;
}

static void add_permanent(struct runtime *runtime, const struct module *module) {
    if (runtime->permanent_count < MAX_PERMANENT)
        runtime->permanent[runtime->permanent_count++] = *module;
}

/* Returns whether the list was whole as far as libc. Only what precedes libc can replace its
 * functions, and what precedes the loader was loaded at start-up, and so stays. */
static bool walk_libraries(const struct target *target, struct runtime *runtime,
                           const struct module *loader, uint64_t next) {
    bool past_libc = false;
    bool past_loader = false;
    struct link_map entry;
    for (int i = 0; i < MAX_LIBRARIES && target_read(target, next, &entry, sizeof(entry)); i++) {
        next = (uint64_t)entry.l_next;
        struct module module;
        char soname[32];
        if (!module_at(target, (uint64_t)entry.l_ld, &module) ||
            module.dynamic != (uint64_t)entry.l_ld) {
            if (!past_libc)
                return false;
            continue;
        }
        module_soname(target, &module, soname, sizeof(soname));
        if (!past_loader || is_glibc(soname))
            add_permanent(runtime, &module);
        if (module.start == loader->start)
            past_loader = true;
        else if (strcmp(module.path, "[vdso]") == 0)
            add_special(target, runtime, &module, CODE_GLIBC);
        else if (!past_libc || is_glibc(soname))
            add_module(target, runtime, &module, is_glibc(soname));
        past_libc |= strcmp(soname, "libc.so.6") == 0;
        if (past_libc && past_loader && runtime->tries_clone3)
            break;
    }
    return past_libc;
}

static int find_loader(const struct target *target, struct module *loader, struct r_debug *debug,
                       struct failure *failure) {
    /* The base is 0 for a static program, and for one that was run as `ld.so PROGRAM`. */
    uint64_t base = target_auxv(target, AT_BASE);
    if (target_auxv(target, AT_PHENT) != sizeof(Elf64_Phdr))
        return fail(failure, -ENOEXEC, "is not a 64-bit program");
    if (!module_at(target, base ? base : target_auxv(target, AT_PHDR), loader))
        return fail(failure, -EAGAIN, "has no loader that gpud can read" USE_RUN);

    uint64_t address = module_symbol(target, loader, "_rtld_global")
                           ? module_symbol(target, loader, "_r_debug")
                           : 0;
    if (address && target_read(target, address, debug, sizeof(*debug)))
        return 0;
    if (module_symbol(target, loader, "_dl_debug_addr"))
        return fail(
            failure, -ENOEXEC,
            "uses musl, and libgpud.so needs glibc, as CUDA does; run it in an image with glibc");
    if (!base)
        return fail(failure, -ENOEXEC,
                    "is statically linked, so it can load neither libgpud.so nor the CUDA driver; "
                    "link it dynamically");
    return fail(failure, -ENOEXEC,
                "is loaded by %s, which is not glibc's loader; link it with glibc", loader->path);
}

int runtime_find(const struct target *target, struct runtime *runtime, struct failure *failure) {
    struct module loader = {0};
    struct r_debug debug = {0};
    int r = find_loader(target, &loader, &debug, failure);
    if (r < 0)
        return r;

    *runtime = (struct runtime){0};
    add_special(target, runtime, &loader, CODE_LOADER);
    if (!walk_libraries(target, runtime, &loader, (uint64_t)debug.r_map) ||
        !runtime->functions.syscall || !runtime->functions.errno_location)
        return fail(failure, -EAGAIN, "has not finished loading its C library; try again");
    if (!runtime->functions.pthread_create || !runtime->functions.pthread_detach ||
        !runtime->functions.dlopen || !runtime->functions.dlsym || !runtime->functions.dlerror)
        return fail(failure, -EAGAIN,
                    "has not loaded libpthread and libdl, which come with the CUDA driver; try "
                    "again once it uses a GPU");
    return 0;
}

enum code_kind runtime_kind_at(const struct runtime *runtime, uint64_t address) {
    for (size_t i = 0; i < runtime->special_count; i++)
        if (module_contains(&runtime->special[i].module, address))
            return runtime->special[i].kind;
    return CODE_APPLICATION;
}

bool runtime_always_returns(const struct runtime *runtime, uint64_t function) {
    for (size_t i = 0; i < runtime->returning_count; i++)
        if (runtime->returning[i] == function)
            return true;
    return false;
}
