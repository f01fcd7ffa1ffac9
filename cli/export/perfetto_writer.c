#include "perfetto_writer.h"

enum {
    SEQUENCE_STATE_CLEARED = 1,
    SEQUENCE_NEEDS_STATE = 2
};

static void write_packet(struct perfetto_writer *writer, Ext__Packet *packet) {
    Ext__Trace trace = EXT__TRACE__INIT;
    SET(*packet, sequence, 1);
    SET_ONE(trace, packet, &packet);
    protobuf_write(writer->out, &trace.base);
}

void perfetto_write_track(struct perfetto_writer *writer, Ext__Track *track) {
    Ext__Packet packet = EXT__PACKET__INIT;
    packet.track = track;
    write_packet(writer, &packet);
}

/* The texts of one kind that an event is the first to use. */
struct new_texts {
    size_t count;
    Ext__Text texts[MAX_ANNOTATIONS];
    Ext__Text *pointers[MAX_ANNOTATIONS];
};

static uint64_t intern(struct keyed *known, struct new_texts *new, const char *text) {
    size_t before = known->count;
    uint64_t id = keyed_number(known, key_of_text(text), 0);
    if (known->count == before)
        return id;
    Ext__Text *entry = new->pointers[new->count] = &new->texts[new->count];
    new->count++;
    ext__text__init(entry);
    SET(*entry, id, id);
    entry->text = (char *)text;
    return id;
}

static void annotate(struct perfetto_writer *writer, Ext__Annotation *annotation,
                     const struct annotation *given, struct new_texts *new) {
    ext__annotation__init(annotation);
    annotation->name = (char *)given->name;
    if (given->value.type == CELL_INTEGER)
        SET(*annotation, integer, given->value.integer);
    else if (given->value.type == CELL_REAL)
        SET(*annotation, real, given->value.real);
    else
        SET(*annotation, text_id, intern(&writer->texts, new, given->value.bytes));
}

void perfetto_write_event(struct perfetto_writer *writer, const struct perfetto_event *given) {
    Ext__Packet packet = EXT__PACKET__INIT;
    SET(packet, timestamp, (uint64_t)(writer->epoch_ns + given->time));
    SET(packet, flags, SEQUENCE_NEEDS_STATE);
    if (!writer->begun || writer->names.count + writer->texts.count >= MAX_KNOWN_TEXTS) {
        perfetto_writer_clear(writer);
        packet.flags |= SEQUENCE_STATE_CLEARED;
        writer->begun = true;
    }
    Ext__Event event = EXT__EVENT__INIT;
    Ext__Annotation annotations[MAX_ANNOTATIONS];
    Ext__Annotation *pointers[MAX_ANNOTATIONS];
    struct new_texts names, texts;
    names.count = texts.count = 0;
    packet.event = &event;
    event.annotations = pointers;
    SET(event, type, given->type);
    SET(event, track, given->track);
    if (given->name)
        SET(event, name_id, intern(&writer->names, &names, given->name));
    if (given->type == EVENT_COUNTER)
        SET(event, value, given->value);
    if (given->flow && given->ends_flow)
        SET_ONE(event, ending_flows, (uint64_t *)&given->flow);
    else if (given->flow)
        SET_ONE(event, flows, (uint64_t *)&given->flow);
    for (size_t i = 0; i < MAX_ANNOTATIONS && given->annotations[i].name; i++) {
        enum cell_type type = given->annotations[i].value.type;
        if (type == CELL_NULL || type == CELL_BLOB)
            continue;
        annotate(writer, &annotations[i], &given->annotations[i], &texts);
        pointers[event.n_annotations++] = &annotations[i];
    }
    Ext__Interned interned = EXT__INTERNED__INIT;
    interned.n_names = names.count;
    interned.names = names.pointers;
    interned.n_texts = texts.count;
    interned.texts = texts.pointers;
    packet.interned = names.count || texts.count ? &interned : NULL;
    write_packet(writer, &packet);
}

void perfetto_writer_clear(struct perfetto_writer *writer) {
    keyed_clear(&writer->names);
    keyed_clear(&writer->texts);
}
