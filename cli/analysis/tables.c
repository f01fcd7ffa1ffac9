#include "tables.h"

#include "schema.h"

#include <strings.h>

extern const char scope_ranges_sql[], memory_blocks_sql[], memory_levels_sql[], waste_sql[],
    collective_times_sql[], rank_times_sql[], rank_kernels_sql[], rank_ranges_sql[],
    rank_verdicts_sql[], stack_lines_sql[], line_work_sql[], line_waits_sql[];

#define SPREAD "count, total_ns, min_ns, median_ns, p99_ns, max_ns"
#define STEP                                                                                     \
    "step, kind, pid, tid, start_ns, end_ns, duration_ns, median_ns, host_ns, gpu_ns, idle_ns, " \
    "waited_ns, pieces, warm_up, outlier, longest_gap_ns, cause, range_name, process_id"
#define BY_LINE "place, file, line, function, name, count, total_ns, sampled"
#define COUNTERS                                                                         \
    "name, device, source, total_ns, sampled_ns, samples_ns, busy_percent, sm_percent, " \
    "tensor_percent, dram_percent, pcie_rx_bytes_per_s, pcie_tx_bytes_per_s, "           \
    "nvlink_rx_bytes_per_s, nvlink_tx_bytes_per_s"

const struct analysis_table analysis_tables[] = {
    {"kernel_stats", "name, short_name, " SPREAD, fill_kernel_stats},
    {"range_stats", "name, count, host_ns, median_ns, p99_ns, gpu_ns, gpu_own_ns",
     fill_range_stats},
    {"range_kernels", "range_name, name, short_name, count, total_ns", fill_range_kernels},
    {"stack_lines", "stack_id INTEGER PRIMARY KEY, file, line, function, place",
     .sql = stack_lines_sql},
    {"line_work", BY_LINE, .sql = line_work_sql},
    {"line_waits", BY_LINE, .sql = line_waits_sql},
    {"call_stats", "name, " SPREAD, fill_call_stats},
    {"copy_stats", "name, pinned, bytes, median_bytes, " SPREAD, fill_copy_stats},
    {"delay_stats", "name, short_name, " SPREAD, fill_delay_stats},
    {"gpu_use", "device, count, total_ns, busy_ns, kernel_busy_ns, copy_busy_ns, start_ns, end_ns",
     fill_gpu_use},
    {"stream_use",
     "pid, process_id, device, stream, count, total_ns, busy_ns, kernel_busy_ns, copy_busy_ns, "
     "start_ns, end_ns",
     fill_stream_use},
    {"communication",
     "pid, process_id, device, communication_ns, exposed_ns, compute_ns, start_ns, end_ns",
     fill_communication},
    {"collective_times",
     "operation, communicator, bytes, pid, process_id, rank, start_ns, range_id, gpu_ns",
     .sql = collective_times_sql},
    {"rank_times", RANK_TIMES_COLUMNS, .sql = rank_times_sql},
    {"rank_kernels", "process_id, device, name, blocks, count, total_ns", .sql = rank_kernels_sql},
    {"rank_ranges", "process_id, name, host_ns", .sql = rank_ranges_sql},
    {"rank_verdicts",
     "job, rank, host, pid, process_id, device, span_ns, busy_percent, waiting_percent, "
     "idle_percent, slower_percent, cause, cost_percent, evidence, kernel",
     .sql = rank_verdicts_sql},
    {"range_counters", COUNTERS, fill_range_counters},
    {"kernel_counters", COUNTERS, fill_kernel_counters},
    {"gpu_time",
     "device, cause, idle, steady, range_name, name, count, total_ns, bytes, longest_ns, "
     "longest_start_ns, sampled_ns, cpu_ns, runnable_ns, throttled_ns",
     fill_gpu_time, DEPTH_CAUSES},
    {"gaps",
     "device, start_ns, end_ns, duration_ns, cause, steady, pid, tid, range_name, call, "
     "next_work, cpu_ns, runnable_ns, throttled_ns",
     fill_gaps, DEPTH_CAUSES},
    {"waste",
     "device, cause, total_ns, active_ns, idle_ns, gaps, pieces, bytes, longest_ns, sampled_ns, "
     "cpu_ns, runnable_ns, throttled_ns, range_name, call, work, example_ns",
     .sql = waste_sql},
    {"step_method", "description, count, warm_up", fill_step_method, DEPTH_CAUSES},
    {"step_kinds", "kind, " SPREAD ", outliers, gpu_ns, idle_ns, pieces", fill_step_kinds,
     DEPTH_CAUSES},
    {"steps", STEP, fill_steps, DEPTH_CAUSES},
    {"step_outliers", STEP, fill_step_outliers, DEPTH_CAUSES},
    {"step_costs", "kind, signature, steps, pieces, subject, name, cost_ns, error_ns",
     fill_step_costs, DEPTH_CAUSES},
    {"memory_blocks", "pid, process_id, device, bytes, start_ns, end_ns, range_name",
     .sql = memory_blocks_sql},
    {"memory_levels", "device, time_ns, bytes", .sql = memory_levels_sql},
    {"scope_ranges", "id INTEGER PRIMARY KEY", .sql = scope_ranges_sql, .internal = true},
    {NULL},
};

const struct analysis_table *tables_find(const char *name) {
    for (const struct analysis_table *table = analysis_tables; table->name; table++)
        if (strcasecmp(table->name, name) == 0)
            return table;
    return NULL;
}
