#include "stacks.h"

#include "study/frame_owner.h"

extern const char stacks_sql[];

/* The columns of stacks.sql. */
enum {
    STACK_NAME,
    STACK_KIND,
    STACK_DIRECTION,
    STACK_COUNT,
    STACK_TIME,
    STACK_PATH,
    STACK_ID
};

#define FRAMES_SQL                                                                      \
    "SELECT stack_id, rank, coalesce(function, iif(kind = 'cut', '(more frames)', "     \
    "printf('%s+0x%x', coalesce(short_path(module), '?'), address))), file, line FROM " \
    "ranked_frames ORDER BY stack_id, depth DESC"

enum {
    FRAME_STACK,
    FRAME_RANK,
    FRAME_NAME,
    FRAME_FILE,
    FRAME_LINE
};

/* Numbers of `places`, from the outermost. */
struct call_stack {
    size_t depth;
    uint32_t *places;
};

struct feed {
    enum frame_choice choice;
    void (*take)(void *context, const struct stack *stack);
    void *context;
    struct keyed places;      /* struct stack_frame, which owns its texts */
    struct keyed call_stacks; /* struct call_stack */
    struct stack stack;
};

static void take_frame(void *context, const struct cell *row) {
    struct feed *feed = context;
    if (feed->choice == OWN_FRAMES && row[FRAME_RANK].integer > FRAME_OWN_FUNCTION)
        return;
    const char *name = text_or(&row[FRAME_NAME], "?");
    const char *file = text_or(&row[FRAME_FILE], "");
    int64_t line = row[FRAME_LINE].integer;
    uint64_t key = key_mix(key_mix(key_of_text(name), key_of_text(file)), (uint64_t)line);
    uint32_t number = keyed_number(&feed->places, key, sizeof(struct stack_frame));
    struct stack_frame *place = keyed_at(&feed->places, number, sizeof(*place));
    if (!place->name) {
        const char *base = strrchr(file, '/') ? strrchr(file, '/') + 1 : file;
        *place = (struct stack_frame){
            must(*file ? sqlite3_mprintf("%s (%s:%lld)", name, base, (long long)line)
                       : sqlite3_mprintf("%s", name)),
            must(strdup(name)), *file ? must(strdup(file)) : NULL, line};
    }
    struct call_stack *calls =
        KEYED(&feed->call_stacks, (uint64_t)row[FRAME_STACK].integer, struct call_stack);
    if (calls->depth < MAX_CALL_FRAMES)
        *APPEND(calls->places, calls->depth) = number;
}

static void add_name(struct stack *stack, const char *name) {
    stack->frames[stack->depth++] = (struct stack_frame){name, name};
}

/* A path is its names, each after its length in bytes and a space. They are ended in place. */
static void add_ranges(struct stack *stack, char *path) {
    char *end = path + strlen(path);
    for (char *at = path; at < end && stack->depth < MAX_RANGE_FRAMES;) {
        char *name;
        size_t length = strtoul(at, &name, 10);
        if (*name++ != ' ')
            break;
        *at = '\0';
        add_name(stack, name);
        at = name + MIN(length, (size_t)(end - name));
    }
}

static void add_calls(struct feed *feed, uint64_t stack_id) {
    uint32_t number = keyed_find(&feed->call_stacks, stack_id);
    const struct call_stack *calls =
        number ? keyed_at(&feed->call_stacks, number, sizeof(*calls)) : NULL;
    for (size_t i = 0; calls && i < calls->depth; i++)
        feed->stack.frames[feed->stack.depth++] = *(const struct stack_frame *)keyed_at(
            &feed->places, calls->places[i], sizeof(struct stack_frame));
}

static void take_stack(void *context, const struct cell *row) {
    struct feed *feed = context;
    struct stack *stack = &feed->stack;
    stack->depth = 0;
    stack->count = row[STACK_COUNT].integer;
    stack->gpu_ns = row[STACK_TIME].integer;
    AUTO_FREE char *path = must(strdup(text_or(&row[STACK_PATH], "")));
    add_ranges(stack, path);
    add_calls(feed, (uint64_t)row[STACK_ID].integer);
    char copy[WORK_NAME_BYTES];
    const char *direction = copy_direction_name(row[STACK_DIRECTION].integer);
    snprintf(copy, sizeof(copy), "memcpy %s", direction ? direction : "?");
    const char *names[] = {text_or(&row[STACK_NAME], "(unnamed kernel)"), copy, "memset", "graph"};
    add_name(stack, names[row[STACK_KIND].integer]);
    feed->take(feed->context, stack);
}

int export_each_stack(const struct export *export, enum frame_choice choice,
                      void (*take)(void *context, const struct stack *stack), void *context) {
    AUTO_FREE struct feed *feed = must(calloc(1, sizeof(*feed)));
    feed->choice = choice;
    feed->take = take;
    feed->context = context;
    int r = export_each(export, FRAMES_SQL, take_frame, feed);
    if (r == 0)
        r = export_each(export, stacks_sql, take_stack, feed);
    FOR_KEYED (struct stack_frame, place, &feed->places) {
        sqlite3_free((char *)place->label);
        free((char *)place->name);
        free((char *)place->file);
    }
    FOR_KEYED (struct call_stack, calls, &feed->call_stacks)
        free(calls->places);
    keyed_clear(&feed->places);
    keyed_clear(&feed->call_stacks);
    return r;
}
