#include "loaded.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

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
    return dl_iterate_phdr(match_library, &(struct search){prefix, path}) != 0;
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
