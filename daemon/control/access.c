#include "access.h"

#include "members.h"

#include <inttypes.h>
#include <string.h>

bool access_takes_pids(struct connection *connection, size_t count) {
    if (count > MAX_PIDS)
        connection_send_error(connection, -E2BIG, "a request may name at most %d processes",
                              MAX_PIDS);
    else if (count && connection->inner_pid &&
             connection->inner_pid != connection->peer.process.pid)
        connection_send_error(connection, -EXDEV,
                              "gpuctl is in another PID namespace than the daemon, where its PIDs "
                              "name other processes; run both on the same side of the container");
    else
        return true;
    return false;
}

int access_hold(const struct peer *caller, uint32_t pid, struct process_ref *process,
                struct failure *failure) {
    int r = pid == 0 || pid > INT_MAX ? -ESRCH : procfs_hold((pid_t)pid, process);
    if (r == -EINVAL)
        return fail(failure, r, "is a thread; give the PID of its process");
    if (r == -ESRCH)
        return fail(failure, r, "does not exist, or has ended");
    if (r < 0)
        return fail(failure, r, "cannot be opened: %s", strerror(-r));

    uid_t owner = 0;
    if (procfs_owner((pid_t)pid, &owner) == 0 && peer_may_touch(caller, owner))
        return 0;
    procfs_let_go(process);
    return fail(failure, -EPERM,
                "belongs to another user; only that user or an administrator may trace it");
}

int access_check_free(const struct peer *caller, pid_t pid, struct failure *failure) {
    const struct session *other = members_session_of(pid);
    if (other && other->state == SESSION_OPENING)
        return fail(failure, -EALREADY, "is already in a session that is just starting");
    if (other && other->state != SESSION_SEALING && !peer_may_touch(caller, other->uid))
        return fail(failure, -EALREADY, "is being traced by an administrator; try again later");
    if (other && other->state <= SESSION_RECORDING && !other->stop_wanted)
        return fail(failure, -EALREADY, "is already in session %" PRIu64 "; stop that first",
                    other->id);
    if (other && other->state != SESSION_SEALING)
        return fail(failure, -EALREADY, "is in session %" PRIu64 ", which is stopping; try again",
                    other->id);
    return 0;
}
