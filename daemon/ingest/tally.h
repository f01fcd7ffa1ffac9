/* Sums by key since the last commit: what is still to be added to a table of totals.
 *
 * It starts zeroed, and has a fixed size. Its user empties it when it is full, and at each commit.
 */
#pragma once

#include "base.h"

#include <string.h>

#define TALLY_ENTRIES 2048
#define TALLY_SLOTS (2 * TALLY_ENTRIES)
#define TALLY_SUMS 4

struct tally_entry {
    int64_t key;
    uint64_t sums[TALLY_SUMS]; /* unsigned, so that a peer's absurd times wrap round */
};

struct tally {
    size_t count;
    uint16_t slots[TALLY_SLOTS]; /* an entry's index plus 1 */
    struct tally_entry entries[TALLY_ENTRIES];
};

static inline bool tally_is_full(const struct tally *tally) {
    return tally->count == TALLY_ENTRIES;
}

/* Returns the key's sums, which start at zero. The tally must not be full. */
static inline uint64_t *tally_sums(struct tally *tally, int64_t key) {
    size_t slot = (size_t)((uint64_t)key * HASH_FACTOR >> 40) % TALLY_SLOTS;
    while (tally->slots[slot] && tally->entries[tally->slots[slot] - 1].key != key)
        slot = (slot + 1) % TALLY_SLOTS;
    if (!tally->slots[slot]) {
        tally->entries[tally->count] = (struct tally_entry){key};
        tally->slots[slot] = (uint16_t)++tally->count;
    }
    return tally->entries[tally->slots[slot] - 1].sums;
}

static inline void tally_empty(struct tally *tally) {
    if (tally->count)
        memset(tally->slots, 0, sizeof(tally->slots));
    tally->count = 0;
}
