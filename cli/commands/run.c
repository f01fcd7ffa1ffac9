#include "commands.h"

#include "launching.h"
#include "message.h"
#include "summary.h"

int command_run(const struct arguments *arguments) {
    const Gpud__Options *tracing = &arguments->tracing;
    if (arguments->count == 0)
        return say_usage("run", "name a command to run");
    if (!arguments->idle)
        return launching_run(arguments, &(struct launching){summary_deliver});
    if (arguments->output || arguments->state_dir || arguments->duration_ms ||
        tracing->all_api_calls || tracing->profiler_range || tracing->arguments ||
        tracing->counters_hz || tracing->inspection || tracing->stack_interval)
        return say_usage("run", "--idle traces nothing yet; give the other options to gpuctl start "
                                "and gpuctl stop");
    return launching_exec_idle(arguments);
}
