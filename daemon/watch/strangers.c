#include "strangers.h"

#include "chooser.h"
#include "control/attacher.h"
#include "control/members.h"
#include "control/monitor.h"
#include "log.h"
#include "proc_file.h"

#define MAX_TRIES 3
#define RETRY_NS (30 * NS_PER_S)
#define STAT_PARENT_FIELD 4

struct stranger {
    LIST_ENTRY(stranger) link;
    struct process_ref process;
    struct account *owner;
    struct choice choice;
    int tries;
    int64_t next_try_ns;
    bool attaching;
};

static LIST_HEAD(, stranger) strangers;

static bool is_our_child(pid_t pid) {
    char text[1024];
    proc_file_read(pid, "stat", text, sizeof(text));
    const char *parent = stat_field(text, STAT_PARENT_FIELD);
    return parent && strtol(parent, NULL, 10) == getpid();
}

static void meet(const struct daemon *daemon, pid_t pid) {
    struct stranger *stranger;
    LIST_FOREACH (stranger, &strangers, link)
        if (stranger->process.pid == pid)
            return;
    uid_t uid;
    struct process_ref process;
    if (pid <= 0 || pid == getpid() || is_our_child(pid) || procfs_owner(pid, &uid) < 0 ||
        procfs_hold(pid, &process) < 0)
        return;
    stranger = must_allocate(sizeof(*stranger));
    stranger->process = process;
    stranger->owner = accounts_find(daemon, uid);
    LIST_INSERT_HEAD(&strangers, stranger, link);
}

static void forget(struct stranger *stranger) {
    LIST_REMOVE(stranger, link);
    choice_clear(&stranger->choice);
    procfs_let_go(&stranger->process);
    free(stranger);
}

static void on_attached(void *context, const Gpud__AttachResult *result) {
    struct stranger *stranger = context;
    stranger->attaching = false;
    stranger->tries = result->code == ECANCELED ? MAX_TRIES : stranger->tries + 1;
    stranger->next_try_ns = monotonic_ns() + RETRY_NS;
}

static void consider(struct daemon *daemon, struct stranger *stranger) {
    const struct process_ref *process = &stranger->process;
    if (stranger->tries >= MAX_TRIES || monotonic_ns() < stranger->next_try_ns ||
        connection_of(process) || members_session_of(process->pid))
        return;
    const struct owned_rule *owned = choose(&stranger->choice, process->pid, stranger->owner);
    if (!owned || !owned->rule.attach || stranger->choice.generation != rules_generation)
        return;
    stranger->attaching = true;
    struct peer caller = {{0, -1}, owned->uid, owned->gid, owned->admin};
    attach_begin(daemon,
                 &(struct attach_order){caller, procfs_hold_again(process), .for_watch = true,
                                        .done = on_attached, .context = stranger});
}

void strangers_advance(struct daemon *daemon) {
    bool wanted = false;
    for (size_t i = 0; i < rules.count; i++)
        wanted |= rules.rules[i].rule.attach;
    if (wanted)
        monitor_want();
    for (const struct gpu *gpu = node_gpus.list; wanted && gpu < node_gpus.list + node_gpus.count;
         gpu++)
        for (size_t i = 0; monitor_is_current(gpu) && i < gpu->user_count; i++)
            meet(daemon, gpu->users[i].pid);

    struct stranger *next;
    for (struct stranger *stranger = LIST_FIRST(&strangers); stranger; stranger = next) {
        next = LIST_NEXT(stranger, link);
        if (stranger->attaching)
            continue;
        if (!wanted || procfs_has_ended(&stranger->process))
            forget(stranger);
        else
            consider(daemon, stranger);
    }
}
