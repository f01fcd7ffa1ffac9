/* What the kernel says about a process. None of these waits on the process's memory. */
#pragma once

#include "ingest/ingest.h"

/* A process, held so that a reused PID is not mistaken for it. */
struct process_ref {
    pid_t pid; /* 0 if it is outside the daemon's PID namespace */
    int pidfd; /* -1 on kernels without pidfds, and for a process that was already gone */
};

/* -ESRCH if there is no such process, -EINVAL if `pid` is a thread's. */
int procfs_hold(pid_t pid, struct process_ref *ref);
/* The process that connected `socket_fd`. It may have gone since. */
struct process_ref procfs_hold_peer(int socket_fd, pid_t pid);
struct process_ref procfs_hold_again(const struct process_ref *ref);
void procfs_let_go(struct process_ref *ref);

bool procfs_has_ended(const struct process_ref *ref);
/* Of a process that has ended, or UNKNOWN_WAIT_STATUS: before Linux 6.15 it is gone once the
 * parent has collected it. */
int procfs_wait_status(const struct process_ref *ref);

int procfs_owner(pid_t pid, uid_t *uid);
/* Fills in the PID, the kernel's name for the command, and what the cgroup tells. */
void procfs_describe(const struct process_ref *ref, struct process_facts *facts);
/* Finds a Slurm job, a Kubernetes pod and a container in the text of /proc/PID/cgroup. */
void procfs_parse_cgroup(const char *text, struct process_facts *facts);

/* kernel.yama.ptrace_scope, or 0 without Yama. */
unsigned procfs_yama_scope(void);
