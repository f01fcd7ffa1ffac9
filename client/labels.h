/* The names that an application gives its threads and streams. They are kept for the life of the
 * process, since most are given long before a session starts. Any thread may call these. */
#pragma once

#include "text.h"

void labels_set(enum label_subject subject, uint32_t key, const struct text *name);
/* Writes all known labels into a session that has just begun. */
void labels_replay(void);
/* The parent's threads and streams are not the child's. */
void labels_after_fork(void);
