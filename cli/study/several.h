/* One query over several traces. Each view is the union of theirs, with two more columns: `trace`,
 * which counts from 1 in the order given, and `session_id`. Trace N alone is the schema tN. */
#pragma once

#include "arguments.h"

int several_query(const struct arguments *arguments, const char *sql, struct row_sink *sink,
                  struct failure *failure);
