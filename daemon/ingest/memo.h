/* Remembers the ids that rows were lately given, by a 64-bit hash of what is in them, in bounded
 * memory. It starts zeroed. Inline, since a kernel asks three times and its keys have fixed sizes.
 */
#pragma once

#include "base.h"

#include <xxhash.h>

#define MEMO_SLOTS 65536

struct memo {
    struct {
        uint64_t hash;
        int64_t id;
    } slots[MEMO_SLOTS];
};

/* `kind` keeps apart keys of different meaning. A key may have no padding. */
INLINE uint64_t memo_hash(uint64_t kind, const void *key, size_t bytes) {
    /* Spread out, since a short key is only XORed with the seed. */
    return XXH3_64bits_withSeed(key, bytes, kind * HASH_FACTOR);
}

/* Returns 0 if the hash is not known. It may live in either of two neighbouring slots. */
INLINE int64_t memo_recall(const struct memo *memo, uint64_t hash) {
    size_t slot = hash % MEMO_SLOTS;
    if (memo->slots[slot].hash != hash)
        slot ^= 1;
    return memo->slots[slot].hash == hash ? memo->slots[slot].id : 0;
}

/* Returns `id`. */
static inline int64_t memo_remember(struct memo *memo, uint64_t hash, int64_t id) {
    size_t slot = hash % MEMO_SLOTS;
    if (memo->slots[slot].id)
        memo->slots[slot ^ 1] = memo->slots[slot];
    memo->slots[slot].hash = hash;
    memo->slots[slot].id = id;
    return id;
}
