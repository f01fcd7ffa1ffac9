/* Questions about the libraries in this process, and tables of their functions. */
#pragma once

#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* dl_iterate_phdr, which a fork waits for: its child would inherit a lock that glibc does not
 * reset. So `visit` must be quick, and may call neither the loader nor malloc. */
int loaded_visit(int (*visit)(struct dl_phdr_info *info, size_t size, void *context),
                 void *context);
/* dlopen, likewise: a child would find the loader in the middle of a change, and abort. */
void *loaded_open(const char *path, int flags);
/* For pthread_atfork. */
void loaded_before_fork(void);
void loaded_after_fork(void);

/* Finds the first library, in load order, whose file name starts with `prefix`. */
bool loaded_find(const char *prefix, char path[PATH_MAX]);

/* For a library that was loaded through a descriptor's path, which a debugger would go on to open
 * in its own process. Returns false, and does nothing, for any other. */
bool loaded_rename(const void *address, const char *name);

/* A row of a table that fills a struct of function pointers. */
struct symbol {
    const char *name;
    size_t offset;
};

/* Returns NULL, or the name of the first function that the library lacks. */
const char *loaded_resolve(void *library, const struct symbol *symbols, size_t count, void *table);
