/* Tells the sources of compilers and toolkits from the user's own. */
#pragma once

#include "base.h"

#include <string.h>

/* A file is not the user's if its path has one of these parts, and further on the second. */
static inline bool is_system_source(const char *path) {
    static const char *const paths[][2] = {
        /* The toolkit: as nvcc names its own, and where it is usually installed. */
        {"/targets/", "-linux/include/"},
        {"/bin/../", "/include/"},
        {"/usr/local/cuda", "/include/"},
        {"/opt/cuda/", "/include/"},
        {"/cuda-1", "/include/"},
        {"/cuda/1", "/include/"},
        /* Wheels. */
        {"-packages/nvidia/", "/include/"},
        {"/triton/language/", ".py"},
        /* The host compiler's. */
        {"/usr/include/", ""},
        {"/include/c++/", ""},
        {"/gpud_device.cuh", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        const char *part = strstr(path, paths[i][0]);
        if (part && strstr(part, paths[i][1]))
            return true;
    }
    return false;
}
