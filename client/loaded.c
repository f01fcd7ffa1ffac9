#include "loaded.h"

#include "client.h"

#include <dlfcn.h>
#include <string.h>

#define FORK_PATIENCE_NS (200 * NS_PER_MS)

/* Not a lock: each side waits for the other only so long. They are sequentially consistent, so at
 * least one of a fork and a visit sees the other. */
static void wait_for_none(const atomic_int *count) {
    for (int64_t deadline_ns = monotonic_ns() + FORK_PATIENCE_NS;
         *count > 0 && monotonic_ns() < deadline_ns;)
        nap_ns(50 * NS_PER_US);
}

void loaded_before_fork(void) {
    BORROW_THREAD();
    client.forks++;
    wait_for_none(&client.loader_visits);
}

void loaded_after_fork(void) {
    client.forks--;
}

static void keep_forks_out(void) {
    int64_t deadline_ns = monotonic_ns() + FORK_PATIENCE_NS;
    for (client.loader_visits++; client.forks > 0 && monotonic_ns() < deadline_ns;
         client.loader_visits++) {
        client.loader_visits--;
        wait_for_none(&client.forks);
    }
}

int loaded_visit(int (*visit)(struct dl_phdr_info *info, size_t size, void *context),
                 void *context) {
    keep_forks_out();
    int result = dl_iterate_phdr(visit, context);
    client.loader_visits--;
    return result;
}

void *loaded_open(const char *path, int flags) {
    keep_forks_out();
    void *library = dlopen(path, flags);
    client.loader_visits--;
    return library;
}

struct search {
    const char *prefix;
    char *path;
};

static int match_library(struct dl_phdr_info *info, size_t size, void *context) {
    struct search *search = context;
    if (strncmp(basename(info->dlpi_name), search->prefix, strlen(search->prefix)) != 0)
        return 0;
    snprintf(search->path, PATH_MAX, "%s", info->dlpi_name);
    return 1;
}

bool loaded_find(const char *prefix, char path[PATH_MAX]) {
    return loaded_visit(match_library, &(struct search){prefix, path}) != 0;
}

bool loaded_rename(const void *address, const char *name) {
    static const char prefix[] = "/proc/thread-self/";
    Dl_info unused;
    struct link_map *map;
    if (!dladdr1(address, &unused, (void **)&map, RTLD_DL_LINKMAP) ||
        strncmp(map->l_name, prefix, strlen(prefix)) != 0 || strlen(name) > strlen(map->l_name))
        return false;
    /* In place, so that a reader never sees a pointer change or a text without an end. */
    memcpy(map->l_name, name, strlen(name) + 1);
    return true;
}

const char *loaded_resolve(void *library, const struct symbol *symbols, size_t count, void *table) {
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return symbols[i].name;
        memcpy((char *)table + symbols[i].offset, &function, sizeof(function));
    }
    return NULL;
}
