#include "pool_reader.h"

#include "base.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

struct writer_state {
    uint32_t id;
    uint32_t sequence; /* of the chunk to read next */
    uint32_t cells_read;
    struct pool_stream stream;
};

struct sighting {
    uint32_t index;
    uint32_t published;
    uint32_t writer;
    uint32_t sequence;
    uint32_t tid;
    uint64_t claim;
};

struct pool_reader {
    int fd;
    struct allowance *allowance;
    struct pool *pool;
    uint32_t chunk_count;
    bool left_some;

    uint64_t spent[POOL_MAX_CHUNKS / 64]; /* read to their end, not recycled yet */
    struct sighting *sightings;
    struct writer_state **writers;
    uint32_t writer_count;
};

static int check_layout(int fd, uint32_t *chunk_count) {
    /* A file that can shrink, or huge pages that can run out, would let the peer send us SIGBUS. */
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs filesystem;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) < 0 ||
        filesystem.f_type == HUGETLBFS_MAGIC)
        return -EBADMSG;

    struct pool header;
    struct stat status;
    if (pread(fd, &header, sizeof(header), 0) != (ssize_t)sizeof(header) ||
        fstat(fd, &status) < 0 || header.magic != POOL_MAGIC)
        return -EBADMSG;
    if (header.version != POOL_VERSION || header.record_bytes != RECORD_BYTES ||
        header.chunk_bytes != CHUNK_BYTES)
        return -EPROTONOSUPPORT;
    if (header.chunk_count == 0 || header.chunk_count > POOL_MAX_CHUNKS ||
        (size_t)status.st_size != pool_bytes(header.chunk_count))
        return -EBADMSG;
    *chunk_count = header.chunk_count;
    return 0;
}

int pool_reader_new(int *fd, struct allowance *allowance, struct pool_reader **reader) {
    uint32_t chunk_count;
    int r = check_layout(*fd, &chunk_count);
    if (r < 0)
        return r;
    struct pool_reader *made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;
    made->fd = -1;
    made->allowance = allowance;
    made->chunk_count = chunk_count;
    made->sightings = calloc(chunk_count, sizeof(*made->sightings));
    made->writers = calloc(chunk_count, sizeof(struct writer_state *));
    made->pool =
        mmap(NULL, pool_records_offset(chunk_count, 0), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (made->pool == MAP_FAILED || !made->sightings || !made->writers) {
        r = negative_errno();
        pool_reader_free(made);
        return r;
    }
    made->fd = take_fd(fd);
    *reader = made;
    return 0;
}

static void free_writer(struct pool_reader *reader, struct writer_state *writer) {
    if (writer->stream.names)
        allowance_free(reader->allowance, writer->stream.names, POOL_NAMES_BYTES);
    free(writer);
}

void pool_reader_free(struct pool_reader *reader) {
    if (!reader)
        return;
    if (reader->pool != MAP_FAILED)
        munmap(reader->pool, pool_records_offset(reader->chunk_count, 0));
    close_fd(&reader->fd);

    for (uint32_t i = 0; i < reader->writer_count; i++)
        free_writer(reader, reader->writers[i]);
    free(reader->writers);
    free(reader->sightings);
    free(reader);
}

static int by_claim(const void *left, const void *right) {
    const struct sighting *a = left;
    const struct sighting *b = right;
    return (a->claim > b->claim) - (a->claim < b->claim);
}

static uint32_t find_chunks_in_use(struct pool_reader *reader) {
    uint32_t count = 0;
    for (uint32_t word = 0; word * 64 < reader->chunk_count; word++) {
        uint64_t bits =
            ~(reader->spent[word] |
              atomic_load_explicit(&reader->pool->free_chunks[word], memory_order_relaxed));
        for (; bits; bits &= bits - 1) {
            uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(bits);
            if (index >= reader->chunk_count)
                break;
            volatile struct pool_chunk *chunk = pool_chunk(reader->pool, index);
            /* Acquire: pairs with the writer's publishing. While it is 0 the heading is stale. */
            uint32_t published = atomic_load_explicit(&chunk->published, memory_order_acquire);
            if (published)
                reader->sightings[count++] = (struct sighting){
                    index, published, chunk->writer, chunk->sequence, chunk->tid, chunk->claim};
        }
    }
    qsort(reader->sightings, count, sizeof(struct sighting), by_claim);
    return count;
}

/* Returns the writer's place in the table, or NULL if its first chunk has not been seen. */
static struct writer_state **find_writer(struct pool_reader *reader, const struct sighting *chunk) {
    for (uint32_t i = 0; i < reader->writer_count; i++)
        if (reader->writers[i]->id == chunk->writer)
            return &reader->writers[i];
    if (chunk->sequence != 0 || reader->writer_count == reader->chunk_count)
        return NULL;
    struct writer_state *writer = calloc(1, sizeof(*writer));
    if (!writer)
        return NULL;
    writer->id = chunk->writer;
    writer->stream =
        (struct pool_stream){chunk->tid, allowance_calloc(reader->allowance, POOL_NAMES_BYTES)};
    reader->writers[reader->writer_count] = writer;
    return &reader->writers[reader->writer_count++];
}

static uint32_t read_chunk(struct pool_reader *reader, const struct sighting *chunk,
                           pool_consumer *consume, void *context) {
    /* A writer can move on during the scan. Its next chunk then waits for the next drain. */
    struct writer_state **place = find_writer(reader, chunk);
    if (!place || (*place)->sequence != chunk->sequence) {
        reader->left_some = true;
        return 0;
    }

    struct writer_state *writer = *place;
    uint32_t end = MIN(chunk->published & CHUNK_COUNT_MASK, CHUNK_RECORDS);
    uint32_t count = end > writer->cells_read ? end - writer->cells_read : 0;
    if (count) {
        union record copy[CHUNK_RECORDS];
        size_t bytes = count * sizeof(union record);
        size_t offset = pool_records_offset(reader->chunk_count, chunk->index) +
                        writer->cells_read * sizeof(union record);
        if (pread(reader->fd, copy, bytes, (off_t)offset) != (ssize_t)bytes) {
            reader->left_some = true;
            return 0;
        }
        consume(context, &writer->stream, copy, count);
        writer->cells_read = end;
    }
    if (!(chunk->published & CHUNK_FINISHED))
        return count;

    reader->spent[chunk->index / 64] |= UINT64_C(1) << (chunk->index % 64);
    writer->sequence++;
    writer->cells_read = 0;
    if (chunk->published & CHUNK_LAST) {
        *place = reader->writers[--reader->writer_count];
        free_writer(reader, writer);
    }
    return count;
}

size_t pool_reader_drain(struct pool_reader *reader, size_t most, pool_consumer *consume,
                         void *context) {
    size_t cells = 0;

    reader->left_some = false;
    uint32_t count = find_chunks_in_use(reader);
    for (uint32_t i = 0; i < count && cells < most; i++)
        cells += read_chunk(reader, &reader->sightings[i], consume, context);
    return cells;
}

void pool_reader_recycle(struct pool_reader *reader) {
    for (uint32_t word = 0; word * 64 < reader->chunk_count; word++) {
        uint64_t spent = reader->spent[word];
        if (!spent)
            continue;
        for (uint64_t bits = spent; bits; bits &= bits - 1) {
            uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(bits);
            atomic_store_explicit(&pool_chunk(reader->pool, index)->published, 0,
                                  memory_order_relaxed);
        }
        /* Release: whoever claims these chunks finds them reset, and done with. */
        atomic_fetch_or_explicit(&reader->pool->free_chunks[word], spent, memory_order_release);
        reader->spent[word] = 0;
        atomic_fetch_add_explicit(&reader->pool->recyclings, 1, memory_order_relaxed);
    }
}

bool pool_reader_left_some(const struct pool_reader *reader) {
    return reader->left_some;
}

const struct pool *pool_reader_header(const struct pool_reader *reader) {
    return reader->pool;
}
