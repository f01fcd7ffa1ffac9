/* Failures that carry their explanation. */
#pragma once

#include "base.h"

/* A function that takes one of these fills it whenever it returns a negative errno. */
struct failure {
    char text[1024];
};

/* Returns `error`. */
int fail(struct failure *failure, int error, const char *format, ...) PRINTF_LIKE(3, 4);
