/* Confines the calling process to computing on the descriptors that it has. */
#pragma once

/* Root becomes nobody, and a seccomp filter refuses opening files, making sockets or processes,
 * signalling and all else but reading, replying and memory. Returns 0 or a negative errno. */
int sandbox_enter(void);
