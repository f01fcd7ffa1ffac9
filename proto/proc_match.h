/* What processes are chosen by, alike in gpuctl's options and in the rules of watch. */
#pragma once

#include "base.h"

FILE *proc_open(uint32_t pid, const char *name);
/* Its arguments with spaces between, for the caller to free; NULL without memory. This reads the
 * process's memory, and so can block for as long as the process likes. */
char *proc_command_line(uint32_t pid);
/* Whether it is in the cgroup or below. `name` is a path, or whole parts from anywhere in one. */
bool proc_is_in_cgroup(uint32_t pid, const char *name);
