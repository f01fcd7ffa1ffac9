#include "interpreter.h"

#include "object.h"
#include "peek.h"
#include "recorder.h"

#define TYPE_NAME 24
#define TYPE_BYTES 32

// clang-format off
static const struct python_layout layouts[] = {
    /*       state   frame               code                                   string */
    {10,  0, 24, -1, 24, 32, 96,  0,  0,   0, 40, 104, 112, 120,   0,   0, 176, 48, 72, 2},
    {11,  0, 56,  8, 48, 32, 56, 69,  0,   0, 72, 112, 128, 136, 168,   0, 184, 48, 72, 2},
    {12,  0, 56,  0,  8,  0, 56, 70,  0,  92, 68, 112, 128, 136, 176,   0, 192, 40, 56, 2},
    {13,  0, 72, -1,  8,  0, 56, 70,  0,  92, 68, 112, 128, 136, 184,   0, 200, 40, 56, 2},
    {13, 16, 72, -1,  8,  0, 56, 70,  0, 108, 84, 128, 144, 152, 200,   0, 216, 56, 72, 2},
    {14,  0, 72, -1,  8,  0, 56, 74,  0,  92, 68, 112, 128, 136, 192,   0, 208, 40, 56, 2},
    {14, 16, 72, -1,  8,  0, 56, 78, 72, 108, 84, 128, 144, 152, 208, 224, 232, 56, 72, 8},
};
// clang-format on

/* `found` and `unknown` are written before the flag that says so. */
static struct interpreter found;
static atomic_bool has_found;
static char unknown[48];
static atomic_bool has_unknown;
static _Atomic uintptr_t code_type;
static atomic_bool doubted;
static bool reported;

void interpreter_forget(void) {
    has_found = has_unknown = doubted = reported = false;
    code_type = 0;
}

/* The minor number of a Python 3, or 0. */
static unsigned version_of(const struct dl_phdr_info *object) {
    const unsigned long *number = object_symbol(object, "Py_Version");
    if (number)
        return *number >> 24 == 3 ? *number >> 16 & 0xff : 0;
    /* Before 3.11. It only formats a static text. */
    const char *(*get_text)(void) = object_symbol(object, "Py_GetVersion");
    const char *text = get_text ? get_text() : "";
    return strncmp(text, "3.", 2) == 0 ? (unsigned)strtoul(text + 2, NULL, 10) : 0;
}

bool interpreter_recognise(const struct dl_phdr_info *object) {
    int (*is_running)(void) = object_symbol(object, "Py_IsInitialized");
    if (!is_running && !object_symbol(object, "PyPy_IsInitialized"))
        return false;
    void *(*own_state)(void) = object_symbol(object, "PyGILState_GetThisThreadState");
    if (has_found && own_state == found.own_state)
        return true;
    unsigned minor =
        is_running && own_state && object_symbol(object, "_PyRuntime") ? version_of(object) : 0;
    bool has_no_gil = object_symbol(object, "_Py_MergeZeroLocalRefcount");
    for (size_t i = 0; i < ARRAY_SIZE(layouts) && !has_found; i++) {
        if (layouts[i].minor == minor && (layouts[i].heading != 0) == has_no_gil) {
            found = (struct interpreter){&layouts[i], own_state, is_running};
            has_found = true;
            return true;
        }
    }
    if (!has_unknown && minor && !has_found)
        snprintf(unknown, sizeof(unknown), "Python 3.%u", minor);
    else if (!has_unknown)
        snprintf(unknown, sizeof(unknown), has_found ? "a second interpreter" : "this Python");
    has_unknown = true;
    return false;
}

const struct interpreter *interpreter_get(void) {
    return has_found ? &found : NULL;
}

COLD static bool prove_code_type(uintptr_t type) {
    uint8_t copy[TYPE_BYTES + sizeof(uintptr_t)];
    char name[sizeof("code")];
    if (!peek(type + found.layout->heading, copy, sizeof(copy)) ||
        word_at(copy, TYPE_BYTES) != found.layout->instructions ||
        !peek(word_at(copy, TYPE_NAME), name, sizeof(name)) ||
        memcmp(name, "code", sizeof(name)) != 0)
        return false;
    code_type = type;
    return true;
}

bool interpreter_is_code_type(uintptr_t type) {
    uintptr_t known = code_type;
    return known ? type == known : prove_code_type(type);
}

bool interpreter_is_proven(void) {
    return code_type != 0;
}

void interpreter_doubt(void) {
    doubted = true;
}

void interpreter_report(void) {
    bool misread = doubted && !code_type;
    if (reported || !(has_unknown || misread))
        return;
    reported = true;
    recorder_diagnose(SEVERITY_WARNING,
                      "stacks have only native frames for %s: gpud reads those of the usual builds "
                      "of CPython 3.10 to 3.14",
                      has_unknown ? unknown : "this build of Python");
}
