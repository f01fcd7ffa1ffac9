/* Reads and takes apart a process's small files under /proc. */
#pragma once

#include "base.h"

/* As read_small_file, for /proc/PID/NAME. Returns whether it had anything. */
bool proc_file_read(pid_t pid, const char *name, char *text, size_t size);

/* A field of a `status` file, up to the end of the file: "" if it has none, or `status` is NULL. */
const char *status_field(const char *status, const char *name);
long status_number(const char *status, const char *name);
uid_t status_effective_uid(const char *status);

/* A field of a `stat` file, up to the end of the file, or NULL. They are numbered as in proc(5),
 * from the state, which is 3. */
const char *stat_field(const char *stat, int number);
