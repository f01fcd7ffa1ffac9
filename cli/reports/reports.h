/* The ready reports, each a .sql file here, and the rules of advice, each one in advice/. */
#pragma once

#include "study/study.h"

struct report {
    const char *name;
    const char *title;
    const char *sql;        /* NULL for the advice */
    const char *note;       /* under its table */
    const char *companion;  /* a report that follows its table */
    unsigned overview_rows; /* how many the default report shows */
    bool by_step;
    bool by_line;
    bool of_ranks;  /* shown unasked only if study_judges_ranks */
    bool long_list; /* left off the web page */
};

/* In the default report's order. The last has no name. */
extern const struct report reports[];

const struct report *reports_find(const char *name);
/* Both are for any list that ends like that one. */
const struct report *reports_find_in(const struct report *list, const char *name);
void reports_list(const struct report *list, enum format format);
/* For sqlite3_free. */
char *report_sql(const struct report *report);

/* If the database has rank_verdicts: no straggler among them is not to be taken for good news.
 */
void reports_say_unjudged(sqlite3 *db);

/* One text that says what the trace holds. */
extern const char overview_line_sql[];

/* Prints the advice as paragraphs. */
int advice_print(struct study *study, FILE *out, struct failure *failure);
/* For sqlite3_free. */
char *advice_sql(void);
/* Sets `text` to why there is no advice. */
int advice_explain_none(struct study *study, struct row *text, struct failure *failure);
