#include "unclaimed.h"

#include <stddef.h>

#define MAX_ENTRIES 4096

static struct unclaimed entries[MAX_ENTRIES];
static size_t entries_made;

static struct unclaimed *find(uint32_t pid) {
    for (size_t i = 0; i < MAX_ENTRIES; i++)
        if (entries[i].pid == pid)
            return &entries[i];
    return NULL;
}

void unclaimed_add(struct unclaimed entry) {
    struct unclaimed *place = find(entry.pid);
    if (!place)
        place = &entries[entries_made++ % MAX_ENTRIES];
    *place = entry;
}

const struct unclaimed *unclaimed_find(uint32_t pid) {
    return find(pid);
}

void unclaimed_forget(uint64_t session) {
    for (size_t i = 0; i < MAX_ENTRIES; i++)
        if (entries[i].session == session)
            entries[i] = (struct unclaimed){0};
}
