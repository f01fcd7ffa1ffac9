/* Points a library's calls of one function, which it takes from another library, somewhere else. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* For a visitor of loaded_visit. Only calls that go to `original`, or are not bound yet, are
 * changed, and for good. Returns whether the library's calls now go to `replacement`. */
bool imports_replace(const struct dl_phdr_info *object, const char *name, void *original,
                     void *replacement);
