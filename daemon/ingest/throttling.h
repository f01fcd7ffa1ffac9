/* How long the CPU quotas of a process's cgroups have held it up, under cgroup v1 or v2. */
#pragma once

#include "base.h"

#define THROTTLING_MAX_QUOTAS 4

/* The cpu.stat files of the cgroups with a quota, from the process's own upwards. */
struct throttling {
    bool known;
    size_t count;
    char *paths[THROTTLING_MAX_QUOTAS];
};

/* `membership` is the text of /proc/PID/cgroup, and `root` is where cgroups are mounted. */
void throttling_find(struct throttling *throttling, const char *membership, const char *root);
void throttling_clear(struct throttling *throttling);

/* The total so far, which the kernel sums over CPUs: 0 with no quota, -1 if it is not known. */
int64_t throttling_read_ns(const struct throttling *throttling);
