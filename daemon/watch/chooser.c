#include "chooser.h"

#include "log.h"
#include "proc_match.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* A process can keep its reader waiting for ever, so none runs on the pool. */
#define MAX_READERS_PER_USER 8

struct command_reader {
    atomic_int holders; /* the choice, and the thread until it is done */
    pid_t pid;
    struct account *owner;
    char *text;
};

static void let_go(struct command_reader *reader) {
    if (--reader->holders)
        return;
    free(reader->text);
    free(reader);
}

static void *read_command(void *context) {
    struct command_reader *reader = context;
    reader->text = proc_command_line((uint32_t)reader->pid);
    reader->owner->command_readers--;
    let_go(reader);
    return NULL;
}

static void start_reader(struct choice *choice, pid_t pid, struct account *owner) {
    if (owner->command_readers >= MAX_READERS_PER_USER)
        return;
    choice->reader = must_allocate(sizeof(*choice->reader));
    *choice->reader = (struct command_reader){2, pid, owner};
    owner->command_readers++;
    pthread_t thread;
    if (pthread_create(&thread, NULL, read_command, choice->reader) == 0) {
        pthread_detach(thread);
        return;
    }
    owner->command_readers--;
    free(choice->reader);
    choice->reader = NULL;
}

void choice_clear(struct choice *choice) {
    if (choice->reader)
        let_go(choice->reader);
    choice->reader = NULL;
}

static bool matches(const struct rule *rule, pid_t pid, const char *command) {
    const char *cgroup = rule->texts[RULE_CGROUP];
    const char *wanted = rule->texts[RULE_COMMAND];
    char pattern[RULE_TEXT_BYTES + 2];
    snprintf(pattern, sizeof(pattern), "*%s*", wanted);
    return (strstr(command, wanted) || fnmatch(pattern, command, 0) == 0) &&
           (!*cgroup || proc_is_in_cgroup((uint32_t)pid, cgroup));
}

static void decide(struct choice *choice, pid_t pid, uid_t uid, const char *command) {
    const char *chosen = "";
    for (const struct owned_rule *owned = rules.rules; owned < rules.rules + rules.count; owned++) {
        if (!rule_concerns(owned, uid) || !matches(&owned->rule, pid, command))
            continue;
        chosen = owned->rule.ignore ? "" : owned->rule.name;
        if (owned->rule.ignore)
            break;
    }
    snprintf(choice->rule, sizeof(choice->rule), "%s", chosen);
    choice->generation = rules_generation;
    choice_clear(choice);
}

static bool needs_command(uid_t uid) {
    for (size_t i = 0; i < rules.count; i++)
        if (*rules.rules[i].rule.texts[RULE_COMMAND] && rule_concerns(&rules.rules[i], uid))
            return true;
    return false;
}

static void reconsider(struct choice *choice, pid_t pid, struct account *owner) {
    if (!needs_command(owner->uid))
        decide(choice, pid, owner->uid, "");
    else if (!choice->reader)
        start_reader(choice, pid, owner);
    else if (choice->reader->holders == 1 && choice->reader->text)
        decide(choice, pid, owner->uid, choice->reader->text);
    else if (choice->reader->holders == 1)
        choice_clear(choice);
}

const struct owned_rule *choose(struct choice *choice, pid_t pid, struct account *owner) {
    if (choice->generation != rules_generation)
        reconsider(choice, pid, owner);
    const struct owned_rule *owned = rules_find(choice->rule);
    return owned && !owned->rule.ignore && rule_concerns(owned, owner->uid) ? owned : NULL;
}
