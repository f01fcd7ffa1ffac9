/* Stores the records of record_stacks.h, and the names that the session's namer finds for them. */
#pragma once

#include "trace.h"

/* `names` gives each slot's string. Returns false for a record that makes no sense. */
bool stack_rows_store(struct trace *trace, uint32_t process, const uint32_t *names,
                      const union record *record);

/* Both do nothing in a session without stacks. The first does not wait. The second waits for the
 * remaining names while they keep coming, and says in the trace if some did not. */
void stack_rows_take_names(struct trace *trace);
void stack_rows_finish(struct trace *trace);
