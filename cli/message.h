/* Text for a person. Names come from users, so nothing that a terminal would act on gets through.
 */
#pragma once

#include "database.h"

#define EXIT_USAGE 2

/* A line on standard error, after "gpuctl: ". */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Both say it, and return the exit status. */
int say_failure(const struct failure *failure);
int say_usage(const char *verb, const char *format, ...) PRINTF_LIKE(2, 3);
/* Shows what is going on, if standard error is a terminal, until the next call. NULL clears it. */
void say_progress(const char *doing);
/* These two are for calling often, and show something only now and then. */
void say_share(const char *doing, int64_t done, int64_t all);
void say_still_working(void);

/* Returns what was just allocated, or says that there is no memory and exits. */
void *must(void *memory) __attribute__((returns_nonnull));

/* Writes text with control characters and invalid bytes as escapes, and returns its width on a
 * terminal. With a NULL `out` it only measures. */
size_t write_escaped(FILE *out, const char *text, size_t length);
/* Control characters, and those that reorder the text around them. */
bool acts_on_terminal(uint32_t c);
