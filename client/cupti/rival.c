#include "rival.h"

#include "collector.h"
#include "environment.h"
#include "imports.h"
#include "library.h"
#include "loaded.h"
#include "profilers.h"
#include "recorder.h"

/* A tool's library is proof, and a framework's only a likelihood. */
static int note_profiler(struct dl_phdr_info *object, size_t size, void *context) {
    const struct profiler **best = context;
    const struct profiler *profiler = profiler_of(object->dlpi_name);
    if (profiler && (!*best || profiler->kind == PROFILER_TOOL))
        *best = profiler;
    return 0;
}

void rival_report(void) {
    const struct profiler *rival = NULL;
    loaded_visit(note_profiler, &rival);
    if (rival)
        recorder_diagnose(
            SEVERITY_ERROR,
            "no GPU work is traced: another profiler holds CUPTI in this process, %s%s; %s",
            rival->kind == PROFILER_TOOL ? "" : "most likely ", rival->name, rival->remedy);
    else
        recorder_diagnose(SEVERITY_ERROR,
                          "no GPU work is traced: another profiler holds CUPTI in this "
                          "process; end its trace, or restart the job without it");
}

struct subscription {
    CUpti_SubscriberHandle *handle;
    CUpti_CallbackFunc callback;
    void *data;
};

static int subscribe(void *context) {
    const struct subscription *wanted = context;
    return cupti.cuptiSubscribe(wanted->handle, wanted->callback, wanted->data);
}

static CUptiResult CUPTIAPI on_subscribe(CUpti_SubscriberHandle *handle,
                                         CUpti_CallbackFunc callback, void *data) {
    return collector_on_rival(subscribe, &(struct subscription){handle, callback, data});
}

static int intercept(struct dl_phdr_info *object, size_t size, void *missed) {
    const struct profiler *profiler = profiler_of(object->dlpi_name);
    if (profiler && profiler->kind != PROFILER_TOOL &&
        !imports_replace(object, "cuptiSubscribe", (void *)cupti.cuptiSubscribe,
                         (void *)on_subscribe))
        *(const struct profiler **)missed = profiler;
    return 0;
}

void rival_intercept(void) {
    const struct profiler *missed = NULL;
    loaded_visit(intercept, (void *)&missed);
    if (missed)
        recorder_diagnose(SEVERITY_WARNING,
                          "gpud cannot give way to %s here, which gets no GPU events if it starts "
                          "during this session; run the job with " ENV_WATCH "=off to use it",
                          missed->name);
}
