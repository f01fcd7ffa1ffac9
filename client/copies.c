#include "copies.h"

#include "client.h"
#include "loaded.h"

#include <dlfcn.h>

static const struct symbol symbols[] = {
    {"gpud_range_push", offsetof(struct entry_points, range_push)},
    {"gpud_range_pop", offsetof(struct entry_points, range_pop)},
    {"gpud_range_start", offsetof(struct entry_points, range_start)},
    {"gpud_range_end", offsetof(struct entry_points, range_end)},
    {"gpud_mark", offsetof(struct entry_points, mark)},
    {"gpud_counter", offsetof(struct entry_points, counter)},
    {"gpud_start", offsetof(struct entry_points, start)},
    {"gpud_stop", offsetof(struct entry_points, stop)},
    {"InitializeInjection", offsetof(struct entry_points, inject_cuda)},
    {"InitializeInjectionNvtx2", offsetof(struct entry_points, inject_nvtx)},
    {"InitializeInjectionNvtxExtension", offsetof(struct entry_points, inject_nvtx_extension)},
    {"gpud_is_recording", offsetof(struct entry_points, is_recording)},
    {"gpud_task_range_start", offsetof(struct entry_points, task_range_start)},
    {"gpud_task_range_use", offsetof(struct entry_points, task_range_use)},
    {"gpud_connect", offsetof(struct entry_points, connect)},
};

static struct entry_points owner;
static atomic_bool owner_known;

static bool is_in_this_copy(const void *address) {
    Dl_info theirs;
    Dl_info ours;
    return dladdr(address, &theirs) && dladdr(&owner, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

bool copies_find_owner(void) {
    char path[PATH_MAX];
    if (!loaded_find("libgpud.so", path))
        return false;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    struct entry_points found = {0};
    if (!library || loaded_resolve(library, symbols, ARRAY_SIZE(symbols), &found) ||
        is_in_this_copy((const void *)found.mark))
        return false;

    client_lock();
    if (!owner_known)
        owner = found;
    owner_known = true;
    client_unlock();
    return true;
}

const struct entry_points *copies_owner(void) {
    /* Callers saw CLIENT_FORWARDING through a relaxed load. This one makes the table visible. */
    (void)atomic_load_explicit(&owner_known, memory_order_acquire);
    return &owner;
}
