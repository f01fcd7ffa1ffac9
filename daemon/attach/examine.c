#include "examine.h"

#include "cupti_places.h"
#include "module.h"
#include "permission.h"
#include "profilers.h"

#include <libgen.h>
#include <string.h>

#define MAX_SCANNED_BYTES (64 << 20)

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The number after ".so.", or 0. */
static uint32_t number_in(const char *name) {
    const char *number = strstr(name, ".so.");
    return number ? (uint32_t)strtoul(number + strlen(".so."), NULL, 10) : 0;
}

static const char *file_name(const struct mapping *mapping) {
    const char *name = last_part(mapping->path);
    return strncmp(name, "memfd:", strlen("memfd:")) == 0 ? name + strlen("memfd:") : name;
}

static const struct mapping *find_library(const struct target *target, const char *prefix) {
    for (size_t i = 0; i < target->mapping_count; i++)
        if (strncmp(file_name(&target->mappings[i]), prefix, strlen(prefix)) == 0)
            return &target->mappings[i];
    return NULL;
}

/* The number in its soname, or 0. */
static uint32_t major_of(const struct target *target, const struct mapping *mapping) {
    struct module module;
    char soname[64] = "";
    if (mapping && module_at(target, mapping->start, &module))
        module_soname(target, &module, soname, sizeof(soname));
    return number_in(soname);
}

static const char *variable(const char *environment, size_t size, const char *name) {
    for (const char *at = environment; at && at < environment + size; at += strlen(at) + 1)
        if (strncmp(at, name, strlen(name)) == 0 && at[strlen(name)] == '=')
            return at + strlen(name) + 1;
    return NULL;
}

struct cupti_search {
    const struct target *target;
    char *found;
};

static bool exists_for_target(const char *path, void *context) {
    struct cupti_search *search = context;
    if (!target_has_file(search->target, path))
        return false;
    snprintf(search->found, PATH_MAX, "%s", path);
    return true;
}

/* In the library's own order, but without the loader's cache. */
static void find_cupti(const struct target *target, Gpud__Examination *result) {
    static char found[PATH_MAX];
    struct cupti_search search = {target, found};
    size_t size = 0;
    AUTO_FREE char *environment = target_file(target, target->live_tid, "environ", &size);
    const char *named = variable(environment, size, "GPUD_CUPTI");
    result->cupti = found;
    if (named && *named) {
        uint32_t number = number_in(last_part(named));
        result->cupti_named = true;
        /* A toolkit's file is named for its year. */
        result->cupti_major = number < 2000 ? number : 0;
        if (!strchr(named, '/'))
            snprintf(found, sizeof(found), "%s", named);
        else
            exists_for_target(named, &search);
        return;
    }

    const struct mapping *runtime = find_library(target, "libcudart.so");
    char directory[PATH_MAX];
    snprintf(directory, sizeof(directory), "%s", runtime ? runtime->path : "");
    dirname(directory);
    int own = (int)result->runtime_major;
    for (int i = NEWEST_CUDA + 1; i >= OLDEST_CUDA && !*found; i--) {
        int major = i > NEWEST_CUDA ? own : i;
        if (major >= OLDEST_CUDA &&
            ((major == own && cupti_search_near(directory, major, exists_for_target, &search)) ||
             cupti_search_path(variable(environment, size, "LD_LIBRARY_PATH"), major,
                               exists_for_target, &search) ||
             cupti_search_toolkits(variable(environment, size, "CUDA_HOME"), major,
                                   exists_for_target, &search)))
            result->cupti_major = (uint32_t)major;
    }
}

/* CUPTI keeps a profiler's callbacks among its own variables, also after it has been finalized. So
 * a pointer from there into a profiler's code shows that it has run. */
static const struct mapping *find_subscriber(const struct target *target,
                                             const struct module *cupti) {
    uint64_t words[512];
    uint64_t end = MIN(cupti->end, cupti->variables + MAX_SCANNED_BYTES);
    for (uint64_t at = roundup(cupti->variables, 8); at + 8 <= end; at += sizeof(words)) {
        size_t count = MIN(end - at, sizeof(words)) / sizeof(*words);
        if (!target_read(target, at, words, count * sizeof(*words)))
            break;
        for (size_t i = 0; i < count; i++) {
            const struct mapping *code = words[i] ? target_mapping_at(target, words[i]) : NULL;
            if (code && code->access[2] == 'x' && profiler_of(code->path))
                return code;
        }
    }
    return NULL;
}

static const char *find_profiler(const struct target *target, const struct mapping *cupti) {
    for (size_t i = 0; i < target->mapping_count; i++) {
        const struct profiler *profiler = profiler_of(target->mappings[i].path);
        if (profiler && profiler->kind == PROFILER_TOOL)
            return target->mappings[i].path;
    }
    struct module module;
    const struct mapping *subscriber =
        cupti && module_at(target, cupti->start, &module) ? find_subscriber(target, &module) : NULL;
    return subscriber ? subscriber->path : "";
}

Gpud__Examination *examine(const struct target *target, const Gpud__AttachJob *job) {
    static const char *const kinds[][2] = {
        {"pid", "PID"}, {"mnt", "mount"}, {"net", "network"}, {"user", "user"}, {"time", "time"}};
    static char *namespaces[ARRAY_SIZE(kinds)];
    static Gpud__Examination result = GPUD__EXAMINATION__INIT;
    result.namespaces = namespaces;
    /* Under systemd the helper has namespaces of its own, and the first process has the node's. */
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (!target_shares_namespace(target, "self", kinds[i][0]) &&
            !target_shares_namespace(target, "1", kinds[i][0]))
            namespaces[result.n_namespaces++] = (char *)kinds[i][1];

    result.driver_loaded = find_library(target, "libcuda.so") != NULL;
    for (size_t i = 0; i < target->mapping_count; i++)
        result.cuda_started |=
            strncmp(target->mappings[i].path, "/dev/nvidia", strlen("/dev/nvidia")) == 0;
    result.runtime_major = major_of(target, find_library(target, "libcudart.so"));

    const struct mapping *cupti = find_library(target, "libcupti.so");
    result.profiler = (char *)find_profiler(target, cupti);
    if (cupti) {
        result.cupti_loaded = true;
        result.cupti = (char *)cupti->path;
        result.cupti_major = major_of(target, cupti);
    } else {
        /* The target names the paths, so they must tell the caller nothing new. */
        if (permission_act_as_caller(job))
            find_cupti(target, &result);
        permission_act_as_helper();
    }
    return &result;
}
