/* Tells the user's frames in a call stack from those of frameworks, runtimes and the system. */
#pragma once

#include <sqlite3.h>

enum frame_rank {
    FRAME_OWN_LINE,
    FRAME_OWN_FUNCTION, /* in a program or library that has no lines */
    FRAME_OTHER_LINE,   /* of Python */
    FRAME_OTHER
};

/* Defines these, and returns nonzero if it cannot:
 *
 *   frame_rank(function, file, line, module, the function that it called)
 *   short_path(file), without the place where a package or the system keeps it
 *   source_matches(the value of --source, file) */
int frame_owner_register(sqlite3 *db);
