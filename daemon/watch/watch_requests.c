#include "watch_requests.h"

#include "control/attacher.h"
#include "control/errands.h"
#include "history.h"
#include "history_file.h"
#include "job.h"
#include "log.h"
#include "recorder.h"
#include "rules.h"
#include "watch.h"

#include <pthread.h>
#include <string.h>

struct shown_rule {
    Gpud__WatchRule message;
    char settings[RULE_SETTINGS_BYTES];
};

static void show_rule(const struct owned_rule *owned, struct shown_rule *shown) {
    gpud__watch_rule__init(&shown->message);
    rule_write(&owned->rule, shown->settings);
    shown->message.name = (char *)owned->rule.name;
    shown->message.settings = shown->settings;
    shown->message.uid = owned->uid;
    shown->message.from_file = owned->from_file;
}

static Gpud__WatchedJob *show_job(const struct job *job) {
    Gpud__WatchedJob *shown = must_allocate(sizeof(*shown) + job->count * sizeof(uint32_t));
    const struct session *recorder = recorder_session(job->recorder);
    gpud__watched_job__init(shown);
    shown->job = (char *)job->label;
    shown->uid = job->owner.uid;
    shown->command = (char *)job->command;
    shown->rule = (char *)job->rule.name;
    shown->pids = (uint32_t *)(shown + 1);
    for (; shown->n_pids < job->count; shown->n_pids++)
        shown->pids[shown->n_pids] = (uint32_t)job->processes[shown->n_pids]->peer.process.pid;
    shown->recorder = recorder ? recorder->id : 0;
    shown->period_ms = (uint64_t)(job->period_ns / NS_PER_MS);
    shown->next_epoch_ns = job->next_epoch_ns;
    shown->windows = job->windows;
    shown->note = (char *)job_note(job);
    return shown;
}

static void answer(struct connection *connection, const char *added, bool replaced) {
    const struct peer *caller = &connection->peer;
    Gpud__WatchList list = GPUD__WATCH_LIST__INIT;
    list.added = (char *)added;
    list.replaced = replaced;
    AUTO_FREE struct shown_rule *shown = must_allocate((rules.count + 1) * sizeof(*shown));
    list.rules = must_allocate((rules.count + 1) * sizeof(Gpud__WatchRule *));
    for (size_t i = 0; i < rules.count; i++) {
        if (!caller->admin && !rule_concerns(&rules.rules[i], caller->uid))
            continue;
        show_rule(&rules.rules[i], &shown[i]);
        list.rules[list.n_rules++] = &shown[i].message;
    }
    const struct job *job;
    LIST_FOREACH (job, &watched_jobs, link) {
        if (!peer_may_touch(caller, job->owner.uid) || (!job->count && !job->recorder))
            continue;
        list.jobs = must_resize(list.jobs, (list.n_jobs + 1) * sizeof(Gpud__WatchedJob *));
        list.jobs[list.n_jobs++] = show_job(job);
    }
    connection_send(connection, MESSAGE(WATCH_LIST, watch_list, &list), -1);
    for (size_t i = 0; i < list.n_jobs; i++)
        free(list.jobs[i]);
    free(list.jobs);
    free(list.rules);
}

struct change {
    struct errand errand;
    Gpud__WatchRequest__ChangeCase kind;
    struct owned_rule owned; /* for all but an addition, only the caller and perhaps a name */
    bool replaced;
    uint64_t number; /* of `stored`, among all readings of the table */
    struct rule_list stored;
};

static bool is_taken(const struct config *config, const struct rule_list *stored,
                     const char *name) {
    bool taken = false;
    for (size_t i = 0; i < config->rule_count; i++)
        taken |= strcmp(config->rules[i].name, name) == 0;
    for (size_t i = 0; i < stored->count; i++)
        taken |= strcmp(stored->rules[i].rule.name, name) == 0;
    return taken;
}

static int add_rule(struct change *change, struct failure *failure) {
    const struct config *config = change->errand.config;
    char *name = change->owned.rule.name;
    struct rule_list stored = {0};
    int r = *name ? 0 : rule_table_read(config->state_dir, &stored, failure);
    bool unnamed = !*name;
    for (unsigned i = 1; unnamed && (!*name || is_taken(config, &stored, name)); i++)
        snprintf(name, RULE_NAME_BYTES, "rule%u", i);
    free(stored.rules);
    if (r == 0)
        r = rule_table_add(config->state_dir, &change->owned, failure);
    change->replaced = r > 0;
    return MIN(r, 0);
}

static int make_change(struct errand *errand) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t readings;
    struct change *change = (struct change *)errand;
    const struct owned_rule *owned = &change->owned;
    const char *directory = errand->config->state_dir;
    if (change->kind == GPUD__WATCH_REQUEST__CHANGE_CLEAR)
        return history_clear(directory, owned->uid, &errand->failure);

    pthread_mutex_lock(&lock);
    int r = change->kind == GPUD__WATCH_REQUEST__CHANGE_ADD
                ? add_rule(change, &errand->failure)
                : rule_table_remove(directory, owned->rule.name,
                                    owned->admin ? ANY_USER : owned->uid, &errand->failure);
    if (r == 0)
        r = rule_table_read(directory, &change->stored, &errand->failure);
    change->number = r == 0 ? ++readings : 0;
    pthread_mutex_unlock(&lock);
    return r;
}

static void on_changed(struct errand *errand, struct connection *asker) {
    static uint64_t installed;
    AUTO_FREE struct change *change = (struct change *)errand;
    bool adds = change->kind == GPUD__WATCH_REQUEST__CHANGE_ADD;
    if (change->number)
        log_audit("user %u %s the rule %s", change->owned.uid, adds ? "set" : "removed",
                  change->owned.rule.name);
    if (change->number > installed) {
        installed = change->number;
        rules_install(errand->config, &change->stored);
        watch_catch_up();
    }
    free(change->stored.rules);
    if (asker)
        answer(asker, adds ? change->owned.rule.name : "", change->replaced);
}

static int read_name(const char *name, struct rule *rule, struct failure *failure) {
    if (!rule_name(rule, name))
        return fail(failure, -EINVAL, "a rule's name must be " RULE_NAME_FORM);
    const struct owned_rule *existing = rules_find(name);
    if (existing && existing->from_file)
        return fail(failure, -EPERM, "the rule %s is in gpud.conf, and can be changed only there",
                    name);
    return 0;
}

static int read_addition(const struct connection *connection, const Gpud__WatchRule *given,
                         struct owned_rule *owned, struct failure *failure) {
    const char *ban = attach_ban(&connection->daemon->config, &connection->peer);
    if (!rule_read(&owned->rule, given->settings))
        return fail(failure, -EINVAL,
                    "gpud " GPUD_RELEASE " does not understand the rule's settings");
    if (!owned->admin && !rule_concerns(owned, owned->uid))
        return fail(failure, -EPERM, "only an administrator may watch another user's processes");
    if (owned->rule.attach && ban)
        return fail(failure, -EACCES, "the rule cannot attach: %s", ban);
    return *given->name ? read_name(given->name, &owned->rule, failure) : 0;
}

void watch_requests_begin(struct connection *connection, const Gpud__WatchRequest *request) {
    const struct peer *caller = &connection->peer;
    struct owned_rule owned = {.uid = caller->uid, .gid = caller->gid, .admin = caller->admin};
    rule_init(&owned.rule);
    struct failure failure;
    int r = 0;
    if (connection->daemon->is_private)
        r = fail(&failure, -EOPNOTSUPP,
                 "this daemon was started with --listen-fd, and does not watch");
    else if (request->change_case == GPUD__WATCH_REQUEST__CHANGE_ADD)
        r = read_addition(connection, request->add, &owned, &failure);
    else if (request->change_case == GPUD__WATCH_REQUEST__CHANGE_REMOVE)
        r = read_name(request->remove, &owned.rule, &failure);

    bool changes = request->change_case == GPUD__WATCH_REQUEST__CHANGE_CLEAR
                       ? request->clear
                       : request->change_case != GPUD__WATCH_REQUEST__CHANGE__NOT_SET;
    if (r < 0) {
        connection_send_error(connection, r, "%s", failure.text);
    } else if (changes) {
        struct change *change = must_allocate(sizeof(*change));
        *change = (struct change){{make_change, on_changed}, request->change_case, owned};
        errand_begin_for(connection, &change->errand);
    } else {
        answer(connection, "", false);
    }
}

struct reading {
    struct errand errand;
    uid_t uid;
    Gpud__HistoryRequest request;
    Gpud__HistoryPage page;
    char job[RULE_TEXT_BYTES];
};

static int read_page(struct errand *errand) {
    struct reading *reading = (struct reading *)errand;
    return history_read_page(errand->config->state_dir, reading->uid, &reading->request,
                             &reading->page, &errand->failure);
}

static void on_page_read(struct errand *errand, struct connection *asker) {
    AUTO_FREE struct reading *reading = (struct reading *)errand;
    if (asker)
        connection_send(asker, MESSAGE(HISTORY_PAGE, history_page, &reading->page), -1);
    history_page_clear(&reading->page);
}

void watch_requests_read_history(struct connection *connection,
                                 const Gpud__HistoryRequest *request) {
    if (strlen(request->job) >= RULE_TEXT_BYTES) {
        connection_send_error(connection, -EINVAL, "a job's name has at most %d bytes",
                              RULE_TEXT_BYTES - 1);
        return;
    }
    struct reading *reading = must_allocate(sizeof(*reading));
    *reading = (struct reading){{read_page, on_page_read},
                                connection->peer.admin ? ANY_USER : connection->peer.uid,
                                *request,
                                GPUD__HISTORY_PAGE__INIT};
    reading->request.job = memcpy(reading->job, request->job, strlen(request->job) + 1);
    errand_begin_for(connection, &reading->errand);
}
