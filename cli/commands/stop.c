#include "commands.h"

#include "message.h"
#include "output_file.h"
#include "selection.h"
#include "summary.h"

/* With no daemon there is nothing to stop, but a session can still be summarised and saved. */
static int deliver_stored(struct home *home, const struct arguments *arguments) {
    struct failure failure;
    AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
    if (home_find(home, arguments->session, &list, &failure) < 0)
        return say_failure(&failure);
    return summary_deliver(home, list.sessions[0], arguments);
}

/* If none of them is recording, their session may have ended by itself, and the daemon finds it. */
static int choose_recording(struct daemon_link *link, const struct arguments *arguments,
                            struct selection *targets, struct failure *failure) {
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    int r = selection_list(link, &reply, failure);
    if (r == 0)
        r = selection_apply(arguments, reply->process_list, false, targets, failure);
    size_t count = 0;
    for (size_t i = 0; i < targets->count && r == 0; i++)
        if (selection_find(reply->process_list, targets->pids[i])->session)
            targets->pids[count++] = targets->pids[i];
    targets->count = count ? count : targets->count;
    return r;
}

int command_stop(const struct arguments *arguments) {
    bool by_process = arguments->count || arguments->gpus || arguments->match || arguments->cgroup;
    if (by_process == (arguments->session != 0) || (arguments->tree && !by_process))
        return say_usage("stop", "give either PIDs or --session, or choose as for start");
    if (by_process && arguments->state_dir)
        return say_usage("stop", "--state-dir goes with --session");
    struct selection targets;
    if (!selection_parse(arguments, &targets))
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

    if (selection_is_asked(arguments) &&
        choose_recording(&home.link, arguments, &targets, &failure) < 0)
        return say_failure(&failure);

    Gpud__StopRequest request = GPUD__STOP_REQUEST__INIT;
    request.session = arguments->session;
    request.n_pids = targets.count;
    request.pids = targets.pids;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    say_progress("stopping");
    int r = daemon_link_call(&home.link, MESSAGE(STOP_REQUEST, stop_request, &request),
                             GPUD__MESSAGE__BODY_SESSION_INFO, &reply, NULL, &failure);
    if (r == -ESRCH) {
        say("%s; if it was started with --tree, add that, or else find its session with gpuctl "
            "sessions, and use gpuctl "
            "stop --session ID",
            failure.text);
        return EXIT_FAILURE;
    }
    return r < 0 ? say_failure(&failure) : summary_deliver(&home, reply->session_info, arguments);
}
