#include "schema.h"

#include "database.h"

#include <string.h>

extern const char schema_sql[], views_sql[], work_columns_sql[], work_joins_sql[], samples_sql[],
    ranks_sql[], unfinished_sql[], fleet_sql[], inspection_sql[], call_stacks_sql[];

static const struct optional_part {
    const char *name; /* by which it is known */
    const char *sql;
} optional_parts[] = {{"device_samples", samples_sql}, {"collectives", ranks_sql},
                      {"unfinished", unfinished_sql},  {"raw_fleet", fleet_sql},
                      {"pc_samples", inspection_sql},  {"stacks", call_stacks_sql}};

char *schema_statements(void) {
    static const struct {
        const char *mark;
        const char *text;
    } parts[] = {{"{work_columns}", work_columns_sql}, {"{work_joins}", work_joins_sql}};
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendall(sql, schema_sql);
    for (const char *at = views_sql; *at; at++) {
        size_t i = 0;
        while (i < ARRAY_SIZE(parts) && strncmp(at, parts[i].mark, strlen(parts[i].mark)) != 0)
            i++;
        if (i == ARRAY_SIZE(parts)) {
            sqlite3_str_appendchar(sql, 1, *at);
            continue;
        }
        sqlite3_str_append(sql, parts[i].text, (int)strlen(parts[i].text) - 1);
        at += strlen(parts[i].mark) - 1;
    }
    for (size_t i = 0; i < ARRAY_SIZE(optional_parts); i++)
        sqlite3_str_appendall(sql, optional_parts[i].sql);
    return sqlite3_str_finish(sql);
}

char *schema_stand_ins(sqlite3 *db) {
    const char *create = "\nCREATE ";
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendall(sql, ";");
    for (size_t i = 0; i < ARRAY_SIZE(optional_parts); i++) {
        if (database_has(db, "main", optional_parts[i].name))
            continue;
        const char *at = optional_parts[i].sql;
        for (const char *next; (next = strstr(at, create)); at = next + strlen(create))
            sqlite3_str_appendf(sql, "%.*s%sTEMP ", (int)(next - at), at, create);
        sqlite3_str_appendall(sql, at);
    }
    return sqlite3_str_finish(sql);
}

char *schema_stand_in_query(sqlite3 *db, const char *view) {
    AUTO_FINALIZE sqlite3_stmt *row = NULL;
    if (sqlite3_prepare_v2(
            db, "SELECT substr(sql, instr(sql, ' AS') + 3) FROM sqlite_temp_master WHERE name = ?",
            -1, &row, NULL) ||
        sqlite3_bind_text(row, 1, view, -1, SQLITE_STATIC) || sqlite3_step(row) != SQLITE_ROW)
        return NULL;
    return sqlite3_mprintf("%s", sqlite3_column_text(row, 0));
}
