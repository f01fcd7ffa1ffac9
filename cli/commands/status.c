#include "commands.h"

#include "daemon_link.h"
#include "message.h"

int command_status(const struct arguments *arguments) {
    struct failure failure;
    Gpud__StatusRequest request = GPUD__STATUS_REQUEST__INIT;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    if (daemon_ask(arguments->socket, MESSAGE(STATUS_REQUEST, status_request, &request),
                   GPUD__MESSAGE__BODY_STATUS, &reply, &failure) < 0)
        return say_failure(&failure);

    const Gpud__Status *status = reply->status;
    struct listing *listing = listing_new(stdout, (struct listing_style){arguments->format, true});
    LISTING_COLUMNS(listing, "release", "pid", "user", "uptime_ns", "processes", "recording",
                    "stored_bytes", "limit_bytes", "max_age_ns", "state_dir");
    LISTING_ROW(
        listing, cell_text(status->release), cell_integer(status->pid), cell_user(status->uid),
        cell_integer((int64_t)status->uptime_ms * NS_PER_MS), cell_integer(status->processes),
        cell_integer(status->recording_sessions), cell_integer((int64_t)status->stored_bytes),
        cell_integer((int64_t)status->size_limit_bytes),
        cell_integer((int64_t)status->max_age_ms * NS_PER_MS), cell_text(status->state_dir));
    listing_finish(listing, true);
    return EXIT_SUCCESS;
}
