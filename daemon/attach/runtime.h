/* The target's C runtime: the functions that the stub calls, the code in which a thread may hold
 * locks that they need, and where there is room for the stub. */
#pragma once

#include "module.h"

enum code_kind {
    CODE_APPLICATION,
    CODE_GLIBC,
    CODE_LOADER,
    CODE_ALLOCATOR /* a module that brings its own malloc or pthread_create; perhaps the program */
};

#define MAX_RUNTIME_MODULES 16
#define MAX_RETURNING 96
#define MAX_PERMANENT 32

struct runtime {
    struct {
        uint64_t syscall, errno_location, pthread_create, pthread_detach, dlopen, dlsym, dlerror;
    } functions;
    bool tries_clone3; /* glibc 2.34 and later */

    struct {
        struct module module;
        enum code_kind kind;
    } special[MAX_RUNTIME_MODULES];
    size_t special_count;

    /* Entry points of the loader and the allocator that return once, and never by an exception. */
    uint64_t returning[MAX_RETURNING];
    size_t returning_count;

    /* Modules that can never be unloaded. */
    struct module permanent[MAX_PERMANENT];
    size_t permanent_count;
};

/* -EAGAIN while the loader has not finished. It is valid until the next target_look. */
int runtime_find(const struct target *target, struct runtime *runtime, struct failure *failure);
enum code_kind runtime_kind_at(const struct runtime *runtime, uint64_t address);
bool runtime_always_returns(const struct runtime *runtime, uint64_t function);
