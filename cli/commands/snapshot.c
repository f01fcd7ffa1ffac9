#include "commands.h"

#include "message.h"
#include "output_file.h"
#include "study/scope.h"
#include "summary.h"

#include <inttypes.h>
#include <string.h>

#define HOW "gpuctl watch add --attach --record 30s starts one"

static bool has_pid(const Gpud__WatchedJob *job, uint32_t pid) {
    for (size_t i = 0; i < job->n_pids; i++)
        if (job->pids[i] == pid)
            return true;
    return false;
}

/* Sets the recorder of each job that is not chosen to 0. `pids` ends with a 0. */
static int choose(const struct arguments *arguments, const uint32_t *pids,
                  const Gpud__WatchList *list, struct failure *failure) {
    size_t count = 0;
    for (size_t i = 0; i < list->n_jobs; i++) {
        Gpud__WatchedJob *job = list->jobs[i];
        bool named = !*pids;
        for (const uint32_t *pid = pids; *pid; pid++)
            named |= has_pid(job, *pid);
        if (!named || (arguments->job && !name_matches(arguments->job, job->job)))
            job->recorder = 0;
        count += job->recorder != 0;
    }
    for (const uint32_t *pid = pids; *pid; pid++) {
        bool found = false;
        for (size_t i = 0; i < list->n_jobs; i++)
            found |= list->jobs[i]->recorder && has_pid(list->jobs[i], *pid);
        if (!found)
            return fail(failure, -ESRCH,
                        "process %" PRIu32
                        " has no flight recorder%s; gpuctl watch lists those that do, and " HOW,
                        *pid, arguments->job ? " in that job" : "");
    }
    if (!count)
        return fail(failure, -ESRCH, "no job %s has a flight recorder; " HOW,
                    arguments->job ? "of that name" : "of yours");
    if (count > 1 && arguments->output && !strstr(arguments->output, "%p"))
        return fail(failure, -EINVAL,
                    "that is %zu jobs; choose one by PID or --job, or put %%p in the file's name",
                    count);
    return 0;
}

static int save(struct home *home, const Gpud__WatchedJob *job, const struct arguments *arguments) {
    if (*job->note)
        say("job %s: %s", job->job, job->note);
    struct failure failure;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    Gpud__SnapshotRequest request = GPUD__SNAPSHOT_REQUEST__INIT;
    request.recorder = job->recorder;
    say_progress("waiting for the latest records");
    if (daemon_link_call(&home->link, MESSAGE(SNAPSHOT_REQUEST, snapshot_request, &request),
                         GPUD__MESSAGE__BODY_SESSION_INFO, &reply, NULL, &failure) < 0)
        return say_failure(&failure);
    say_progress(NULL);
    printf("%" PRIu64 "\n", reply->session_info->id);
    fflush(stdout);
    return summary_deliver(home, reply->session_info, arguments);
}

int command_snapshot(const struct arguments *arguments) {
    AUTO_FREE uint32_t *pids = arguments_pids(arguments);
    if (!pids)
        return EXIT_USAGE;
    struct failure failure;
    AUTO_HOME struct home home = NO_HOME;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    Gpud__WatchRequest request = GPUD__WATCH_REQUEST__INIT;
    if ((arguments->output && output_file_check(arguments->output, &failure) < 0) ||
        daemon_link_open(&home.link, arguments->socket, &failure) < 0 ||
        daemon_link_call(&home.link, MESSAGE(WATCH_REQUEST, watch_request, &request),
                         GPUD__MESSAGE__BODY_WATCH_LIST, &reply, NULL, &failure) < 0 ||
        choose(arguments, pids, reply->watch_list, &failure) < 0)
        return say_failure(&failure);

    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < reply->watch_list->n_jobs; i++)
        if (reply->watch_list->jobs[i]->recorder)
            status |= save(&home, reply->watch_list->jobs[i], arguments);
    return status;
}
