#include "commands.h"

#include "message.h"
#include "output_file.h"
#include "summary.h"

/* With no daemon there is nothing to stop, but a session can still be summarised and saved. */
static int deliver_stored(struct home *home, const struct arguments *arguments) {
    struct failure failure;
    AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
    if (home_find(home, arguments->session, &list, &failure) < 0)
        return say_failure(&failure);
    return summary_deliver(home, list.sessions[0], arguments);
}

int command_stop(const struct arguments *arguments) {
    if ((arguments->count > 0) == (arguments->session != 0))
        return say_usage("stop", "give either PIDs or --session");
    if (arguments->count && arguments->state_dir)
        return say_usage("stop", "--state-dir goes with --session");
    AUTO_FREE uint32_t *pids = arguments_pids(arguments);
    if (!pids)
        return EXIT_USAGE;

    struct failure failure;
    if (arguments->output && output_file_check(arguments->output, &failure) < 0) {
        say("%s; the session was left as it is", failure.text);
        return EXIT_FAILURE;
    }
    AUTO_HOME struct home home = NO_HOME;
    if ((arguments->session ? home_open(&home, arguments, &failure)
                            : daemon_link_open(&home.link, arguments->socket, &failure)) < 0)
        return say_failure(&failure);
    if (*home.directory)
        return deliver_stored(&home, arguments);

    Gpud__StopRequest request = GPUD__STOP_REQUEST__INIT;
    request.session = arguments->session;
    request.n_pids = (size_t)arguments->count;
    request.pids = pids;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    say_progress("stopping");
    int r = daemon_link_call(&home.link, MESSAGE(STOP_REQUEST, stop_request, &request),
                             GPUD__MESSAGE__BODY_SESSION_INFO, &reply, NULL, &failure);
    if (r == -ESRCH) {
        say("%s; if its session has ended by itself, find it with gpuctl sessions, and use gpuctl "
            "stop --session ID",
            failure.text);
        return EXIT_FAILURE;
    }
    return r < 0 ? say_failure(&failure) : summary_deliver(&home, reply->session_info, arguments);
}
