#include "commands.h"

#include "message.h"
#include "trace.h"
#include "units.h"

static int remove_session(struct home *home, uint64_t id, struct failure *failure) {
    if (*home->directory) {
        AUTO_LIST Gpud__SessionList list = GPUD__SESSION_LIST__INIT;
        int r = home_find(home, id, &list, failure);
        return r < 0 ? r : catalogue_remove_ended(home->directory, list.sessions[0], failure);
    }
    Gpud__RemoveRequest request = GPUD__REMOVE_REQUEST__INIT;
    request.session = id;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    return daemon_link_call(&home->link, MESSAGE(REMOVE_REQUEST, remove_request, &request),
                            GPUD__MESSAGE__BODY_DONE, &reply, NULL, failure);
}

int command_rm(const struct arguments *arguments) {
    if (arguments->count == 0)
        return say_usage("rm", "name a session by its id, as gpuctl sessions shows it");
    uint64_t id;
    for (int i = 0; i < arguments->count; i++)
        if (units_parse_count(arguments->words[i], INT64_MAX, &id) < 0)
            return say_usage("rm", "'%s' is not a session's id", arguments->words[i]);

    struct failure failure;
    AUTO_HOME struct home home = NO_HOME;
    if (home_open(&home, arguments, &failure) < 0)
        return say_failure(&failure);
    int status = EXIT_SUCCESS;
    for (int i = 0; i < arguments->count; i++) {
        units_parse_count(arguments->words[i], INT64_MAX, &id);
        if (remove_session(&home, id, &failure) < 0)
            status = say_failure(&failure);
    }
    return status;
}
