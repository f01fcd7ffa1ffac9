/* The input is a list of what a client does to its pool, each step a byte and then 64 more: it
 * writes a record, spoils the header or a chunk's heading, ends a thread, or lets the daemon read.
 */
#include "fuzz.h"

#define CHUNKS 8
/* Making a store takes far longer than an input. The first has its own, so that it can be rerun. */
#define INPUTS_PER_STORE 200

enum step {
    STEP_SPOIL_HEADER,
    STEP_SPOIL_HEADING,
    STEP_END_THREAD,
    STEP_READ,
    STEP_COMMIT,
    STEP_CHOICES = 16 /* the others write */
};

static void write_record(struct pool_writer *writer, const uint8_t *bytes) {
    /* What the client's own side of the pool relies on. */
    writer->pool->chunk_count = CHUNKS;
    writer->pool->free_chunks[0] &= (1U << CHUNKS) - 1;
    union record *record = pool_writer_reserve(writer, 1, 0);
    if (!record)
        return;
    memcpy(record, bytes, RECORD_BYTES);
    pool_writer_publish(writer, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static struct rig rig;
    static unsigned inputs;
    if (inputs % INPUTS_PER_STORE == 0 || inputs == 1)
        fuzz_open(&rig, CHUNKS);
    else
        rig_attach(&rig);
    for (; size > RECORD_BYTES; bytes += 1 + RECORD_BYTES, size -= 1 + RECORD_BYTES) {
        uint8_t which = bytes[0] / STEP_CHOICES;
        struct pool_writer *writer = &rig.writers[which % ARRAY_SIZE(rig.writers)];
        switch (bytes[0] % STEP_CHOICES) {
        case STEP_SPOIL_HEADER:
            memcpy((uint8_t *)rig.pool + (size_t)which * RECORD_BYTES, bytes + 1, RECORD_BYTES);
            break;
        case STEP_SPOIL_HEADING:
            memcpy((void *)pool_chunk(rig.pool, which % CHUNKS), bytes + 1, RECORD_BYTES);
            break;
        case STEP_END_THREAD:
            pool_writer_end(writer);
            *writer = (struct pool_writer){rig.pool, writer->tid};
            break;
        case STEP_READ:
            source_read(rig.source);
            break;
        case STEP_COMMIT:
            rig_commit(&rig);
            break;
        default:
            write_record(writer, bytes + 1);
        }
    }
    if (++inputs % INPUTS_PER_STORE == 0 || inputs == 1)
        fuzz_close(&rig);
    else
        rig_detach(&rig);
    return 0;
}
