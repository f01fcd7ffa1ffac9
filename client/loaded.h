/* Questions about the libraries in this process, and tables of their functions. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Finds the first library, in load order, whose file name starts with `prefix`. Not for
 * polling: a child that is forked meanwhile inherits a loader lock that glibc does not reset. */
bool loaded_find(const char *prefix, char path[PATH_MAX]);

/* A row of a table that fills a struct of function pointers. */
struct symbol {
    const char *name;
    size_t offset;
};

/* Returns NULL, or the name of the first function that the library lacks. */
const char *loaded_resolve(void *library, const struct symbol *symbols, size_t count, void *table);
