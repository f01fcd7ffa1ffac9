/* Files that are handed to other people's processes. A descriptor of the file itself would let a
 * container's root open it again for writing. */
#pragma once

/* Returns a memfd that holds the file and can never change, or a negative errno. It can block. */
int sealed_copy(const char *path);
