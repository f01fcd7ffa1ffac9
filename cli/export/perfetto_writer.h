/* Writes Perfetto's packets: tracks, and events on them. Times are from the session's start. */
#pragma once

#include "protobuf_out.h"
#include "reader.h"

#define MAX_ANNOTATIONS 10

enum event_type {
    EVENT_BEGIN = 1,
    EVENT_END,
    EVENT_INSTANT,
    EVENT_COUNTER
};

struct perfetto_writer {
    FILE *out;
    int64_t epoch_ns;
    bool begun;
    struct keyed names;
    struct keyed texts;
};

struct perfetto_event {
    enum event_type type;
    uint64_t track;
    int64_t time;
    const char *name;
    double value;
    uint64_t flow; /* 0 for none */
    bool ends_flow;
    struct annotation {
        const char *name;  /* NULL after the last */
        struct cell value; /* it is left out if this is NULL */
    } annotations[MAX_ANNOTATIONS];
};

void perfetto_write_track(struct perfetto_writer *writer, Ext__Track *track);
void perfetto_write_event(struct perfetto_writer *writer, const struct perfetto_event *event);
void perfetto_writer_clear(struct perfetto_writer *writer);
