#include "node_index.h"

#include "survey.h"

#include <pthread.h>
#include <string.h>

#define RELIST_NS (60 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct survey survey;
static int64_t listed_ns;

static int find(const char *uuid) {
    for (int i = 0; i < MAX_GPUS; i++)
        if (strcmp(survey.uuids[i], uuid) == 0)
            return i;
    return survey.has_driver ? -ENODEV : -ENOSYS;
}

int node_index_of(const char *uuid) {
    pthread_mutex_lock(&lock);
    if (find(uuid) < 0 && (!listed_ns || monotonic_ns() - listed_ns > RELIST_NS)) {
        survey_take(&survey);
        listed_ns = monotonic_ns();
    }
    int index = find(uuid);
    pthread_mutex_unlock(&lock);
    return index;
}
