/* The part of a trace that the filters choose. It is checked against the trace, and then applied
 * in two ways: by scope_admits in C, and by temporary views that hide the store's own. */
#pragma once

#include "arguments.h"

struct scope {
    struct filter filter;
    int64_t since; /* both from the session's start */
    int64_t until;
    size_t process_count; /* 0 for all */
    int64_t *processes;
};

/* The reader must be trusted, and be freed before the scope is cleared. */
int scope_apply(struct scope *scope, const struct filter *filter, struct reader *reader,
                struct failure *failure);
void scope_clear(struct scope *scope);

#define ANY_DEVICE (-2)
#define UNNAMED_DEVICE (-1)

bool scope_admits(const struct scope *scope, int64_t process, int64_t device);
/* A pattern is a name as it stands, or else a glob. `name` may be NULL. */
bool name_matches(const char *pattern, const char *name);
/* Fails, and lists the names that there are, if no range matches. */
int scope_check_range(sqlite3 *db, const char *option, const char *pattern,
                      struct failure *failure);
