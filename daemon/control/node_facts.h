/* Fetches what the node has, for a request that needs it: a survey of its GPUs, and its CUPTI.
 * Callers share one thread of libuv's pool, and a driver that hangs delays them only for seconds.
 */
#pragma once

#include "daemon.h"
#include "device/survey.h"

struct node_facts {
    struct survey survey;
    char cupti[PATH_MAX]; /* the newest that the driver can run, or empty */
    int cupti_major;
};

/* `done` is called once, later, with facts that are newer than this call and last until it returns.
 */
void node_facts_fetch(struct daemon *daemon,
                      void (*done)(void *context, const struct node_facts *facts), void *context);
