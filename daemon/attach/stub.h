/* The code that the helper copies into the target, and what the two agree on.
 *
 * A borrowed thread saves its registers (arch.h), starts a new thread, and goes back to where it
 * was, with no help from outside. The new thread makes a socket, waits for the helper to send the
 * library over it, loads that, and hands it the socket. If the helper dies, that wait ends after
 * STUB_PATIENCE_S and the thread with it.
 *
 * In the target the parameters lie directly before the code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STUB_SECTION "gpud_stub"
#define STUB_PATIENCE_S 5
#define STUB_PARAMETER_BYTES 88

/* While the stub runs. Faults and glibc's signal for setuid must get through. */
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define STUB_BLOCKED_SIGNALS                                                                \
    (~(SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | \
       SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(33)))

/* An address in the target, which only the stub may call. */
#define STUB_FUNCTION(result, name, ...) \
    union {                              \
        uint64_t name##_address;         \
        result (*name)(__VA_ARGS__);     \
    }

struct stub_parameters {
    /* Where a thread goes on whose return was redirected. It is written only once, since nobody
     * knows when that thread will come. */
    uint64_t redirected_return;
    STUB_FUNCTION(long, syscall, long number, ...);
    STUB_FUNCTION(int *, errno_location, void);
    STUB_FUNCTION(int, pthread_create, uint64_t *, const void *, void *(*)(void *), const void *);
    STUB_FUNCTION(int, pthread_detach, uint64_t);
    STUB_FUNCTION(void *, dlopen, const char *, int);
    STUB_FUNCTION(void *, dlsym, void *, const char *);
    STUB_FUNCTION(char *, dlerror, void);
    uint64_t secret; /* tells the helper from whoever else might answer */
    /* An abstract address to connect to. With a family of 0 the thread makes a pair of sockets, and
     * shows the secret and the other end as the last two arguments of its wait. */
    struct stub_address {
        uint16_t family;
        char name[6];
    } address;
    uint64_t mark; /* tells a stub from padding */
};

_Static_assert(sizeof(struct stub_parameters) == STUB_PARAMETER_BYTES, "the assembly relies on it");

/* How a borrowed thread goes on. */
enum resumption {
    RESUME_RETURN, /* from a redirected return: the stub finds the signal mask itself */
    RESUME_CODE,
    RESUME_CALL_UNLESS_HANDLED,    /* at a system call that any signal handler would have ended */
    RESUME_CALL_UNLESS_INTERRUPTED /* at one that only handlers without SA_RESTART end */
};

/* On the borrowed thread's stack. */
struct stub_record {
    uint64_t signal_mask;
    uint64_t resumption;
    uint64_t address;
};

/* The helper's one message, which carries the library. It is answered by a NUL from the library, or
 * by the text of an error. */
struct stub_greeting {
    uint64_t secret;
    char soname[16];
    char entry[16];
    char path[40]; /* the stub writes the descriptor's number over its end */
};

/* Returns whether a signal that came meanwhile ends the system call. */
bool stub_divert(const struct stub_parameters *parameters, struct stub_record *record);

extern const uint8_t __start_gpud_stub[];
extern const uint8_t __stop_gpud_stub[];
