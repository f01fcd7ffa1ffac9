#include "siblings.h"

#include <libgen.h>

int sibling_path(const char *relative, char path[PATH_MAX], struct failure *failure) {
    /* Not realpath, which fails once an upgrade has replaced the program's file. */
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return fail(failure, negative_errno(), "cannot find where gpud is installed: %m");
    snprintf(path, PATH_MAX, "%s/%s", dirname(dirname(self)), relative);
    if (access(path, R_OK) < 0)
        return fail(failure, negative_errno(),
                    "cannot read %s: %m; keep the programs in the tree that was installed", path);
    return 0;
}
