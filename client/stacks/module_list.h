/* The programs and libraries that this session's stacks have passed through, and the handing of
 * their files to the daemon. The process opens them itself, so they are the right ones in any
 * container, and the daemon needs no right to read them. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

enum module_role {
    ROLE_OTHER,
    ROLE_DRIVER, /* libcuda */
    ROLE_INTERPRETER
};

/* It does not change once it is listed. */
struct module {
    uint32_t number;
    enum module_role role;
    uintptr_t bias; /* what the loader added to the file's addresses */
    char path[1024];
    bool is_program;
    uint32_t heading_bytes; /* the start of its file, by which that is recognised */
    uint64_t heading_hash;
    uint8_t build_id[20];
    uint8_t build_id_bytes;
};

/* For the start of a session, when no thread is taking a stack. */
void module_list_reset(void);
/* For a visitor of loaded_visit. Returns NULL if there are too many. */
const struct module *module_list_note(const struct dl_phdr_info *object);
/* For a number that module_list_note gave, once that is in a stack that is sent. */
const struct module *module_list_want(uint32_t number);

/* For the library's thread: lends `send` the file of each that is newly wanted. */
void module_list_hand_over(void (*send)(uint32_t module, int fd));
