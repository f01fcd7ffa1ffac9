#include "process_list.h"

#include "attacher.h"
#include "gpu_list.h"
#include "log.h"
#include "members.h"
#include "node_facts.h"
#include "watch/watch.h"

static bool is_visible(const struct connection *other, const struct connection *caller) {
    return other->traceable && peer_may_touch(&caller->peer, other->peer.uid);
}

static void describe_connected(const struct connection *other, Gpud__ProcessInfo *info) {
    info->uid = other->peer.uid;
    info->command = (char *)other->command;
    const struct session *session = other->member ? member_session(other->member) : NULL;
    info->session = session && !session->patron ? session->id : 0;
    info->recorder = session && session->origin == GPUD__ORIGIN__ORIGIN_RECORDER ? session->id : 0;
    info->rule = (char *)watch_rule_of(other);
    info->cupti = other->cupti;
    info->detail = (char *)other->cupti_detail;
    info->reach = other->attached ? GPUD__REACH__REACH_ATTACHED : GPUD__REACH__REACH_LIBRARY;
}

static void describe_unconnected(const struct connection *caller, Gpud__ProcessInfo *info) {
    uid_t owner;
    const char *obstacle = attach_ban(&caller->daemon->config, &caller->peer);
    info->uid = UNKNOWN_UID;
    if (procfs_owner((pid_t)info->pid, &owner) < 0)
        obstacle = "it is outside the daemon's PID namespace, or has just ended";
    else if (!peer_may_touch(&caller->peer, owner))
        obstacle = "it is another user's";
    else
        info->uid = owner;
    info->reach = obstacle ? GPUD__REACH__REACH_NONE : GPUD__REACH__REACH_ATTACH;
    info->detail = obstacle ? (char *)obstacle : "";
}

/* `other` may be NULL. */
static void describe(const struct connection *caller, const struct survey *survey, pid_t pid,
                     const struct connection *other, struct process_entry *entry) {
    Gpud__ProcessInfo *info = &entry->info;
    gpud__process_info__init(info);
    info->pid = (uint32_t)pid;
    if (other)
        describe_connected(other, info);
    else
        describe_unconnected(caller, info);

    const struct gpu_process *process = survey_find(survey, pid);
    info->gpus = entry->gpus;
    info->gpu_bytes = process ? process->bytes : 0;
    for (uint32_t gpu = 0; gpu < MAX_GPUS && process; gpu++)
        if (process->gpus >> gpu & 1)
            info->gpus[info->n_gpus++] = gpu;
}

static const struct connection *find_visible(const struct connection *caller, pid_t pid) {
    const struct connection *other;
    LIST_FOREACH (other, &connections, link)
        if (other->peer.process.pid == pid && is_visible(other, caller))
            break;
    return other;
}

bool process_list_describe(const struct connection *caller, const struct survey *survey, pid_t pid,
                           struct process_entry *entry) {
    const struct connection *other = find_visible(caller, pid);
    describe(caller, survey, pid, other, entry);
    return other || survey_find(survey, pid);
}

static void answer(struct connection *connection, const struct survey *survey,
                   struct gpu_list *gpus) {
    size_t room = survey->process_count + 1;
    const struct connection *other;
    LIST_FOREACH (other, &connections, link)
        room++;
    AUTO_FREE struct process_entry *entries = must_allocate(room * sizeof(*entries));
    AUTO_FREE Gpud__ProcessInfo **pointers = must_allocate(room * sizeof(Gpud__ProcessInfo *));

    size_t count = 0;
    LIST_FOREACH (other, &connections, link)
        if (is_visible(other, connection))
            describe(connection, survey, other->peer.process.pid, other, &entries[count++]);
    for (size_t i = 0; i < survey->process_count; i++)
        if (!find_visible(connection, survey->processes[i].pid))
            describe(connection, survey, survey->processes[i].pid, NULL, &entries[count++]);
    for (size_t i = 0; i < count; i++)
        pointers[i] = &entries[i].info;

    Gpud__ProcessList list = GPUD__PROCESS_LIST__INIT;
    list.processes = pointers;
    list.n_processes = count;
    list.nvml_error = (char *)survey->error;
    list.without_nvml = survey->not_installed;
    list.gpu_count = survey->gpu_count;
    if (gpus) {
        list.gpus = gpus->pointers;
        list.n_gpus = gpus->count;
        list.starting = gpus->starting;
    }
    connection->awaited = AWAIT_NOTHING;
    connection_send(connection, MESSAGE(PROCESS_LIST, process_list, &list), -1);
}

static void on_facts(void *context, const struct node_facts *facts) {
    AUTO_FREE uint64_t *id = context;
    struct connection *connection = connection_find(*id);
    if (connection)
        answer(connection, &facts->survey, NULL);
}

void process_list_begin(struct connection *connection, const Gpud__ProcessesRequest *request) {
    static struct survey none;
    if (request->with_gpus) {
        AUTO_FREE struct gpu_list *gpus = gpu_list_new(&connection->peer);
        answer(connection, &gpus->survey, gpus);
        return;
    }
    if (!request->from_nvml) {
        answer(connection, &none, NULL);
        return;
    }
    uint64_t *id = must_allocate(sizeof(*id));
    *id = connection->id;
    connection->awaited = AWAIT_LOOKUP;
    node_facts_fetch(connection->daemon, on_facts, id);
}
