/* Feeds the daemon what a busy training job would, with no CUDA, so that ingest is measured alone.
 *
 *   gpuctl run -- feeder KERNELS_PER_SECOND [syncing]
 *
 * For each input line it writes that many kernels, each with a launch of its own, and answers with
 * the monotonic time of the last. At a rate of 0 it waits for room; otherwise it keeps the rate,
 * and drops what does not fit, as the library does.
 *
 * The job has 200 kernels in four shapes each, on two streams. A range holds 20 launches, three
 * deep, and kernels come 5,000 launches late, from a thread of their own. With `syncing`, a
 * synchronisation follows every launch. */
#include "endpoint.h"
#include "pool.h"

#include <inttypes.h>
#include <string.h>

#define POOL_CHUNKS 1536
#define FUNCTIONS 200
#define LAYERS 45
#define LAUNCHES_PER_LAYER 20
#define LAUNCHES_PER_STEP (LAYERS * LAUNCHES_PER_LAYER)
#define LAG 5000
#define IDS_PER_LAUNCH 9 /* other calls take correlation ids too */
#define LAUNCH_PERIOD_NS 20000

enum {
    SLOT_CALL = 1,
    SLOT_SYNC,
    SLOT_STEP,
    SLOT_PHASE,
    SLOT_FIRST_LAYER
};

static struct pool_writer host, device;
static uint64_t per_second;
static bool syncing;
static int64_t origin_ns;

static union record *reserve(struct pool_writer *writer, uint32_t count) {
    union record *place;
    while (!(place = pool_writer_reserve(writer, count, 0)) && !per_second)
        nap_ns(NS_PER_MS);
    return place;
}

static void put(struct pool_writer *writer, union record record) {
    union record *place = reserve(writer, 1);
    if (!place) {
        pool_lose(writer->pool, record_loss_kind(record.type), REASON_POOL_FULL, 1);
        return;
    }
    *place = record;
    pool_writer_publish(writer, 1);
}

static void put_name(struct pool_writer *writer, int slot, const char *prefix, const char *suffix) {
    union record *place = reserve(writer, 2);
    int length = snprintf((char *)(place + 1), RECORD_BYTES, "%s%03d%s", prefix, slot, suffix);
    place->name = (struct record_name){RECORD_NAME, false, (uint16_t)slot, (uint32_t)length};
    pool_writer_publish(writer, 2);
}

static int64_t launch_time(uint64_t number) {
    return origin_ns + (int64_t)number * LAUNCH_PERIOD_NS;
}

static void put_launch(uint64_t number) {
    static uint64_t open[3], last_id;
    uint64_t within = number % LAUNCHES_PER_STEP;
    int64_t time_ns = launch_time(number);
    uint32_t kept = within == 0 ? 0 : within % LAUNCHES_PER_LAYER == 0 ? 2 : 3;
    for (uint32_t depth = 3; depth > kept && number; depth--)
        put(&host,
            (union record){.event = {RECORD_RANGE_END, .time_ns = time_ns, .id = open[depth - 1]}});
    for (uint32_t depth = kept; depth < 3; depth++) {
        uint64_t slot = SLOT_STEP + depth + within / LAUNCHES_PER_LAYER;
        open[depth] = ++last_id;
        put(&host,
            (union record){.event = {RECORD_RANGE_BEGIN, .name = (uint16_t)slot, .time_ns = time_ns,
                                     .id = last_id, .parent_id = depth ? open[depth - 1] : 0,
                                     .depth = depth}});
    }
    put(&host, (union record){.call = {RECORD_CALL, CALL_LAUNCH, SLOT_CALL, 0, time_ns,
                                       time_ns + 4000, 1 + number * IDS_PER_LAUNCH, open[2],
                                       UNKNOWN_ID, ATTRIBUTION_THREAD}});
    if (syncing)
        put(&host,
            (union record){.call = {RECORD_CALL, CALL_SYNC_STREAM, SLOT_SYNC, 0, time_ns + 5000,
                                    time_ns + 19000, 2 + number * IDS_PER_LAUNCH, open[2], 7,
                                    ATTRIBUTION_THREAD}});
}

static void put_kernel(uint64_t number) {
    uint32_t within = (uint32_t)(number % LAUNCHES_PER_STEP);
    int64_t start_ns = launch_time(number) + 9000;
    struct record_work work = {RECORD_KERNEL,
                               .name = (uint16_t)(1 + within % FUNCTIONS),
                               .context = 1,
                               .start_ns = start_ns,
                               .end_ns = start_ns + 2000 + (int64_t)(within * 7919 % 30000),
                               .correlation_id = 1 + number * IDS_PER_LAUNCH,
                               .stream = 7 + within % 2};
    put(&device,
        (union record){.kernel = {work, 64U << (within / FUNCTIONS % 4), 1, 1, 128, 1, 1, 32}});
}

static void feed(uint64_t count) {
    static uint64_t launched, reported;
    int64_t start_ns = monotonic_ns();
    for (uint64_t i = 0; i < count; i++) {
        put_launch(launched++);
        if (launched - reported > LAG)
            put_kernel(reported++);
        int64_t early_ns = per_second && i % 1024 == 0
                               ? start_ns + (int64_t)(i * NS_PER_S / per_second) - monotonic_ns()
                               : 0;
        if (early_ns > 0)
            nap_ns(early_ns);
    }
    while (reported < launched)
        put_kernel(reported++);
}

static int join_session(void) {
    struct endpoint endpoint;
    struct ticket ticket;
    struct pool *pool;
    const char *text = getenv(ENV_SESSION);
    endpoint_resolve(&endpoint, NULL);
    AUTO_CLOSE int pool_fd = pool_create(POOL_CHUNKS, &pool);
    int fd = endpoint_connect(&endpoint, 0);
    if (!text || ticket_parse(text, &ticket) < 0 || pool_fd < 0 || fd < 0)
        return -EINVAL;
    pool->flags = POOL_SAW_CUDA;
    host = (struct pool_writer){pool, (uint32_t)getpid()};
    device = (struct pool_writer){pool, (uint32_t)getpid() + 1};

    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.traceable = true;
    hello.joining = true;
    Gpud__Join join = GPUD__JOIN__INIT;
    join.session = ticket.session;
    join.token = ticket.token;
    int r = frame_send(fd, MESSAGE(HELLO, hello, &hello), -1, NO_DEADLINE);
    return r < 0 ? r : frame_send(fd, MESSAGE(JOIN, join, &join), pool_fd, NO_DEADLINE);
}

int main(int argc, char **argv) {
    syncing = argc == 3 && strcmp(argv[2], "syncing") == 0;
    if (argc != 2 + syncing || join_session() < 0) {
        fputs("Usage: gpuctl run -- feeder KERNELS_PER_SECOND [syncing]\n", stderr);
        return 2;
    }
    per_second = strtoull(argv[1], NULL, 10);
    origin_ns = monotonic_ns();
    put(&device, (union record){.device = {RECORD_DEVICE}});
    for (int slot = 1; slot < SLOT_FIRST_LAYER + LAYERS; slot++)
        put_name(&host, slot, "name ", "");
    for (int slot = 1; slot <= FUNCTIONS; slot++)
        put_name(&device, slot, "_ZN2at6native9kernel", "ILi128EfEEvPT0_i");

    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        feed(strtoull(line, NULL, 10));
        printf("%" PRId64 "\n", monotonic_ns());
        fflush(stdout);
    }
    return 0;
}
