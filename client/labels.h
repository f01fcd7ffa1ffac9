/* The names that an application gives its threads. They are kept for the life of the process, since
 * most are given long before a session starts. Any thread may call these. */
#pragma once

#include "recorder.h"

void labels_name_thread(uint32_t tid, const struct text *name);
/* Writes all known names into a session that has just begun. */
void labels_replay(void);
/* The parent's threads are not the child's. */
void labels_after_fork(void);
