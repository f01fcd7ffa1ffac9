#include "moment.h"

#include <xxhash.h>

#define MAX_TOTALS 10000
#define MOST_FIRST " ORDER BY 4 DESC LIMIT 10000"
#define STARTING_PAUSE_NS (50 * NS_PER_MS)

static const char *const queries[SUBJECT_COUNT] = {
    [SUBJECT_KERNELS] = "SELECT pid, name, sum(count), sum(total_ns), 0 FROM kernel_totals "
                        "GROUP BY 1, 2" MOST_FIRST,
    [SUBJECT_RANGES] = "SELECT 0, name, count, gpu_ns, host_ns FROM range_totals" MOST_FIRST,
};

struct taker {
    struct row_sink sink;
    struct keyed *totals;
    uint64_t session;
    size_t rows;
};

static int64_t number_in(const struct cell *cell) {
    return cell->type == CELL_INTEGER ? cell->integer : 0;
}

static int take_total(struct row_sink *sink, const struct cell *row, size_t count) {
    struct taker *taker = (struct taker *)sink;
    if (count != 5)
        return -EBADMSG;
    struct cell name = row[1].type == CELL_TEXT ? row[1] : cell_text("(unnamed)");
    int64_t pid = number_in(&row[0]);
    uint64_t key =
        key_mix(key_mix(XXH3_64bits(name.bytes, name.length), taker->session), (uint64_t)pid);
    struct total *total = KEYED(taker->totals, key, struct total);
    if (!total->name)
        *total = (struct total){key, taker->session, pid, must(strndup(name.bytes, name.length))};
    total->count += number_in(&row[2]);
    total->gpu_ns += number_in(&row[3]);
    total->host_ns += number_in(&row[4]);
    taker->rows++;
    return 0;
}

static void take_session(struct moment *moment, struct home *home, uint64_t session) {
    struct failure failure;
    AUTO_TRACE struct trace *trace = NULL;
    bool cut = false;
    int r = trace_open_session(home, session, &trace, &failure);
    for (enum subject subject = 0; subject < SUBJECT_COUNT && r == 0; subject++) {
        struct taker taker = {
            {row_sink_ignore_columns, take_total}, &moment->totals[subject], session};
        r = trace_query(trace, queries[subject], &taker.sink, &failure);
        cut |= taker.rows == MAX_TOTALS;
    }
    *KEYED(&moment->partial, session, bool) = cut || r < 0;
    if (r < 0)
        moment->trouble = failure;
}

static int ask(struct home *home, Gpud__Message **reply, struct failure *failure) {
    Gpud__ProcessesRequest request = GPUD__PROCESSES_REQUEST__INIT;
    request.from_nvml = true;
    request.with_gpus = true;
    free_message(reply);
    return daemon_link_call(&home->link, MESSAGE(PROCESSES_REQUEST, processes_request, &request),
                            GPUD__MESSAGE__BODY_PROCESS_LIST, reply, NULL, failure);
}

int moment_keep_sampling(struct home *home, struct failure *failure) {
    AUTO_MESSAGE Gpud__Message *reply = NULL;
    return ask(home, &reply, failure);
}

int moment_take(struct moment *moment, struct home *home, bool with_totals,
                struct failure *failure) {
    int r;
    while ((r = ask(home, &moment->reply, failure)) == 0 && moment->reply->process_list->starting)
        nap_ns(STARTING_PAUSE_NS);
    if (r < 0)
        return r;
    const Gpud__ProcessList *list = moment->reply->process_list;
    if (list->gpu_count && !list->n_gpus)
        return fail(failure, -EOPNOTSUPP, "the daemon is too old to sample GPUs; restart it");
    for (size_t i = 0; i < list->n_processes && with_totals; i++) {
        const Gpud__ProcessInfo *info = list->processes[i];
        uint64_t session = info->session ? info->session : info->recorder;
        if (session && !keyed_find(&moment->partial, session))
            take_session(moment, home, session);
    }
    return 0;
}

void moment_clear(struct moment *moment) {
    free_message(&moment->reply);
    for (enum subject subject = 0; subject < SUBJECT_COUNT; subject++) {
        FOR_KEYED (struct total, total, &moment->totals[subject])
            free(total->name);
        keyed_clear(&moment->totals[subject]);
    }
    keyed_clear(&moment->partial);
    *moment = (struct moment){0};
}

static int most_first(const void *left, const void *right) {
    const struct total *a = left;
    const struct total *b = right;
    if (a->gpu_ns != b->gpu_ns)
        return a->gpu_ns < b->gpu_ns ? 1 : -1;
    return a->host_ns != b->host_ns ? (a->host_ns < b->host_ns ? 1 : -1) : strcmp(a->name, b->name);
}

struct total *moment_growth(const struct moment *now, const struct moment *before,
                            enum subject subject, size_t *count) {
    struct total *list = array_new(now->totals[subject].count + 1, sizeof(*list));
    *count = 0;
    FOR_KEYED (const struct total, total, &now->totals[subject]) {
        uint32_t place = keyed_find(&before->totals[subject], total->key);
        uint32_t session = keyed_find(&before->partial, total->session);
        struct total growth = *total;
        if (place) {
            const struct total *old = keyed_at(&before->totals[subject], place, sizeof(*old));
            growth.count -= old->count;
            growth.gpu_ns -= old->gpu_ns;
            growth.host_ns -= old->host_ns;
        } else if (session && *(bool *)keyed_at(&before->partial, session, sizeof(bool))) {
            continue;
        }
        if (growth.count || growth.gpu_ns || growth.host_ns)
            list[(*count)++] = growth;
    }
    qsort(list, *count, sizeof(*list), most_first);
    return list;
}
