#include "commands.h"

#include "message.h"
#include "trace.h"

/* A session that no daemon has sealed yet is still listed as recording. */
static const char *true_state(const struct home *home, const Gpud__SessionInfo *session) {
    char path[PATH_MAX];
    catalogue_store_path(home->directory, session->id, "", path);
    bool abandoned =
        *home->directory && session_info_is_recording(session) && !store_has_writer(path);
    return abandoned ? STATE_INTERRUPTED : session->state;
}

static const char *origin_word(Gpud__Origin origin) {
    static const char *const words[] = {"user", "window", "recorder", "snapshot"};
    return (size_t)origin < ARRAY_SIZE(words) ? words[origin] : NULL;
}

static void print_sessions(const struct home *home, const Gpud__SessionList *list,
                           enum format format) {
    struct listing *listing = listing_new(stdout, (struct listing_style){format, true});
    LISTING_COLUMNS(listing, "id", "user", "state", "start_ns", "duration_ns", "size_bytes",
                    "command", "note", "origin", "job", "reason");
    for (size_t i = 0; i < list->n_sessions; i++) {
        const Gpud__SessionInfo *session = list->sessions[i];
        LISTING_ROW(
            listing, cell_integer((int64_t)session->id), cell_user(session->uid),
            cell_text(true_state(home, session)), cell_integer(session->start_epoch_ns),
            session->end_epoch_ns ? cell_integer(session->end_epoch_ns - session->start_epoch_ns)
                                  : NULL_CELL,
            cell_integer((int64_t)session->bytes), cell_text(session->command),
            cell_text(*session->note ? session->note : NULL),
            cell_text(origin_word(session->origin)), cell_text(*session->job ? session->job : NULL),
            cell_text(*session->reason ? session->reason : NULL));
    }
    listing_finish(listing, true);
}

int command_sessions(const struct arguments *arguments) {
    struct failure failure;
    AUTO_HOME struct home home = NO_HOME;
    if (home_open(&home, arguments, &failure) < 0)
        return say_failure(&failure);

    AUTO_LIST Gpud__SessionList stored = GPUD__SESSION_LIST__INIT;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    Gpud__SessionsRequest request = GPUD__SESSIONS_REQUEST__INIT;
    request.with_windows = arguments->all;
    unsigned kinds = LIST_KEPT | LIST_RECORDERS | (arguments->all ? LIST_WINDOWS : 0);
    int r =
        *home.directory
            ? catalogue_list(home.directory, ANY_USER, 0, kinds, &stored, &failure)
            : daemon_link_call(&home.link, MESSAGE(SESSIONS_REQUEST, sessions_request, &request),
                               GPUD__MESSAGE__BODY_SESSION_LIST, &reply, NULL, &failure);
    if (r < 0)
        return say_failure(&failure);
    print_sessions(&home, reply ? reply->session_list : &stored, arguments->format);
    return EXIT_SUCCESS;
}
