/* Saving a sealed trace under the name given with -o. The file appears whole or not at all. */
#pragma once

#include "trace.h"

/* Before any tracing starts or stops, so that a bad name costs nothing. */
int output_file_check(const char *pattern, struct failure *failure);
/* Sets `path` to the name that the pattern stands for. */
int output_file_save(const char *pattern, struct trace *trace, char path[PATH_MAX],
                     struct failure *failure);
