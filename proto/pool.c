#include "pool.h"

#include "base.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

int pool_create(uint32_t chunk_count, struct pool **pool) {
    assert(chunk_count > 0 && chunk_count <= POOL_MAX_CHUNKS);
    size_t size = pool_bytes(chunk_count);

    /* Growing a memfd past `ulimit -f` would raise SIGXFSZ in the application. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return -EFBIG;

    AUTO_CLOSE int fd = memfd_create("gpud-pool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return negative_errno();
    struct pool *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return negative_errno();

    mapped->magic = POOL_MAGIC;
    mapped->version = POOL_VERSION;
    mapped->record_bytes = RECORD_BYTES;
    mapped->chunk_bytes = CHUNK_BYTES;
    mapped->chunk_count = chunk_count;
    for (uint32_t i = 0; i < chunk_count; i++)
        mapped->free_chunks[i / 64] |= UINT64_C(1) << (i % 64);
    *pool = mapped;
    return take_fd(&fd);
}

void pool_unmap(struct pool *pool) {
    munmap(pool, pool_bytes(pool->chunk_count));
}

/* The lowest free chunk, so that a pool that is kept up with touches few pages; or -1. */
static int claim_chunk(struct pool *pool) {
    for (uint32_t word = 0; word * 64 < pool->chunk_count; word++) {
        uint64_t bits = atomic_load_explicit(&pool->free_chunks[word], memory_order_relaxed);
        while (bits) {
            uint32_t bit = (uint32_t)__builtin_ctzll(bits);
            uint64_t mask = UINT64_C(1) << bit;
            /* Acquire: the daemon's last reads of this chunk come before our writes. */
            bits = atomic_fetch_and_explicit(&pool->free_chunks[word], ~mask, memory_order_acquire);
            if (bits & mask)
                return (int)(word * 64 + bit);
        }
    }
    return -1;
}

static void finish_chunk(struct pool_writer *writer, uint32_t flags) {
    if (writer->chunk)
        atomic_store_explicit(&writer->chunk->published, writer->used | flags,
                              memory_order_release);
}

bool pool_writer_advance(struct pool_writer *writer) {
    struct pool *pool = writer->pool;
    int index = claim_chunk(pool);
    if (index < 0)
        return false;
    struct pool_chunk *next = pool_chunk(pool, (uint32_t)index);
    /* The chunk's last writer is ordered before us through the daemon, whose mapping
     * ThreadSanitizer cannot see. This load tells it the same. */
    (void)atomic_load_explicit(&next->published, memory_order_acquire);
    next->claim = atomic_fetch_add_explicit(&pool->claims, 1, memory_order_relaxed);
    if (!writer->id)
        writer->id = atomic_fetch_add_explicit(&pool->writers, 1, memory_order_relaxed) + 1;
    next->writer = writer->id;
    next->sequence = writer->sequence++;
    next->tid = writer->tid;
    finish_chunk(writer, CHUNK_FINISHED);
    writer->chunk = next;
    writer->records =
        (union record *)((uint8_t *)pool + pool_records_offset(pool->chunk_count, (uint32_t)index));
    writer->used = 0;
    return true;
}

void pool_writer_end(struct pool_writer *writer) {
    finish_chunk(writer, CHUNK_FINISHED | CHUNK_LAST);
    writer->chunk = NULL;
}
