#include "range_totals.h"

#include "memo.h"
#include "tally.h"

#define RECENT_LAUNCHES (1 << 17)
#define RECENT_RANGES (1 << 14)
#define RECENT_NAMES (1 << 13)
#define MAX_WAITING 4096
#define MAX_ANCESTORS 1100 /* more than the library ever nests */
#define PROCESS_GROUPS 256

/* Keys of raw_range_totals beside the ids of names, and what a launch has in place of a range. */
#define OUTSIDE_RANGES (-1)
#define UNKNOWN_RANGE (-2)

enum sum {
    SUM_COUNT,
    SUM_HOST,
    SUM_GPU_OWN,
    SUM_GPU
};

/* What work can be waiting for. */
enum link {
    LINK_LAUNCH,
    LINK_RANGE,
    LINK_COUNT
};

struct launch {
    int64_t id; /* plus 1, so that a zeroed one is none */
    int64_t range;
};

struct range {
    int64_t id; /* likewise */
    int64_t name;
    int64_t parent;
    int64_t start;
};

struct work {
    enum link link;
    int64_t id;
    uint64_t duration_ns;
};

/* The highest numbers so far spare most reads of the store. Processes may share them. */
struct bounds {
    int64_t stored;
    int64_t unmatched;
};

struct range_totals {
    struct writer *writer;
    struct work run; /* successive work under one range, which is credited in one walk */
    size_t waiting_count;
    struct work waiting[MAX_WAITING];
    struct bounds bounds[PROCESS_GROUPS][LINK_COUNT];
    struct tally tally;
    struct {
        int64_t id;
        uint64_t hash;
    } names[RECENT_NAMES];
    struct range ranges[RECENT_RANGES];
    struct launch launches[RECENT_LAUNCHES];
};

struct range_totals *range_totals_new(struct writer *writer) {
    struct range_totals *totals = calloc(1, sizeof(*totals));
    if (totals)
        totals->writer = writer;
    return totals;
}

static int64_t number_of(int64_t id) {
    return id & (int64_t)ID_MASK;
}

static int64_t in_same_process(int64_t id, int64_t number) {
    return id - number_of(id) + number;
}

/* Neighbouring numbers stay together in the cache, and processes start far apart. */
static size_t place_of(int64_t id, size_t places) {
    return (size_t)(number_of(id) + (id >> ID_BITS) * 40503) % places;
}

static struct bounds *bounds_of(struct range_totals *totals, enum link link, int64_t id) {
    return &totals->bounds[(id >> ID_BITS) % PROCESS_GROUPS][link];
}

static void write_tally(struct range_totals *totals) {
    for (size_t i = 0; i < totals->tally.count; i++) {
        const struct tally_entry *entry = &totals->tally.entries[i];
        WRITER_APPEND(totals->writer, TABLE_RANGE_TOTALS, cell_integer(entry->key),
                      cell_integer((int64_t)entry->sums[SUM_COUNT]),
                      cell_integer((int64_t)entry->sums[SUM_HOST]),
                      cell_integer((int64_t)entry->sums[SUM_GPU_OWN]),
                      cell_integer((int64_t)entry->sums[SUM_GPU]));
    }
    tally_empty(&totals->tally);
}

static void add(struct range_totals *totals, int64_t name, enum sum sum, uint64_t amount) {
    if (tally_is_full(&totals->tally))
        write_tally(totals);
    tally_sums(&totals->tally, name)[sum] += amount;
}

static void add_without_range(struct range_totals *totals, int64_t key, uint64_t duration_ns) {
    add(totals, key, SUM_GPU_OWN, duration_ns);
    add(totals, key, SUM_GPU, duration_ns);
}

void range_totals_note_name(struct range_totals *totals, int64_t id, uint64_t hash) {
    totals->names[id % RECENT_NAMES].id = id;
    totals->names[id % RECENT_NAMES].hash = hash;
}

static uint64_t hash_of_name(struct range_totals *totals, int64_t id) {
    if (id && totals->names[id % RECENT_NAMES].id != id) {
        AUTO_FREE char *text = writer_read_string(totals->writer, id);
        range_totals_note_name(totals, id, text ? memo_hash(TABLE_STRINGS, text, strlen(text)) : 0);
    }
    return id ? totals->names[id % RECENT_NAMES].hash : 0;
}

static bool find(struct range_totals *totals, enum link link, int64_t id, int64_t *found) {
    return number_of(id) <= bounds_of(totals, link, id)->stored &&
           writer_find(totals->writer, link == LINK_RANGE ? FIND_RANGE : FIND_LAUNCH, id, found);
}

/* Returns NULL if it has not come. The result lasts until the next call. */
static const struct range *find_range(struct range_totals *totals, int64_t id) {
    struct range *range = &totals->ranges[place_of(id, RECENT_RANGES)];
    int64_t found[FOUND_COLUMNS];
    if (range->id == id + 1)
        return range;
    if (!find(totals, LINK_RANGE, id, found))
        return NULL;
    *range = (struct range){id + 1, found[0], found[1], found[2]};
    return range;
}

static int64_t range_or_reason(int64_t id, int64_t range, int64_t attribution) {
    return range                             ? in_same_process(id, range)
           : attribution == ATTRIBUTION_NONE ? OUTSIDE_RANGES
                                             : UNKNOWN_RANGE;
}

static const struct launch *find_launch(struct range_totals *totals, int64_t id) {
    struct launch *launch = &totals->launches[place_of(id, RECENT_LAUNCHES)];
    int64_t found[FOUND_COLUMNS];
    if (launch->id == id + 1)
        return launch;
    if (!find(totals, LINK_LAUNCH, id, found))
        return NULL;
    *launch = (struct launch){id + 1, range_or_reason(id, found[0], found[1])};
    return launch;
}

/* Work under nested ranges of one name counts once for that name. */
static void credit(struct range_totals *totals, const struct range *range, uint64_t duration_ns) {
    uint64_t seen[MAX_ANCESTORS];
    size_t seen_count = 0;
    add(totals, range->name, SUM_GPU_OWN, duration_ns);
    for (int steps = 0; range && steps < MAX_ANCESTORS; steps++) {
        seen[seen_count] = hash_of_name(totals, range->name);
        size_t first = 0;
        while (seen[first] != seen[seen_count])
            first++;
        if (first == seen_count) {
            seen_count++;
            add(totals, range->name, SUM_GPU, duration_ns);
        }
        /* A parent has the lower number, which also keeps garbage from going in a circle. */
        bool has_parent = range->parent && range->parent < number_of(range->id - 1);
        range =
            has_parent ? find_range(totals, in_same_process(range->id - 1, range->parent)) : NULL;
    }
}

static void end_run(struct range_totals *totals) {
    const struct range *range = totals->run.duration_ns ? find_range(totals, totals->run.id) : NULL;
    if (range)
        credit(totals, range, totals->run.duration_ns);
    totals->run.duration_ns = 0;
}

/* Returns false, with `work` as far as it could be followed, if the next link has not come. */
static bool follow(struct range_totals *totals, struct work *work) {
    if (work->link == LINK_LAUNCH) {
        const struct launch *launch = find_launch(totals, work->id);
        if (!launch)
            return false;
        if (launch->range < 0) {
            add_without_range(totals, launch->range, work->duration_ns);
            return true;
        }
        *work = (struct work){LINK_RANGE, launch->range, work->duration_ns};
    }
    if (!totals->run.duration_ns || totals->run.id != work->id) {
        if (!find_range(totals, work->id))
            return false;
        end_run(totals);
        totals->run.id = work->id;
    }
    totals->run.duration_ns += work->duration_ns;
    return true;
}

static int64_t unmatched_key(const struct work *work) {
    return work->link == LINK_LAUNCH ? work->id : -1 - work->id;
}

/* A negative duration takes work back out. */
static void set_aside(struct range_totals *totals, const struct work *work, uint64_t duration_ns) {
    struct bounds *bounds = bounds_of(totals, work->link, work->id);
    bounds->unmatched = MAX(bounds->unmatched, number_of(work->id));
    add_without_range(totals, UNKNOWN_RANGE, duration_ns);
    WRITER_APPEND(totals->writer, TABLE_UNMATCHED, cell_integer(unmatched_key(work)),
                  cell_integer((int64_t)duration_ns));
}

static void settle_waiting(struct range_totals *totals) {
    for (size_t i = 0; i < totals->waiting_count; i++) {
        struct work *work = &totals->waiting[i];
        if (!follow(totals, work))
            set_aside(totals, work, work->duration_ns);
    }
    totals->waiting_count = 0;
}

static void place(struct range_totals *totals, struct work work) {
    struct work *last = totals->waiting + totals->waiting_count;
    /* A graph's kernels come in a row. */
    if (totals->waiting_count && last[-1].id == work.id && last[-1].link == work.link) {
        last[-1].duration_ns += work.duration_ns;
    } else if (!follow(totals, &work)) {
        *last = work;
        if (++totals->waiting_count == MAX_WAITING)
            settle_waiting(totals);
    }
}

static void note_arrival(struct range_totals *totals, enum link link, int64_t id) {
    struct bounds *bounds = bounds_of(totals, link, id);
    bounds->stored = MAX(bounds->stored, number_of(id));
    struct work work = {link, id};
    int64_t found[FOUND_COLUMNS];
    if (number_of(id) > bounds->unmatched ||
        !writer_find(totals->writer, FIND_UNMATCHED, unmatched_key(&work), found))
        return;
    work.duration_ns = (uint64_t)found[0];
    set_aside(totals, &work, -work.duration_ns);
    place(totals, work);
}

void range_totals_begin(struct range_totals *totals, int64_t id, int64_t name, int64_t parent,
                        int64_t start) {
    totals->ranges[place_of(id, RECENT_RANGES)] = (struct range){id + 1, name, parent, start};
    add(totals, name, SUM_COUNT, 1);
    note_arrival(totals, LINK_RANGE, id);
}

void range_totals_end(struct range_totals *totals, int64_t id, int64_t end) {
    const struct range *range = find_range(totals, id);
    if (range && end > range->start)
        add(totals, range->name, SUM_HOST, (uint64_t)(end - range->start));
}

void range_totals_launch(struct range_totals *totals, int64_t id, int64_t range,
                         enum attribution attribution) {
    totals->launches[place_of(id, RECENT_LAUNCHES)] =
        (struct launch){id + 1, range_or_reason(id, range, attribution)};
    note_arrival(totals, LINK_LAUNCH, id);
}

void range_totals_work(struct range_totals *totals, int64_t launch_id, int64_t duration_ns) {
    if (number_of(launch_id))
        place(totals, (struct work){LINK_LAUNCH, launch_id, (uint64_t)duration_ns});
    else
        add_without_range(totals, UNKNOWN_RANGE, (uint64_t)duration_ns);
}

void range_totals_flush(struct range_totals *totals) {
    settle_waiting(totals);
    end_run(totals);
    write_tally(totals);
}
