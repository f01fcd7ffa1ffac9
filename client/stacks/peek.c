#include "peek.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define KERNEL_SIGSET_BYTES 8

static atomic_int memory_fd = -1;
static struct stat identity;
_Atomic uint32_t peek_reopenings;

void peek_open(void) {
    AUTO_CLOSE int fd = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    /* Clear of standard streams that the application has closed. */
    int own = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (own >= 0)
        fstat(own, &identity);
    memory_fd = own;
}

/* Applications close descriptors that they did not open, and the number is then reused. */
static bool is_ours(int fd) {
    struct stat now;
    return fstat(fd, &now) == 0 && now.st_ino == identity.st_ino && now.st_dev == identity.st_dev;
}

void peek_close(void) {
    int fd = atomic_exchange(&memory_fd, -1);
    if (is_ours(fd))
        close(fd);
}

bool peek_reopen_if_lost(void) {
    bool lost = memory_fd >= 0 && !is_ours(memory_fd);
    if (lost) {
        peek_open();
        peek_reopenings++;
    }
    return lost;
}

bool peek_is_atomic(void) {
    return memory_fd >= 0;
}

/* The kernel reads the mask before it refuses the operation, so nothing is changed. Every filter
 * allows this call, since glibc makes it. */
bool peek_can_read(uintptr_t address) {
    return address && syscall(SYS_rt_sigprocmask, -1, address, NULL, KERNEL_SIGSET_BYTES) < 0 &&
           errno == EINVAL;
}

bool peek(uintptr_t address, void *out, size_t bytes) {
    int fd = memory_fd;
    /* Not pread, at which a thread can be cancelled. */
    if (fd >= 0)
        return syscall(SYS_pread64, fd, out, bytes, address) == (long)bytes;
    if (address + bytes < address)
        return false;
    for (uintptr_t at = address & -PEEK_PAGE_BYTES; at < address + bytes; at += PEEK_PAGE_BYTES)
        if (!peek_can_read(at))
            return false;
    memcpy(out, (const void *)address, bytes); // NOLINT(performance-no-int-to-ptr)
    return true;
}
