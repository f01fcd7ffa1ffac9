/* Work for a user that blocks, and so is done on libuv's pool. That has four threads: one user,
 * however much they ask for, leaves the others a share. */
#pragma once

#include "connection.h"
#include "failure.h"

/* The first member of the caller's own struct. */
struct errand {
    int (*run)(struct errand *errand); /* on the pool */
    /* On the loop, once, to answer and to free it. `asker` is NULL if there is none any more. A
     * failure has been sent to the asker already, who is then NULL too. */
    void (*finish)(struct errand *errand, struct connection *asker);
    uint64_t asker_id;
    const struct config *config;
    int result;
    struct failure failure;

    /* errands.c's. */
    STAILQ_ENTRY(errand) link;
    struct account *account;
    uv_loop_t *loop;
    uv_work_t work;
    bool only_for_asker;
};

/* The connection waits for it. It is not run if that has closed before its turn. */
void errand_begin_for(struct connection *asker, struct errand *errand);
/* It is run in any case. */
void errand_begin(struct daemon *daemon, uid_t uid, struct errand *errand);
