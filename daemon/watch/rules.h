/* The rules that are in force: those of the configuration file, and then the stored ones. */
#pragma once

#include "config.h"
#include "rule_table.h"

/* Pointers into it last until the generation changes. */
extern struct rule_list rules;
extern uint64_t rules_generation;

/* Frees what `stored` holds. */
void rules_install(const struct config *config, struct rule_list *stored);
/* NULL if there is none. */
const struct owned_rule *rules_find(const char *name);
/* Whether it can choose processes of that user. */
bool rule_concerns(const struct owned_rule *owned, uid_t uid);
