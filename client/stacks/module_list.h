/* The programs and libraries that this session's stacks have passed through, and the handing of
 * their files to the daemon. The process opens them itself, so they are the right ones in any
 * container, and the daemon needs no right to read them. */
#pragma once

#include "base.h"

#include <link.h>
#include <stdatomic.h>

enum module_role {
    ROLE_OTHER,
    ROLE_DRIVER, /* libcuda */
    ROLE_INTERPRETER
};

struct module {
    uint32_t number;
    enum module_role role;
    struct dl_phdr_info object; /* without its name */
    char path[1024];

    /* The rest is module_list.c's. */
    uintptr_t start;
    uintptr_t end;
    uintptr_t heading; /* the start of its file, by which both that and the module are recognised */
    uint64_t heading_hash;
    uint32_t heading_bytes;
    uint8_t build_id[20];
    uint8_t build_id_bytes;
    bool is_program;
    atomic_bool has_role;
    atomic_bool gone;
};

/* It changes when what was found for an address may no longer be so. */
extern _Atomic uint32_t module_list_epoch HIDDEN;

/* For the thread that runs sessions: at the start of one, when no thread is taking a stack, and
 * then now and again. */
void module_list_reset(void);
void module_list_tick(void);

/* For an address on the caller's stack, which keeps its module loaded. It never waits for the
 * loader, whose lock may be held by a thread that waits for the caller's GIL. Returns NULL if the
 * address is in no module, or there are too many. */
const struct module *module_list_find(uintptr_t address);
/* For a number that module_list_find gave, once that is in a stack that is sent. */
const struct module *module_list_want(uint32_t number);

/* For the library's thread: lends `send` the file of each that is newly wanted. */
void module_list_hand_over(void (*send)(uint32_t module, int fd));
