/* The files that were installed with the running program, wherever the tree has been moved. */
#pragma once

#include "failure.h"

#include <limits.h>

#define LIBRARY_SONAME "libgpud.so.1"
#define SIBLING_DAEMON "bin/gpud"
#define SIBLING_HELPER "lib/gpud-attach"
#define SIBLING_LIBRARY "lib/" LIBRARY_SONAME

int sibling_path(const char *relative, char path[PATH_MAX], struct failure *failure);
