#include "frame_owner.h"

#include "scope.h"
#include "system_sources.h"

#include <limits.h>

/* Packages that launch on behalf of others. A package of models, such as transformers, is not one.
 */
static const char *const frameworks[] = {"torch", "triton", "jax",    "jaxlib",     "cupy",
                                         "cupyx", "numba",  "cuda",   "numba_cuda", "tensorflow",
                                         "nvtx",  "gpud",   "nvidia", "pycuda",     "warp"};

static const char *const other_sources[] = {"<frozen *",           "/rustc/*",    "*/rustlib/src/*",
                                            "*/.cargo/registry/*", "*.cudafe1.*", "*/gpud.h"};

static const char *const other_modules[] = {
    "/lib/*",         "/lib64/*",      "/usr/lib/*",  "/usr/lib64/*",  "*/lib-dynload/*",
    "*/libffi*",      "*/libpython*",  "*/libc.so*",  "*/libstdc++*",  "*/libcudart*",
    "*/libcublas*",   "*/libcudnn*",   "*/libcufft*", "*/libcurand*",  "*/libcusolver*",
    "*/libcusparse*", "*/libnccl*",    "*/libnv*",    "*/libtorch*",   "*/libc10*",
    "*/libjulia*",    "*/libgpud.so*", "*/.triton/*", "*/julia/sys.so"};

/* CUDA's runtime is mostly linked into the program, and nvcc writes a stub for each kernel. */
static const char *const other_functions[] = {"cuda[A-Z]*", "__cuda*",          "libcudart_*",
                                              "cudart::*",  "*__device_stub_*", "_start"};

#define MATCHES_ANY(patterns, text) matches_any(patterns, ARRAY_SIZE(patterns), text)

static bool matches_any(const char *const *patterns, size_t count, const char *text) {
    for (size_t i = 0; i < count; i++)
        if (sqlite3_strglob(patterns[i], text) == 0)
            return true;
    return false;
}

/* The rest of a path from an installed Python package's name on, or NULL. */
static const char *package_in(const char *path) {
    const char *package = NULL;
    for (const char *at = path; (at = strstr(at, "-packages/")); at++)
        if (at - path >= 4 && (!strncmp(at - 4, "site", 4) || !strncmp(at - 4, "dist", 4)))
            package = at + strlen("-packages/");
    return package;
}

static bool is_other_source(const char *file) {
    const char *package = package_in(file);
    if (is_system_source(file) || MATCHES_ANY(other_sources, file))
        return true;
    if (!package)
        return sqlite3_strglob("*/lib*/python3.[0-9]*/*", file) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(frameworks); i++)
        if (strlen(frameworks[i]) == strcspn(package, "/") &&
            strncmp(package, frameworks[i], strlen(frameworks[i])) == 0)
            return true;
    return false;
}

/* The function that calls a stub has the kernel's name and line, and is not where it was launched.
 * A stub is named after the kernel, either plainly or mangled. */
static bool is_kernel_itself(const char *function, const char *callee) {
    const char *stub = strstr(callee, "__device_stub_");
    const char *name = strrchr(function, ':') ? strrchr(function, ':') + 1 : function;
    if (!stub)
        return false;
    char mangled[256];
    snprintf(mangled, sizeof(mangled), "%zu%s", strlen(name), name);
    stub += strlen("__device_stub_");
    return strcmp(stub + (*stub == '_'), name) == 0 || strstr(stub, mangled);
}

static const char *text_at(sqlite3_value **values, int index) {
    const char *text = (const char *)sqlite3_value_text(values[index]);
    return text ? text : "";
}

static void frame_rank(sqlite3_context *context, int count, sqlite3_value **values) {
    const char *function = text_at(values, 0);
    const char *file = text_at(values, 1);
    const char *module = text_at(values, 3);
    bool is_other = is_other_source(file) ||
                    (*module && (package_in(module) || MATCHES_ANY(other_modules, module) ||
                                 MATCHES_ANY(other_functions, function) ||
                                 is_kernel_itself(function, text_at(values, 4))));
    if (*file && sqlite3_value_int(values[2]) && !(is_other && *module))
        sqlite3_result_int(context, is_other ? FRAME_OTHER_LINE : FRAME_OWN_LINE);
    else
        sqlite3_result_int(context, is_other || !*function ? FRAME_OTHER : FRAME_OWN_FUNCTION);
}

/* Takes out ".", ".." and needless slashes, by the text alone. A path that is too long is cut. */
static const char *tidy(const char *path, char tidied[PATH_MAX]) {
    size_t length = *path == '/';
    size_t floor = length;
    *tidied = '/';
    for (size_t part; *(path += strspn(path, "/")); path += part) {
        part = strcspn(path, "/");
        bool up = part == 2 && strncmp(path, "..", 2) == 0;
        if (up && length > floor) {
            const char *slash = memrchr(tidied + floor, '/', length - floor);
            length = slash ? (size_t)(slash - tidied) : floor;
        } else if ((part != 1 || *path != '.') && length + part + 2 <= PATH_MAX) {
            if (length && tidied[length - 1] != '/')
                tidied[length++] = '/';
            length = (size_t)((char *)mempcpy(tidied + length, path, part) - tidied);
            floor = up ? length : floor;
        }
    }
    tidied[length] = '\0';
    return tidied;
}

/* A package's file is named from the package on, and any other by its last folder. */
static void short_path(sqlite3_context *context, int count, sqlite3_value **values) {
    char tidied[PATH_MAX];
    if (sqlite3_value_type(values[0]) == SQLITE_NULL)
        return;
    const char *path = tidy(text_at(values, 0), tidied);
    const char *package = package_in(path);
    const char *last = strrchr(path, '/');
    const char *folder = last ? memrchr(path, '/', (size_t)(last - path)) : NULL;
    sqlite3_result_text(context,
                        package                   ? package
                        : folder && folder > path ? folder + 1
                                                  : path,
                        -1, SQLITE_TRANSIENT);
}

static char *next_part(char *path) {
    char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

/* Whether the pattern names the file or a folder above it, from the start of any of its parts. */
static bool is_within(const char *pattern, char *file) {
    for (char *end; *file; *end = '\0') {
        for (char *start = file; start; start = next_part(start))
            if (name_matches(pattern, start))
                return true;
        if (!(end = strrchr(file, '/')))
            break;
    }
    return strcmp(pattern, "/") == 0;
}

static void source_matches(sqlite3_context *context, int count, sqlite3_value **values) {
    char whole[2 * PATH_MAX] = "";
    char pattern[PATH_MAX];
    char file[PATH_MAX];
    const char *given = text_at(values, 0);
    size_t dots = strspn(given, ".");
    bool from_here =
        dots && dots <= 2 && (!given[dots] || given[dots] == '/') && getcwd(whole, PATH_MAX);
    snprintf(whole + strlen(whole), PATH_MAX, "%s%s", from_here ? "/" : "", given);
    tidy(text_at(values, 1), file);
    sqlite3_result_int(context, is_within(tidy(whole, pattern), file));
}

int frame_owner_register(sqlite3 *db) {
    int flags = SQLITE_UTF8 | SQLITE_INNOCUOUS | SQLITE_DETERMINISTIC;
    return sqlite3_create_function(db, "frame_rank", 5, flags, NULL, frame_rank, NULL, NULL) ||
           sqlite3_create_function(db, "short_path", 1, flags, NULL, short_path, NULL, NULL) ||
           sqlite3_create_function(db, "source_matches", 2, flags, NULL, source_matches, NULL,
                                   NULL);
}
