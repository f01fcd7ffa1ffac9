#include "throttling.h"

#include <limits.h>
#include <string.h>

static bool lists_cpu(const char *controllers, size_t length) {
    for (size_t at = 0; at < length; at += strcspn(controllers + at, ",:") + 1)
        if (strcspn(controllers + at, ",:") == 3 && strncmp(controllers + at, "cpu", 3) == 0)
            return true;
    return false;
}

/* Lines are ID:CONTROLLERS:PATH. Where v1 has the CPU controller, v2 does not. Returns the length
 * of the hierarchy's own directory, or 0. */
static size_t find_directory(const char *membership, const char *root, char directory[PATH_MAX]) {
    size_t top = 0;
    for (const char *line = membership; *line; line += strspn(line, "\n")) {
        const char *end = line + strcspn(line, "\n");
        const char *controllers = memchr(line, ':', (size_t)(end - line));
        controllers = controllers ? controllers + 1 : end;
        const char *path = memchr(controllers, ':', (size_t)(end - controllers));
        line = end;
        bool v1 = path && lists_cpu(controllers, (size_t)(path - controllers));
        if (!v1 && (top || path != controllers))
            continue;
        top = strlen(root) + (v1 ? strlen("/cpu") : 0);
        snprintf(directory, PATH_MAX, "%s%s%.*s", root, v1 ? "/cpu" : "", (int)(end - path - 1),
                 path + 1);
    }
    /* That is how a cgroup outside the daemon's namespace shows. */
    return top && strstr(directory + top, "/..") ? 0 : top;
}

/* A quota is a number. No quota is "max" in v2, and -1 in v1. */
static bool has_quota(const char *directory) {
    static const char *const files[] = {"cpu.max", "cpu.cfs_quota_us"};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        char path[PATH_MAX + 32];
        char text[32];
        snprintf(path, sizeof(path), "%s/%s", directory, files[i]);
        if (read_small_file(path, text, sizeof(text)))
            return *text >= '0' && *text <= '9';
    }
    return false;
}

void throttling_find(struct throttling *throttling, const char *membership, const char *root) {
    char directory[PATH_MAX];
    size_t top = find_directory(membership, root, directory);
    *throttling = (struct throttling){.known = top && access(directory, F_OK) == 0};
    while (throttling->known && throttling->count < THROTTLING_MAX_QUOTAS) {
        char **path = &throttling->paths[throttling->count];
        if (has_quota(directory)) {
            throttling->known = asprintf(path, "%s/cpu.stat", directory) >= 0;
            throttling->count += throttling->known;
        }
        char *slash = strrchr(directory + top, '/');
        if (!slash)
            break;
        /* The path "/" is the top itself, which has just been seen. */
        if (slash == directory + top && !slash[1])
            break;
        *slash = '\0';
    }
}

void throttling_clear(struct throttling *throttling) {
    for (size_t i = 0; i < throttling->count; i++)
        free(throttling->paths[i]);
    *throttling = (struct throttling){0};
}

int64_t throttling_read_ns(const struct throttling *throttling) {
    int64_t total_ns = 0;
    for (size_t i = 0; i < throttling->count; i++) {
        char text[1024];
        read_small_file(throttling->paths[i], text, sizeof(text));
        const char *v2 = strstr(text, "\nthrottled_usec ");
        const char *field = v2 ? v2 : strstr(text, "\nthrottled_time ");
        if (!field)
            return -1;
        total_ns += strtoll(strchr(field, ' '), NULL, 10) * (v2 ? NS_PER_US : 1);
    }
    return throttling->known ? total_ns : -1;
}
