#include "sealed_copy.h"

#include "base.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define STEP_BYTES (16 << 20)

int sealed_copy(const char *path) {
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int copy =
        file < 0 ? -1 : memfd_create(basename(path), MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (copy < 0)
        return negative_errno();
    ssize_t copied;
    while ((copied = sendfile(copy, file, NULL, STEP_BYTES)) > 0)
        continue;
    if (copied < 0 ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return negative_errno();
    return take_fd(&copy);
}
