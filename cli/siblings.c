#include "siblings.h"

#include <libgen.h>

int sibling_path(const char *relative, char path[PATH_MAX], struct failure *failure) {
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return fail(failure, negative_errno(), "cannot find where gpuctl is installed: %m");
    snprintf(path, PATH_MAX, "%s/%s", dirname(dirname(self)), relative);
    if (access(path, R_OK) < 0)
        return fail(failure, negative_errno(),
                    "cannot read %s: %m; keep gpuctl in the tree that was installed", path);
    return 0;
}
