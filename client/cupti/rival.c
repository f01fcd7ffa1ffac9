#include "rival.h"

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
