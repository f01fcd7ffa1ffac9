#include "commands.h"

#include "daemon_link.h"
#include "message.h"

#include <inttypes.h>
#include <string.h>

#define SHOWN_PIDS 8

enum tables {
    SHOW_RULES = 1,
    SHOW_JOBS = 2
};

static void list_rules(const Gpud__WatchList *list, struct listing *listing) {
    LISTING_COLUMNS(listing, "name", "added_by", "settings");
    for (size_t i = 0; i < list->n_rules; i++) {
        const Gpud__WatchRule *rule = list->rules[i];
        for (char *at = rule->settings; (at = strchr(at, '\n'));)
            *at = at[1] ? ' ' : '\0';
        LISTING_ROW(listing, cell_text(rule->name),
                    rule->from_file ? cell_text("gpud.conf") : cell_user(rule->uid),
                    cell_text(*rule->settings ? rule->settings : NULL));
    }
}

static void list_jobs(const Gpud__WatchList *list, struct listing *listing, size_t most_pids) {
    LISTING_COLUMNS(listing, "job", "user", "command", "rule", "pids", "period_ns", "next_in_ns",
                    "windows", "recorder", "note");
    for (size_t i = 0; i < list->n_jobs; i++) {
        const Gpud__WatchedJob *job = list->jobs[i];
        sqlite3_str *text = sqlite3_str_new(NULL);
        for (size_t j = 0; j < MIN(job->n_pids, most_pids); j++)
            sqlite3_str_appendf(text, "%s%u", j ? "," : "", job->pids[j]);
        sqlite3_str_appendall(text, job->n_pids > most_pids ? ",..." : "");
        AUTO_SQL char *pids = sqlite3_str_finish(text);
        int64_t wait_ns = job->next_epoch_ns - clock_ns(CLOCK_REALTIME);
        LISTING_ROW(listing, cell_text(job->job), cell_user(job->uid), cell_text(job->command),
                    cell_text(job->rule), cell_text(job->n_pids ? pids : NULL),
                    cell_integer((int64_t)job->period_ms * NS_PER_MS),
                    job->n_pids ? cell_integer(MAX(wait_ns, 0)) : NULL_CELL,
                    cell_integer((int64_t)job->windows), cell_unless((int64_t)job->recorder, 0),
                    cell_text(*job->note ? job->note : NULL));
    }
}

static void show(const Gpud__WatchList *list, enum tables tables, enum format format) {
    bool both = tables == (SHOW_RULES | SHOW_JOBS);
    if (tables & SHOW_RULES) {
        struct listing *listing =
            listing_new(stdout, (struct listing_style){format, true, both ? "Rules" : NULL});
        list_rules(list, listing);
        listing_finish(listing, true);
    }
    if (tables & SHOW_JOBS) {
        struct listing *listing =
            listing_new(stdout, (struct listing_style){format, true, both ? "Jobs" : NULL});
        list_jobs(list, listing, format == FORMAT_TABLE ? SHOWN_PIDS : SIZE_MAX);
        listing_finish(listing, true);
    }
    fflush(stdout);
    if (both && !list->n_rules)
        say("nothing is watched; gpuctl watch add --attach watches all your GPU jobs");
    else if (both && !list->n_jobs)
        say("no process falls under a rule just now; one without gpud's library needs a rule with "
            "--attach");
}

static void confirm(const Gpud__WatchList *list, const struct rule *rule) {
    say("%s the rule %s%s", list->replaced ? "replaced" : "added", list->added,
        rule->attach || rule->ignore
            ? ""
            : "; without --attach it takes only processes that have gpud's library");
    if (rule->record_ms)
        say("a flight recorder costs what a trace does, all the time, and the budget does not "
            "limit that");
}

static bool is(const char *word, const char *name) {
    return strcmp(word, name) == 0;
}

int command_watch(const struct arguments *arguments) {
    struct rule rule = arguments->rule;
    char settings[RULE_SETTINGS_BYTES];
    rule_write(&rule, settings);
    const char *action = arguments->count ? arguments->words[0] : *settings ? "add" : "list";
    const char *name = arguments->count > 1 ? arguments->words[1] : NULL;
    bool adds = is(action, "add");
    bool removes = is(action, "rm") || is(action, "remove");
    enum tables tables = is(action, "rules")                 ? SHOW_RULES
                         : is(action, "jobs")                ? SHOW_JOBS
                         : !is(action, "list")               ? 0
                         : arguments->format == FORMAT_TABLE ? SHOW_RULES | SHOW_JOBS
                                                             : SHOW_JOBS;
    if (!adds && !removes && !tables && !is(action, "clear"))
        return say_usage("watch",
                         "'%s' is not one of add, rm, rules, jobs and clear; a rule chooses "
                         "processes by --user, --cgroup and --command",
                         action);
    if (arguments->count > 1 + (adds || removes))
        return say_usage("watch", "unexpected argument '%s'",
                         arguments->words[arguments->count - 1]);
    if (*settings && !adds)
        return say_usage("watch", "a rule's options go with add");
    if ((name || removes) && !rule_name(&rule, name ? name : ""))
        return say_usage("watch", "give a rule's name: " RULE_NAME_FORM);
    if (rule_check(&rule))
        return say_usage("watch", "%s", rule_check(&rule));

    Gpud__WatchRule addition = GPUD__WATCH_RULE__INIT;
    Gpud__WatchRequest request = GPUD__WATCH_REQUEST__INIT;
    addition.name = rule.name;
    addition.settings = settings;
    if (adds) {
        request.change_case = GPUD__WATCH_REQUEST__CHANGE_ADD;
        request.add = &addition;
    } else if (removes) {
        request.change_case = GPUD__WATCH_REQUEST__CHANGE_REMOVE;
        request.remove = rule.name;
    } else if (!tables) {
        request.change_case = GPUD__WATCH_REQUEST__CHANGE_CLEAR;
        request.clear = true;
    }
    struct failure failure;
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    if (daemon_ask(arguments->socket, MESSAGE(WATCH_REQUEST, watch_request, &request),
                   GPUD__MESSAGE__BODY_WATCH_LIST, &reply, &failure) < 0)
        return say_failure(&failure);
    if (adds)
        confirm(reply->watch_list, &rule);
    else if (tables)
        show(reply->watch_list, tables, arguments->format);
    return EXIT_SUCCESS;
}
