/* A trace as a database that this process can open: a file, a sealed session, or else a copy of a
 * live one. */
#pragma once

#include "trace.h"

struct local_store {
    const char *path; /* or else a descriptor */
    int fd;
    bool live;
    char name[PATH_MAX]; /* for messages */
};

#define NO_LOCAL_STORE \
    { .fd = -1 }

/* `arguments` says where sessions are. The store must be closed even after a failure, and must
 * outlive its readers. */
int local_store_open(struct local_store *store, const struct arguments *arguments,
                     struct source source, struct failure *failure);
void local_store_close(struct local_store *store);

int local_store_read(const struct local_store *store, struct reader **reader,
                     struct failure *failure);
