#include "rules.h"

#include "log.h"

#include <string.h>

struct rule_list rules;
uint64_t rules_generation;

void rules_install(const struct config *config, struct rule_list *stored) {
    size_t room = config->rule_count + stored->count + 1;
    rules = (struct rule_list){0, must_resize(rules.rules, room * sizeof(*rules.rules))};
    for (size_t i = 0; i < config->rule_count; i++)
        rules.rules[rules.count++] = (struct owned_rule){config->rules[i], geteuid(), getegid(),
                                                         .admin = true, .from_file = true};
    for (size_t i = 0; i < stored->count; i++) {
        const char *name = stored->rules[i].rule.name;
        if (rules_find(name))
            log_error("the stored rule %s is not applied: gpud.conf has one of that name", name);
        else
            rules.rules[rules.count++] = stored->rules[i];
    }
    free(stored->rules);
    *stored = (struct rule_list){0};
    rules_generation++;
}

const struct owned_rule *rules_find(const char *name) {
    for (size_t i = 0; i < rules.count; i++)
        if (strcmp(rules.rules[i].rule.name, name) == 0)
            return &rules.rules[i];
    return NULL;
}

bool rule_concerns(const struct owned_rule *owned, uid_t uid) {
    return (owned->admin || owned->uid == uid) &&
           (owned->rule.user == RULE_FOR_ANYONE || owned->rule.user == uid);
}
