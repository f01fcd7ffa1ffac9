#include "commands.h"

#include "findings.h"
#include "message.h"
#include "private_daemon.h"
#include "selection.h"

/* With no daemon, one of our own shows what a user's daemon could do. */
static int reach_daemon(const struct arguments *arguments, struct private_daemon *own,
                        struct daemon_link *link, struct findings *findings,
                        struct failure *failure) {
    struct failure absence;
    if (daemon_link_open(link, arguments->socket, &absence) == 0)
        return 0;
    findings_add(findings, "daemon", STATUS_PROBLEM,
                 "systemctl enable --now gpud-profiler.socket, or run gpud; gpuctl run needs none",
                 "%s", absence.text);
    return private_daemon_start(own, NULL, link, failure);
}

static int examine(const struct arguments *arguments, uint32_t pid, struct private_daemon *own,
                   struct findings *findings, struct failure *failure) {
    AUTO_UNLINK struct daemon_link link = NO_DAEMON_LINK;
    Gpud__DoctorRequest request = GPUD__DOCTOR_REQUEST__INIT;
    request.pid = pid;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    int r = reach_daemon(arguments, own, &link, findings, failure);
    if (r == 0)
        r = daemon_link_call(&link, MESSAGE(DOCTOR_REQUEST, doctor_request, &request),
                             GPUD__MESSAGE__BODY_CHECKUP, &reply, NULL, failure);
    if (r < 0 || !reply)
        return r;

    char children[400] = "";
    AUTO_MESSAGE Gpud__Message *list = NULL;
    if (pid && selection_list(&link, true, &list, failure) == 0)
        selection_gpu_children(list->process_list, pid, children, sizeof(children));
    if (!own->pid)
        findings_add(findings, "daemon", STATUS_OK, NULL, "it answers, and runs as %s",
                     reply->checkup->daemon_uid ? "an ordinary user" : "root");
    findings_of_checkup(findings, reply->checkup, children);
    return 0;
}

int command_doctor(const struct arguments *arguments) {
    if (arguments->count > 1)
        return say_usage("doctor", "give one PID, or none to check the node");
    AUTO_FREE uint32_t *pids = arguments_pids(arguments);
    if (!pids)
        return EXIT_USAGE;

    struct failure failure;
    struct private_daemon own = {0};
    struct findings findings = {0};
    say_progress("looking");
    int r = examine(arguments, pids[0], &own, &findings, &failure);
    say_progress(NULL);
    private_daemon_stop(&own);
    if (findings.count)
        findings_print(&findings, arguments->format);
    if (r < 0)
        return say_failure(&failure);
    return findings_has_problem(&findings) ? EXIT_FAILURE : EXIT_SUCCESS;
}
