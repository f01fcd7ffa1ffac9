#include "watch.h"

#include "chooser.h"
#include "control/members.h"
#include "job.h"
#include "log.h"
#include "recorder.h"
#include "strangers.h"

#define TICK_NS (250 * NS_PER_MS)
/* A command line is read in far less, unless its process holds that up. */
#define CHOOSING_TICK_NS (5 * NS_PER_MS)
#define CHOOSING_PATIENCE_NS NS_PER_S

struct watched {
    struct choice choice;
    int64_t chosen_ns; /* when the choice was last up to date */
    struct job *job;   /* or NULL */
};

struct watch_statistics watch_statistics;

static struct daemon *owner;
static uv_timer_t timer;

/* Returns whether its choice should be up to date in a moment. */
static bool place(struct connection *connection) {
    if (!connection->watched) {
        connection->watched = must_allocate(sizeof(*connection->watched));
        connection->watched->chosen_ns = monotonic_ns();
    }
    struct watched *watched = connection->watched;
    const struct owned_rule *owned =
        choose(&watched->choice, connection->peer.process.pid, connection->account);
    if (watched->job && !(owned && rule_equals(&owned->rule, &watched->job->rule))) {
        members_dismiss(connection, "no longer falls under the rule");
        job_leave(watched->job, connection);
        watched->job = NULL;
    }
    if (watched->choice.generation != rules_generation)
        return monotonic_ns() - watched->chosen_ns < CHOOSING_PATIENCE_NS;
    watched->chosen_ns = monotonic_ns();
    if (owned && !watched->job)
        watched->job = job_join(connection, &owned->rule);
    return false;
}

static bool may_be_watched(const struct connection *connection) {
    return connection->traceable && !connection->joining && !connection->opts_out &&
           connection->peer.process.pid > 0;
}

static void on_tick(uv_timer_t *unused) {
    watch_catch_up();
}

void watch_catch_up(void) {
    if (!owner || owner->stopping)
        return;
    int64_t wait_ns = TICK_NS;
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link)
        if (may_be_watched(connection) && (rules.count || connection->watched) && place(connection))
            wait_ns = CHOOSING_TICK_NS;
    strangers_advance(owner);

    struct job *next;
    for (struct job *job = LIST_FIRST(&watched_jobs); job; job = next) {
        next = LIST_NEXT(job, link);
        int64_t due_ns = job_advance(job);
        wait_ns = MIN(wait_ns, due_ns);
    }
    if (recorders_advance() || rules.count || !LIST_EMPTY(&watched_jobs))
        uv_timer_start(&timer, on_tick, (uint64_t)(wait_ns / NS_PER_MS) + 1, 0);
}

void watch_soon(void) {
    if (owner && !owner->stopping && rules.count)
        uv_timer_start(&timer, on_tick, 0, 0);
}

void watch_start(struct daemon *daemon) {
    struct failure failure;
    struct rule_list stored = {0};
    owner = daemon;
    uv_timer_init(daemon->loop, &timer);
    recorders_salvage(daemon->config.state_dir);
    if (rule_table_read(daemon->config.state_dir, &stored, &failure) < 0)
        log_error("%s; nothing is watched, since a rule to ignore a job may be there",
                  failure.text);
    else
        rules_install(&daemon->config, &stored);
    free(stored.rules);
    watch_soon();
}

void watch_on_close(struct connection *connection) {
    AUTO_FREE struct watched *watched = connection->watched;
    connection->watched = NULL;
    if (!watched)
        return;
    choice_clear(&watched->choice);
    if (watched->job)
        job_leave(watched->job, connection);
}

const char *watch_rule_of(const struct connection *connection) {
    return connection->watched && connection->watched->job ? connection->watched->job->rule.name
                                                           : "";
}
