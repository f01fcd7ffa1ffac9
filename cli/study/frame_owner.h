/* Tells the user's frames in a call stack from those of frameworks, runtimes and the system. */
#pragma once

#include <sqlite3.h>

enum frame_rank {
    FRAME_OWN_LINE,
    FRAME_OWN_FUNCTION, /* in a program or library that has no lines */
    FRAME_OTHER_LINE,   /* of Python */
    FRAME_OTHER
};

/* Defines frame_rank(function, file, line, module, the function that it called), and
 * short_path(file), which drops where a package or the system keeps it. */
int frame_owner_register(sqlite3 *db);
