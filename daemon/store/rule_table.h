/* The rules that were added with `gpuctl watch`, which the catalogue keeps. These calls block, on
 * any thread. */
#pragma once

#include "catalogue.h"
#include "rule.h"

#define MAX_RULES_PER_USER 32
#define MAX_RULES_PER_ADMIN 256

struct owned_rule {
    struct rule rule;
    uid_t uid;
    gid_t gid;
    bool admin; /* it may choose every user's processes */
    bool from_file;
};

struct rule_list {
    size_t count;
    struct owned_rule *rules; /* for the caller to free */
};

/* In the order in which they were added. */
int rule_table_read(const char *directory, struct rule_list *list, struct failure *failure);
/* Returns whether it replaced the same user's rule of that name. */
int rule_table_add(const char *directory, const struct owned_rule *rule, struct failure *failure);
/* `uid` may be ANY_USER. */
int rule_table_remove(const char *directory, const char *name, uid_t uid, struct failure *failure);
