/* The Python interpreter of this process, and where its structures keep what a stack needs. The
 * only functions of it that are called need no lock. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Offsets in bytes, from CPython's headers for x86-64. Those that a version lacks are 0. */
struct python_layout {
    uint8_t minor;
    uint8_t heading;  /* how much longer objects' headers are, in a build without the GIL */
    uint8_t current;  /* in a thread's state: its frame, or else its `c_frame` */
    int8_t c_frame;   /* there, the frame; -1 if there is no such step */
    uint8_t previous; /* in a frame */
    uint8_t code;
    uint8_t instruction; /* an address; but in 3.10, an index */
    uint8_t owner;
    uint8_t copy;    /* which of the threads' copies of the code it runs */
    uint8_t version; /* in a code object: a number that no other has */
    uint8_t first_line;
    uint8_t file;
    uint8_t name;
    uint8_t lines;
    uint8_t first_traced; /* the index of the first instruction after the prologue */
    uint8_t copies;
    uint8_t instructions; /* also its size without them */
    uint8_t ascii_text;   /* in a string */
    uint8_t other_text;
    uint8_t kind_bit;
};

/* Before `heading` is added. */
#define PYTHON_TYPE 8
#define PYTHON_SIZE 16

struct interpreter {
    const struct python_layout *layout;
    void *(*own_state)(void);
    int (*is_running)(void); /* it says no before it frees other threads' frames */
};

/* For the start of a session, when no thread is taking a stack. */
void interpreter_forget(void);
/* For module_list_find, under client_lock. Returns whether the object is a CPython that can be
 * read, and the first in this session. */
bool interpreter_recognise(const struct dl_phdr_info *object);
/* NULL until that has been so. */
const struct interpreter *interpreter_get(void);

/* Whether this is the type of code objects, with the size that the layout expects. The first answer
 * comes from reading it. */
bool interpreter_is_code_type(uintptr_t type);
/* Whether that has been found, so that the layout is known to be right. */
bool interpreter_is_proven(void);
/* For a frame of the calling thread that made no sense. */
void interpreter_doubt(void);
/* For the library's thread: says in the trace, once, why there are no Python frames. */
void interpreter_report(void);
