#include "unit.h"

#include "pool_reader.h"

#include <pthread.h>
#include <sys/mman.h>

#define WRITERS 6
#define EVENTS 200000

struct tally {
    uint64_t read;
    uint64_t latest[WRITERS + 1];
};

static struct pool *pool;
static atomic_int writers_left;
static struct allowance allowance = {SIZE_MAX};

static bool put(struct pool_writer *writer, uint64_t id) {
    union record *record = pool_writer_reserve(writer, 1, 0);
    if (!record) {
        pool_lose(writer->pool, LOSS_MARK, REASON_POOL_FULL, 1);
        return false;
    }
    record->event = (struct record_event){RECORD_MARK, .id = id};
    pool_writer_publish(writer, 1);
    return true;
}

static void count_in_order(void *context, struct pool_stream *stream, const union record *records,
                           uint32_t count) {
    struct tally *tally = context;
    for (uint32_t i = 0; i < count; i++) {
        assert_true(records[i].event.id > tally->latest[stream->tid]);
        tally->latest[stream->tid] = records[i].event.id;
    }
    tally->read += count;
}

static struct pool_reader *open_pool(uint32_t chunks) {
    struct pool_reader *reader;
    AUTO_CLOSE int fd = pool_create(chunks, &pool);
    assert_ok(pool_reader_new(&fd, &allowance, &reader));
    return reader;
}

static void close_pool(struct pool_reader *reader) {
    pool_reader_free(reader);
    pool_unmap(pool);
}

static void *write_events(void *tid) {
    struct pool_writer writer = {pool, *(uint32_t *)tid};
    for (uint64_t id = 1; id <= EVENTS; id++)
        if (!put(&writer, id))
            sched_yield();
    pool_writer_end(&writer);
    writers_left--;
    return NULL;
}

static void recorded_plus_lost_is_emitted_and_each_writer_stays_in_order(void **state) {
    struct pool_reader *reader = open_pool(16);
    pthread_t threads[WRITERS];
    uint32_t tids[WRITERS];
    writers_left = WRITERS;
    for (uint32_t i = 0; i < WRITERS; i++) {
        tids[i] = i + 1;
        pthread_create(&threads[i], NULL, write_events, &tids[i]);
    }
    struct tally tally = {0};
    for (bool last = false; !last;) {
        last = writers_left == 0;
        pool_reader_drain(reader, SIZE_MAX, count_in_order, &tally);
        pool_reader_recycle(reader);
        sched_yield();
    }
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);

    assert_false(pool_reader_left_some(reader));
    assert_int_equal(tally.read + pool->lost[LOSS_MARK][REASON_POOL_FULL], WRITERS * EVENTS);
    assert_true(tally.read > UINT64_C(16) * CHUNK_RECORDS);
    assert_int_equal(pool->free_chunks[0], 0xffff);
    close_pool(reader);
}

/* One thread plays all parts, in an order that the seed decides, so that a failure repeats. */
static void no_order_of_writing_reading_and_recycling_loses_or_repeats_a_record(void **state) {
    for (uint64_t first_seed = 1; first_seed <= 40; first_seed++) {
        uint64_t seed = first_seed;
        uint32_t chunks = 2 + next_random(&seed) % 70;
        struct pool_reader *reader = open_pool(chunks);
        struct pool_writer writers[WRITERS];
        for (uint32_t i = 0; i < WRITERS; i++)
            writers[i] = (struct pool_writer){pool, i + 1};
        struct tally tally = {0};
        uint64_t emitted = 0;
        for (int step = 0; step < 1000; step++) {
            uint32_t choice = next_random(&seed) % 20;
            struct pool_writer *writer = &writers[next_random(&seed) % WRITERS];
            if (choice < 14) {
                for (uint32_t count = next_random(&seed) % 400; count > 0; count--)
                    put(writer, ++emitted);
            } else if (choice < 17) {
                pool_reader_drain(reader, 1 + next_random(&seed) % 3000, count_in_order, &tally);
            } else if (choice < 19) {
                pool_reader_recycle(reader);
            } else {
                pool_writer_end(writer);
                *writer = (struct pool_writer){pool, writer->tid};
            }
        }
        pool_reader_drain(reader, SIZE_MAX, count_in_order, &tally);
        assert_false(pool_reader_left_some(reader));
        assert_int_equal(tally.read + pool->lost[LOSS_MARK][REASON_POOL_FULL], emitted);
        close_pool(reader);
        assert_int_equal(allowance.used_bytes, 0);
    }
}

static void space_comes_back_only_when_it_is_recycled(void **state) {
    struct pool_reader *reader = open_pool(2);
    struct pool_writer writer = {pool, 1};
    struct tally tally = {0};
    uint64_t id = 1;
    while (put(&writer, id))
        id++;
    assert_int_equal(pool_reader_drain(reader, SIZE_MAX, count_in_order, &tally),
                     2 * CHUNK_RECORDS);
    assert_int_equal(pool_reader_drain(reader, SIZE_MAX, count_in_order, &tally), 0);
    assert_false(put(&writer, id));
    pool_reader_recycle(reader);
    assert_true(put(&writer, id));
    assert_int_equal(pool_reader_drain(reader, SIZE_MAX, count_in_order, &tally), 1);
    close_pool(reader);
}

static void what_is_not_a_sealed_pool_of_this_layout_is_refused(void **state) {
    struct pool_reader *reader;
    AUTO_CLOSE int fd = pool_create(4, &pool);
    AUTO_CLOSE int unsealed = memfd_create("unsealed", MFD_CLOEXEC);
    assert_int_equal(write(unsealed, pool, pool_bytes(4)), pool_bytes(4));
    assert_int_equal(pool_reader_new(&unsealed, &allowance, &reader), -EBADMSG);

    pool->chunk_count = 5;
    assert_int_equal(pool_reader_new(&fd, &allowance, &reader), -EBADMSG);
    pool->chunk_count = 4;
    pool->version++;
    assert_int_equal(pool_reader_new(&fd, &allowance, &reader), -EPROTONOSUPPORT);
    pool_unmap(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recorded_plus_lost_is_emitted_and_each_writer_stays_in_order),
        cmocka_unit_test(no_order_of_writing_reading_and_recycling_loses_or_repeats_a_record),
        cmocka_unit_test(space_comes_back_only_when_it_is_recycled),
        cmocka_unit_test(what_is_not_a_sealed_pool_of_this_layout_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
