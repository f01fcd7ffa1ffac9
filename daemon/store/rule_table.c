#include "rule_table.h"

#include "log.h"
#include "script.h"

#define DOING "cannot change the rules"
#define NOBODY (-1)

static bool read_row(sqlite3_stmt *row, struct owned_rule *owned) {
    const char *name = (const char *)sqlite3_column_text(row, 0);
    const char *settings = (const char *)sqlite3_column_text(row, 1);
    *owned = (struct owned_rule){.uid = (uid_t)sqlite3_column_int64(row, 2),
                                 .gid = (gid_t)sqlite3_column_int64(row, 3),
                                 .admin = sqlite3_column_int(row, 4)};
    rule_init(&owned->rule);
    if (name && settings && rule_name(&owned->rule, name) && rule_read(&owned->rule, settings))
        return true;
    log_error("the rule %s is not applied: it is damaged, or from a newer gpud", name ? name : "");
    return false;
}

int rule_table_read(const char *directory, struct rule_list *list, struct failure *failure) {
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    int r = catalogue_open(directory, &db, failure);
    if (r < 0)
        return r;
    AUTO_FINALIZE sqlite3_stmt *rows = NULL;
    int code = sqlite3_prepare_v2(
        db, "SELECT name, settings, uid, gid, admin FROM rules ORDER BY id", -1, &rows, NULL);
    while (rows && (code = sqlite3_step(rows)) == SQLITE_ROW) {
        list->rules = must_resize(list->rules, (list->count + 1) * sizeof(*list->rules));
        list->count += read_row(rows, &list->rules[list->count]);
    }
    return code == SQLITE_DONE ? 0 : fail_database(failure, db, "cannot read the rules");
}

int rule_table_add(const char *directory, const struct owned_rule *rule, struct failure *failure) {
    char settings[RULE_SETTINGS_BYTES];
    rule_write(&rule->rule, settings);
    const struct parameter *parameters =
        PARAMETERS({":name", cell_text(rule->rule.name)}, {":settings", cell_text(settings)},
                   {":uid", cell_integer(rule->uid)}, {":gid", cell_integer(rule->gid)},
                   {":admin", cell_integer(rule->admin)});
    int64_t holder = NOBODY;
    int64_t others = 0;
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    int r = catalogue_open_for_watch(directory, &db, failure);
    if (r == 0)
        r = script_run(db, "BEGIN IMMEDIATE; SELECT uid FROM rules WHERE name = :name", parameters,
                       &holder, DOING, failure);
    if (r == 0)
        r = script_run(db, "SELECT count(*) FROM rules WHERE uid = :uid AND name != :name",
                       parameters, &others, DOING, failure);
    if (r < 0)
        return r;
    if (holder != NOBODY && holder != rule->uid)
        return fail(failure, -EEXIST, "another user has a rule named %s; choose another name",
                    rule->rule.name);
    if (others >= (rule->admin ? MAX_RULES_PER_ADMIN : MAX_RULES_PER_USER))
        return fail(failure, -EDQUOT, "you have %d rules, which is the limit; remove one first",
                    (int)others);
    r = script_run(
        db,
        "INSERT INTO rules VALUES (NULL, :name, :settings, :uid, :gid, :admin) ON CONFLICT "
        "DO UPDATE SET settings = :settings, gid = :gid, admin = :admin; COMMIT",
        parameters, NULL, DOING, failure);
    return r < 0 ? r : holder != NOBODY;
}

int rule_table_remove(const char *directory, const char *name, uid_t uid, struct failure *failure) {
    int64_t removed = 0;
    AUTO_CLOSE_DB sqlite3 *db = NULL;
    int r = catalogue_open(directory, &db, failure);
    if (r == 0)
        r = script_run(
            db, "DELETE FROM rules WHERE name = :name AND :uid IN (-1, uid); SELECT changes()",
            PARAMETERS({":name", cell_text(name)},
                       {":uid", cell_integer(uid == ANY_USER ? -1 : (int64_t)uid)}),
            &removed, DOING, failure);
    if (r == 0 && !removed)
        return fail(failure, -ENOENT, "you have no rule named %s; see gpuctl watch", name);
    return r;
}
