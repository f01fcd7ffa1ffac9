#include "library.h"

#include "driver.h"
#include "loaded.h"
#include "recorder.h"

#include <dlfcn.h>

/* cuptiGetVersion counts 18 to 28 through CUDA 12, and is 1MMmmpp from CUDA 13. records.c reads
 * only the leading fields of each record, which have the same offsets throughout this span. */
#define OLDEST_VERSION 18
#define NEWEST_CHECKED_VERSION 130599
#define FIRST_UNKNOWN_VERSION 140000

#define RUNTIME_PREFIX "libcudart.so."

struct cupti_functions cupti;

static const struct symbol symbols[] = {
#define X(name) {#name, offsetof(struct cupti_functions, name)},
    CUPTI_FUNCTIONS(X)
#undef X
};

static void *handle;

static void *open_in(const char *directory, const char *below, int major) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof(path), "%s%slibcupti.so.%d", directory, below, major);
    return length < PATH_MAX ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

/* Beside the runtime in a toolkit and in CUDA 13's wheels; a wheel of its own in CUDA 12. */
static void *open_near(const char *directory, const char *below, int major) {
    static const char *const places[] = {"/", "/../../cuda_cupti/lib/", "/../extras/CUPTI/lib64/",
                                         "/../../../extras/CUPTI/lib64/"};
    void *library = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(places) && directory && !library; i++) {
        char place[64];
        snprintf(place, sizeof(place), "%s%s", below, places[i]);
        library = open_in(directory, place, major);
    }
    return library;
}

static void *open_installed(int major) {
    void *library = open_in("", "", major);
    if (!library)
        library = open_near(secure_getenv("CUDA_HOME"), "/lib64", major);
    return library ? library : open_near("/usr/local/cuda", "/lib64", major);
}

static void *open_best(void) {
    char path[PATH_MAX];
    if (loaded_find("libcupti.so", path))
        return dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    const char *named = secure_getenv("GPUD_CUPTI");
    if (named && *named)
        return dlopen(named, RTLD_NOW | RTLD_LOCAL);

    void *library = NULL;
    if (loaded_find(RUNTIME_PREFIX, path) && strchr(path, '/')) {
        int major = (int)strtol(basename(path) + strlen(RUNTIME_PREFIX), NULL, 10);
        *strrchr(path, '/') = '\0';
        library = open_near(path, "", major);
        if (!library)
            library = open_installed(major);
    }
    /* A driver runs the CUPTI of its own major release, and older ones. */
    for (int major = MIN(driver_major_version(), 13); major >= 12 && !library; major--)
        library = open_installed(major);
    return library;
}

static bool check_version(const char *path) {
    uint32_t version = 0;
    if (!library_check(cupti.cuptiGetVersion(&version), "cuptiGetVersion"))
        return false;
    if (version < OLDEST_VERSION || version >= FIRST_UNKNOWN_VERSION) {
        recorder_diagnose(SEVERITY_ERROR,
                          "no GPU work is traced: %s has CUPTI version %u, and this gpud reads "
                          "those of CUDA 12 and 13",
                          path, version);
        return false;
    }
    bool checked = version <= NEWEST_CHECKED_VERSION;
    recorder_diagnose(checked ? SEVERITY_INFO : SEVERITY_WARNING, "using CUPTI %u from %s%s",
                      version, path,
                      checked ? "" : ", which is newer than any that gpud was checked with");
    return true;
}

bool library_load(void) {
    void *library = handle ? handle : open_best();
    if (!library) {
        const char *why = dlerror();
        recorder_diagnose(
            SEVERITY_ERROR,
            "no GPU work is traced: CUPTI was not found (%s). Install it (pip install "
            "nvidia-cuda-cupti, or the CUDA Toolkit), or set GPUD_CUPTI to its path",
            why ? why : "the driver is older than CUDA 12");
        return false;
    }
    const char *missing =
        handle ? NULL : loaded_resolve(library, symbols, ARRAY_SIZE(symbols), &cupti);
    if (missing) {
        recorder_diagnose(SEVERITY_ERROR, "no GPU work is traced: the process's CUPTI lacks %s",
                          missing);
        return false;
    }
    handle = library;
    Dl_info info;
    return check_version(dladdr((void *)cupti.cuptiGetVersion, &info) ? info.dli_fname : "?");
}

bool library_check(CUptiResult result, const char *call) {
    if (result == CUPTI_SUCCESS)
        return true;
    const char *name = NULL;
    if (cupti.cuptiGetResultString(result, &name) != CUPTI_SUCCESS || !name)
        name = "an unknown error";
    bool taken = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    recorder_diagnose(SEVERITY_ERROR, "%s failed with %s (%d)%s", call, name, (int)result,
                      taken ? ": another profiler holds CUPTI in this process (torch.profiler "
                              "keeps it once it has run)"
                            : "");
    return false;
}
