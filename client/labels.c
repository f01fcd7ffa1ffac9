#include "labels.h"

#include "client.h"
#include "recorder.h"

/* Beyond this the oldest is forgotten: most likely its thread or stream is gone. */
#define MAX_LABELS 1024

static struct label {
    enum label_subject subject;
    uint32_t key;
    struct text *name;
} labels[MAX_LABELS]; /* under client_lock */
static size_t labels_made;

static void write_label(struct recorder *recorder, enum label_subject subject, uint32_t key,
                        const struct text *name) {
    union record record = {
        .label = {RECORD_LABEL, subject, recorder_name(recorder, NAME_MAIN, name), key}};
    recorder_write(recorder, &record);
}

static struct label *place_for(enum label_subject subject, uint32_t key) {
    for (size_t i = 0; i < MIN(labels_made, MAX_LABELS); i++)
        if (labels[i].subject == subject && labels[i].key == key)
            return &labels[i];
    return &labels[labels_made++ % MAX_LABELS];
}

void labels_set(enum label_subject subject, uint32_t key, const struct text *name) {
    struct text *copy = text_copy(name);
    client_lock();
    struct label *label = place_for(subject, key);
    AUTO_FREE struct text *replaced = label->name;
    *label = (struct label){subject, key, copy};
    client_unlock();

    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (recorder)
        write_label(recorder, subject, key, name);
}

void labels_replay(void) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (!recorder)
        return;
    client_lock();
    for (size_t i = 0; i < MIN(labels_made, MAX_LABELS); i++)
        write_label(recorder, labels[i].subject, labels[i].key, labels[i].name);
    client_unlock();
}

void labels_after_fork(void) {
    for (size_t i = 0; i < MIN(labels_made, MAX_LABELS); i++) {
        free(labels[i].name);
        labels[i].name = NULL;
    }
    labels_made = 0;
}
