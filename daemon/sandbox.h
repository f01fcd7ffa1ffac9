/* Confines the calling process to computing on the descriptors that it has. Both return 0 or a
 * negative errno, and are called in this order. */
#pragma once

/* Root becomes nobody. */
int sandbox_drop_root(void);
/* A seccomp filter then refuses opening files, making sockets or processes, signalling and all else
 * but reading, replying and memory. The process ends with its parent. */
int sandbox_enter(void);
