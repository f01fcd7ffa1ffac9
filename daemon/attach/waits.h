/* What a system call says about the thread that is in it: whether it may be stopped unnoticed, and
 * whether an allocator could have made the call with its locks held. */
#pragma once

#include "arch.h"

enum wait_kind {
    WAIT_NONE,   /* it says nothing */
    WAIT_PLAIN,  /* glibc holds none of the locks that matter there, but another allocator might */
    WAIT_OUTSIDE /* for something that no allocator waits for */
};

/* Lower is better. */
enum disturbance {
    DISTURBS_NOTHING,
    DISTURBS_WORK,    /* the thread is running */
    DISTURBS_TIMEOUT, /* the call's time limit starts afresh */
    DISTURBS_RESULT   /* it might return early: such a thread is never stopped */
};

/* `direct` if the application made the call itself, and not one of glibc's locks. */
enum wait_kind wait_kind_of(const struct system_call *call, bool direct);
/* Of stopping a thread that sleeps in the call, whatever it reads from. */
enum disturbance wait_disturbance(const struct system_call *call);
/* The descriptor that the call reads from, or -1. */
int wait_read_descriptor(const struct system_call *call);
