/* The input is a configuration file. It is taken whole, or refused with a reason and not at all. */
#include "fuzz.h"

#include "config.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char path[32];
    AUTO_CLOSE int fd = memfd_create("gpud.conf", MFD_CLOEXEC);
    rig_require(write(fd, bytes, size) == (ssize_t)size);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    static struct config config, defaults;
    struct failure failure = {0};
    config_defaults(&config);
    config_defaults(&defaults);
    if (config_read(path, &config, &failure) < 0)
        rig_require(strstr(failure.text, path) && config.session_bytes == defaults.session_bytes &&
                    !*config.socket && config.attach == defaults.attach);
    else
        rig_require(config.session_bytes >= 1 << 20 && config.sessions_per_user > 0 &&
                    config.query_deadline_ms > 0 && (!*config.socket || *config.socket == '/'));
    return 0;
}
