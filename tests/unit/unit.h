/* cmocka with what it needs first, and a scratch directory for tests that write stores. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's, which would hide the store's function of that name. */
#undef fail

#include "base.h"

#include <ftw.h>
#include <string.h>

#define assert_ok(result) assert_int_equal(result, 0)

static inline int make_scratch(void **state) {
    *state = mkdtemp(strdup("/tmp/gpud-unit-XXXXXX"));
    return *state ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *where) {
    return remove(path);
}

static inline int remove_scratch(void **state) {
    AUTO_FREE char *directory = *state;
    return nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

#define test_in_scratch(test) cmocka_unit_test_setup_teardown(test, make_scratch, remove_scratch)

/* Seeded, so that a failure repeats. */
static inline uint32_t next_random(uint64_t *seed) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 33);
}
