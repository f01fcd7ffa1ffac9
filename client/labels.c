#include "labels.h"

#include "client.h"

/* Beyond this the oldest is forgotten: most likely its thread is gone. */
#define MAX_LABELS 1024

static struct label {
    uint32_t tid;
    struct text *name;
} labels[MAX_LABELS]; /* under client_lock */
static size_t labels_made;

static struct label *place_for(uint32_t tid) {
    for (size_t i = 0; i < MIN(labels_made, MAX_LABELS); i++)
        if (labels[i].tid == tid)
            return &labels[i];
    /* What a parent left in an unused place is not ours to free. */
    if (labels_made < MAX_LABELS)
        labels[labels_made].name = NULL;
    return &labels[labels_made++ % MAX_LABELS];
}

void labels_name_thread(uint32_t tid, const struct text *name) {
    struct text *copy = text_copy(name);
    client_lock();
    struct label *label = place_for(tid);
    struct text *replaced = label->name;
    *label = (struct label){tid, copy};
    client_unlock();
    free(replaced);

    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (recorder)
        recorder_label(recorder, LABEL_THREAD, tid, name);
}

void labels_replay(void) {
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_METADATA);
    if (!recorder)
        return;
    client_lock();
    for (size_t i = 0; i < MIN(labels_made, MAX_LABELS); i++)
        recorder_label(recorder, LABEL_THREAD, labels[i].tid, labels[i].name);
    client_unlock();
}

void labels_after_fork(void) {
    labels_made = 0;
}
