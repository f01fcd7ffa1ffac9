#include "endpoint.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

void endpoint_resolve(struct endpoint *endpoint, const char *named_path) {
    if (!named_path)
        named_path = environment_get(ENV_SOCKET);
    endpoint->named = named_path && *named_path;
    endpoint->count = 1;
    snprintf(endpoint->paths[0], PATH_MAX, "%s", endpoint->named ? named_path : SYSTEM_SOCKET);

    const char *runtime = environment_get("XDG_RUNTIME_DIR");
    if (!endpoint->named && runtime && *runtime)
        snprintf(endpoint->paths[endpoint->count++], PATH_MAX, "%s/gpud/gpud.sock", runtime);
}

int endpoint_address(const char *path, struct sockaddr_un *address) {
    size_t length = strlen(path);
    if (length >= sizeof(address->sun_path))
        return -ENAMETOOLONG;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length + 1);
    return 0;
}

static int open_socket(const char *path, struct sockaddr_un *address) {
    int r = endpoint_address(path, address);
    if (r < 0)
        return r;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 ? negative_errno() : fd;
}

/* Only a connect that blocks has a place in line. Trying again and again can fail for ever. */
static int queue_for(int fd, const struct sockaddr_un *address, int64_t patience_ns) {
    struct timeval limit = {patience_ns / NS_PER_S, patience_ns % NS_PER_S / NS_PER_US};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
        fcntl(fd, F_SETFL, 0) < 0)
        return -EAGAIN;
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
        return errno == EINTR ? -EAGAIN : negative_errno();
    return fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : 0;
}

static int connect_to(const char *path, bool trusted, int64_t patience_ns) {
    struct sockaddr_un address;
    AUTO_CLOSE int fd = open_socket(path, &address);
    if (fd < 0)
        return fd;
    int r = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? negative_errno() : 0;
    if (r == -EAGAIN && patience_ns >= NS_PER_US)
        r = queue_for(fd, &address, patience_ns);
    if (r < 0)
        return r;
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return negative_errno();
    if (!trusted && peer.uid != 0 && peer.uid != geteuid())
        return -EPERM;
    return take_fd(&fd);
}

int endpoint_connect(const struct endpoint *endpoint, int64_t patience_ns) {
    int error = -ENOENT;
    for (size_t i = 0; i < endpoint->count; i++) {
        int fd = connect_to(endpoint->paths[i], endpoint->named, patience_ns);
        if (fd >= 0 || fd == -EAGAIN)
            return fd;
        if (error == -ENOENT)
            error = fd;
    }
    return error;
}

static int remove_dead_socket(const char *path) {
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    if (!S_ISSOCK(status.st_mode))
        return -ENOTSOCK;
    AUTO_CLOSE int probe = connect_to(path, true, 0);
    if (probe != -ECONNREFUSED)
        return probe >= 0 || probe == -EAGAIN ? -EADDRINUSE : probe;
    return unlink(path) < 0 ? negative_errno() : 0;
}

int endpoint_listen(const char *path, mode_t mode) {
    struct sockaddr_un address;
    AUTO_CLOSE int fd = open_socket(path, &address);
    if (fd < 0)
        return fd;
    int r = remove_dead_socket(path);
    if (r < 0)
        return r;
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || chmod(path, mode) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return negative_errno();
    return take_fd(&fd);
}

static const char *const inspection_letters[] = {"", "d", "s", "k", "i"};

/* Options are letters, so that an older library passes over those it does not know. */
void ticket_format(const struct ticket *ticket, char text[TICKET_MAX_BYTES]) {
    char stacks[16] = "";
    if (ticket->options.stack_interval)
        snprintf(stacks, sizeof(stacks), "t%" PRIu32, ticket->options.stack_interval);
    snprintf(text, TICKET_MAX_BYTES, "%" PRIu64 ":%" PRIx64 ":%s%s%s%s%s%s%s%s", ticket->session,
             ticket->token, ticket->options.all_api_calls ? "a" : "",
             ticket->options.profiler_range ? "p" : "", ticket->options.arguments ? "c" : "",
             ticket->options.always_release ? "r" : "", ticket->options.wait_when_full ? "w" : "",
             ticket->options.whole_graphs ? "g" : "",
             inspection_letters[ticket->options.inspection], stacks);
}

int ticket_parse(const char *text, struct ticket *ticket) {
    struct ticket parsed = {.options = GPUD__OPTIONS__INIT};
    char *end;
    parsed.session = strtoull(text, &end, 10);
    if (*end != ':' || parsed.session == 0)
        return -EINVAL;
    parsed.token = strtoull(end + 1, &end, 16);
    if (*end != ':')
        return -EINVAL;
    parsed.options.all_api_calls = strchr(end, 'a') != NULL;
    parsed.options.profiler_range = strchr(end, 'p') != NULL;
    parsed.options.arguments = strchr(end, 'c') != NULL;
    parsed.options.always_release = strchr(end, 'r') != NULL;
    parsed.options.wait_when_full = strchr(end, 'w') != NULL;
    parsed.options.whole_graphs = strchr(end, 'g') != NULL;
    for (size_t i = 1; i < ARRAY_SIZE(inspection_letters); i++)
        if (strstr(end, inspection_letters[i]))
            parsed.options.inspection = (Gpud__Inspection)i;
    const char *stacks = strchr(end, 't');
    if (stacks)
        parsed.options.stack_interval = (uint32_t)strtoul(stacks + 1, NULL, 10);
    *ticket = parsed;
    return 0;
}
