#include "commands.h"

#include "daemon_link.h"
#include "message.h"

static int by_pid(const void *left, const void *right) {
    uint32_t a = (*(Gpud__ProcessInfo *const *)left)->pid;
    uint32_t b = (*(Gpud__ProcessInfo *const *)right)->pid;
    return (a > b) - (a < b);
}

static const char *cupti_word(Gpud__CuptiState state) {
    return state == GPUD__CUPTI_STATE__CUPTI_TRACING ? "on"
           : state == GPUD__CUPTI_STATE__CUPTI_HELD  ? "held"
                                                     : "off";
}

int command_ps(const struct arguments *arguments) {
    struct failure failure;
    Gpud__ProcessesRequest request = GPUD__PROCESSES_REQUEST__INIT;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    if (daemon_ask(arguments->socket, MESSAGE(PROCESSES_REQUEST, processes_request, &request),
                   GPUD__MESSAGE__BODY_PROCESS_LIST, &reply, &failure) < 0)
        return say_failure(&failure);

    Gpud__ProcessList *list = reply->process_list;
    if (list->n_processes)
        qsort(list->processes, list->n_processes, sizeof(Gpud__ProcessInfo *), by_pid);
    struct listing *listing = listing_new(stdout, (struct listing_style){arguments->format, true});
    LISTING_COLUMNS(listing, "pid", "user", "command", "reach", "state", "session", "cupti",
                    "note");
    for (size_t i = 0; i < list->n_processes; i++) {
        const Gpud__ProcessInfo *process = list->processes[i];
        LISTING_ROW(listing, cell_integer(process->pid), cell_user(process->uid),
                    cell_text(process->command), cell_text("library"),
                    cell_text(process->session ? "recording" : "idle"),
                    cell_unless((int64_t)process->session, 0),
                    cell_text(cupti_word(process->cupti)),
                    cell_text(*process->detail ? process->detail : NULL));
    }
    listing_finish(listing, true);
    return EXIT_SUCCESS;
}
