/* The processes that `gpuctl ps` lists: those that are connected, and those that use a GPU. Of
 * another user's, a caller learns only what nvidia-smi would show. */
#pragma once

#include "connection.h"
#include "device/survey.h"

struct process_entry {
    Gpud__ProcessInfo info;
    uint32_t gpus[MAX_GPUS];
};

/* Returns false if the process is neither. The entry borrows from its connection. */
bool process_list_describe(const struct connection *caller, const struct survey *survey, pid_t pid,
                           struct process_entry *entry);
void process_list_begin(struct connection *connection, const Gpud__ProcessesRequest *request);
