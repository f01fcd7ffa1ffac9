/* The files that were installed with gpuctl, wherever the tree has been moved. */
#pragma once

#include "database.h"

#include <limits.h>

#define SIBLING_DAEMON "bin/gpud"
#define SIBLING_LIBRARY "lib/libgpud.so.1"

int sibling_path(const char *relative, char path[PATH_MAX], struct failure *failure);
