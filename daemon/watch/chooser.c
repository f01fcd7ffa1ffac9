#include "chooser.h"

#include "log.h"
#include "proc_match.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

/* A process can keep the reader of its command line waiting for ever, and a pattern can take
 * seconds to match. So neither is done on the loop or the pool. */
#define MAX_MATCHERS_PER_USER 8

struct matcher {
    atomic_int holders; /* the choice, and the thread until it is done */
    pid_t pid;
    struct account *owner;
    uint64_t fingerprint;
    bool needs_command;
    char *command;
    const char *chosen; /* NULL if it could not be found out */
    size_t count;
    struct rule rules[];
};

static void let_go(struct matcher *matcher) {
    if (--matcher->holders)
        return;
    free(matcher->command);
    free(matcher);
}

static bool matches(const struct rule *rule, pid_t pid, const char *command) {
    const char *cgroup = rule->texts[RULE_CGROUP];
    const char *wanted = rule->texts[RULE_COMMAND];
    char pattern[RULE_TEXT_BYTES + 2];
    snprintf(pattern, sizeof(pattern), "*%s*", wanted);
    return (strstr(command, wanted) || fnmatch(pattern, command, 0) == 0) &&
           (!*cgroup || proc_is_in_cgroup((uint32_t)pid, cgroup));
}

static void match(struct matcher *matcher) {
    if (matcher->needs_command && !matcher->command) {
        AUTO_FREE char *text = proc_command_line((uint32_t)matcher->pid);
        /* Without it, a rule that ignores the process could be missed. */
        if (!text || !*text || !(matcher->command = strdup(text)))
            return;
    }
    matcher->chosen = "";
    for (const struct rule *rule = matcher->rules; rule < matcher->rules + matcher->count; rule++) {
        if (!matches(rule, matcher->pid, matcher->command ? matcher->command : ""))
            continue;
        matcher->chosen = rule->ignore ? "" : rule->name;
        if (rule->ignore)
            break;
    }
}

static void *match_on_thread(void *context) {
    struct matcher *matcher = context;
    match(matcher);
    matcher->owner->matchers--;
    let_go(matcher);
    return NULL;
}

/* Of the rules that concern a user. */
static uint64_t fingerprint_for(uid_t uid) {
    uint64_t hash = 1;
    for (const struct owned_rule *owned = rules.rules; owned < rules.rules + rules.count; owned++) {
        if (!rule_concerns(owned, uid))
            continue;
        const struct rule *rule = &owned->rule;
        hash = XXH3_64bits_withSeed(rule->name, strlen(rule->name), hash);
        for (int key = 0; key < RULE_KEY_COUNT; key++)
            hash = XXH3_64bits_withSeed(rule->texts[key], strlen(rule->texts[key]), hash);
    }
    return hash;
}

static void start_matcher(struct choice *choice, pid_t pid, struct account *owner,
                          uint64_t fingerprint) {
    size_t count = 0;
    for (size_t i = 0; i < rules.count; i++)
        count += rule_concerns(&rules.rules[i], owner->uid);
    struct matcher *matcher = must_allocate(sizeof(*matcher) + count * sizeof(struct rule));
    *matcher = (struct matcher){1, pid, owner, fingerprint, .command = choice->command};
    choice->command = NULL;
    choice->matcher = matcher;
    for (size_t i = 0; i < rules.count; i++) {
        if (!rule_concerns(&rules.rules[i], owner->uid))
            continue;
        matcher->rules[matcher->count++] = rules.rules[i].rule;
        matcher->needs_command |= *rules.rules[i].rule.texts[RULE_COMMAND] != '\0';
    }
    if (!matcher->needs_command) {
        match(matcher);
        return;
    }
    matcher->holders++;
    owner->matchers++;
    pthread_t thread;
    if (pthread_create(&thread, NULL, match_on_thread, matcher) == 0) {
        pthread_detach(thread);
        return;
    }
    matcher->holders--;
    owner->matchers--;
}

static void collect(struct choice *choice) {
    struct matcher *matcher = choice->matcher;
    if (!matcher || matcher->holders > 1)
        return;
    if (matcher->chosen) {
        snprintf(choice->rule, sizeof(choice->rule), "%s", matcher->chosen);
        choice->fingerprint = matcher->fingerprint;
    }
    choice->command = matcher->command;
    choice->matcher = NULL;
    free(matcher);
}

static void reconsider(struct choice *choice, pid_t pid, struct account *owner) {
    uint64_t fingerprint = fingerprint_for(owner->uid);
    collect(choice);
    if (choice->fingerprint != fingerprint && !choice->matcher &&
        owner->matchers < MAX_MATCHERS_PER_USER) {
        start_matcher(choice, pid, owner, fingerprint);
        collect(choice);
    }
    if (choice->fingerprint == fingerprint && !choice->matcher)
        choice->generation = rules_generation;
}

const struct owned_rule *choose(struct choice *choice, pid_t pid, struct account *owner) {
    if (choice->generation != rules_generation)
        reconsider(choice, pid, owner);
    const struct owned_rule *owned = rules_find(choice->rule);
    return owned && !owned->rule.ignore && rule_concerns(owned, owner->uid) ? owned : NULL;
}

void choice_clear(struct choice *choice) {
    if (choice->matcher)
        let_go(choice->matcher);
    free(choice->command);
    *choice = (struct choice){0};
}
