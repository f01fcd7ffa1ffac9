/* A kernel's name for where room is short: with no return type, namespaces or parameters, but with
 * the template arguments, which are what tells PyTorch's kernels apart. */
#pragma once

#include <stddef.h>

#define BRIEF_NAME_BYTES 84

/* Returns `brief`, which ends in "..." if it was cut. */
const char *kernel_name_brief(const char *name, char brief[BRIEF_NAME_BYTES]);
/* Any other name: itself if it fits, or else its beginning in `brief`. */
const char *name_cut(const char *name, char brief[BRIEF_NAME_BYTES]);
