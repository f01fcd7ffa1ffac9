#include "page.h"

#include "control/driver_link.h"
#include "control/session.h"
#include "ingest/statistics.h"
#include "jobs.h"
#include "log.h"
#include "watch/job.h"
#include "watch/watch.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>

struct family {
    const char *name;
    const char *help;
    double scale;
};

static const struct family gauge_families[] = {
    [GAUGE_BUSY_PERCENT] = {"gpud_gpu_busy_ratio",
                            "Share of the last moments in which a kernel ran.", 0.01},
    [GAUGE_MEMORY_BYTES] = {"gpud_gpu_memory_used_bytes", "Device memory that is allocated.", 1},
    [GAUGE_TOTAL_BYTES] = {"gpud_gpu_memory_size_bytes", "Device memory in all.", 1},
    [GAUGE_POWER_MW] = {"gpud_gpu_power_watts", "Power drawn.", 1e-3},
    [GAUGE_SM_MHZ] = {"gpud_gpu_sm_clock_hertz", "Clock of the SMs.", 1e6},
    [GAUGE_MEMORY_MHZ] = {"gpud_gpu_memory_clock_hertz", "Clock of the device memory.", 1e6},
    [GAUGE_CELSIUS] = {"gpud_gpu_temperature_celsius", "Temperature of the chip.", 1},
};

static const struct family activity_families[ACTIVITY_COUNT] = {
    [ACTIVITY_BUSY] = {"gpud_gpu_busy_seconds_total", "Time in which any work ran."},
    [ACTIVITY_SM] = {"gpud_gpu_sm_active_seconds_total",
                     "Time, weighted by the share of SMs that were active."},
    [ACTIVITY_TENSOR] = {"gpud_gpu_tensor_active_seconds_total",
                         "Time, weighted by the use of the tensor cores."},
    [ACTIVITY_DRAM] = {"gpud_gpu_dram_active_seconds_total",
                       "Time, weighted by the share of DRAM bandwidth used."},
    [ACTIVITY_PCIE_RX] = {"gpud_gpu_pcie_received_bytes_total", "Received over PCIe."},
    [ACTIVITY_PCIE_TX] = {"gpud_gpu_pcie_sent_bytes_total", "Sent over PCIe."},
    [ACTIVITY_NVLINK_RX] = {"gpud_gpu_nvlink_received_bytes_total", "Received over NVLink."},
    [ACTIVITY_NVLINK_TX] = {"gpud_gpu_nvlink_sent_bytes_total", "Sent over NVLink."},
};

struct page {
    FILE *out;
    const char *name; /* of the family that is being written */
    bool current[MAX_GPUS];
};

static void begin(struct page *page, const char *name, const char *help) {
    const char *last_word = strrchr(name, '_');
    page->name = name;
    fprintf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
            strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

static void put_alone(struct page *page, const char *name, const char *help, double value) {
    begin(page, name, help);
    fprintf(page->out, "%s %.15g\n", name, value);
}

/* `more` is "" or further labels. */
static void put_of_gpu(const struct page *page, size_t gpu, const char *more, double value) {
    fprintf(page->out, "%s{gpu=\"%zu\"%s%s} %.15g\n", page->name, gpu, *more ? "," : "", more,
            value);
}

static void write_label_text(FILE *out, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fputc(*at < ' ' || *at > '~' || *at == '"' || *at == '\\' ? '?' : *at, out);
}

static void write_identities(struct page *page) {
    begin(page, "gpud_gpu_info", "Each GPU, numbered as by nvidia-smi.");
    for (size_t i = 0; i < node_gpus.count; i++) {
        fprintf(page->out, "%s{gpu=\"%zu\",uuid=\"", page->name, i);
        write_label_text(page->out, node_gpus.list[i].uuid);
        fputs("\",model=\"", page->out);
        write_label_text(page->out, node_gpus.list[i].name);
        fputs("\"} 1\n", page->out);
    }
    begin(page, "gpud_gpu_up", "Whether NVML has answered about it in the last 5 s.");
    for (size_t i = 0; i < node_gpus.count; i++)
        put_of_gpu(page, i, "", page->current[i]);
}

static void write_gauges(struct page *page) {
    for (size_t gauge = 0; gauge < ARRAY_SIZE(gauge_families); gauge++) {
        const struct family *family = &gauge_families[gauge];
        begin(page, family->name, family->help);
        for (size_t i = 0; i < node_gpus.count; i++) {
            int64_t value = node_gpus.list[i].reading.gauges[gauge];
            if (page->current[i] && value != GAUGE_UNKNOWN)
                put_of_gpu(page, i, "", (double)value * family->scale);
        }
    }
    begin(page, "gpud_gpu_throttled", "Whether its clocks are held down for this reason.");
    for (size_t i = 0; i < node_gpus.count; i++) {
        int64_t bits =
            page->current[i] ? node_gpus.list[i].reading.gauges[GAUGE_THROTTLE] : GAUGE_UNKNOWN;
        for (const struct throttle_reason *reason = throttle_reasons;
             reason->name && bits != GAUGE_UNKNOWN; reason++) {
            char label[48];
            snprintf(label, sizeof(label), "reason=\"%s\"", reason->name);
            put_of_gpu(page, i, label, (bits & reason->bit) != 0);
        }
    }
}

static void write_totals(struct page *page) {
    for (size_t activity = 0; activity < ACTIVITY_COUNT; activity++) {
        begin(page, activity_families[activity].name, activity_families[activity].help);
        for (size_t i = 0; i < node_gpus.count; i++)
            if (page->current[i] && node_gpus.list[i].counted[activity])
                put_of_gpu(page, i, "", node_gpus.list[i].totals[activity]);
    }
    begin(page, "gpud_gpu_xid_errors_total", "Xid errors that the driver has reported.");
    for (size_t i = 0; i < node_gpus.count; i++)
        put_of_gpu(page, i, "", (double)node_gpus.list[i].xid_count);
    begin(page, "gpud_gpu_last_xid", "The number of the latest one.");
    for (size_t i = 0; i < node_gpus.count; i++)
        if (node_gpus.list[i].xid_count)
            put_of_gpu(page, i, "", node_gpus.list[i].last_xid);
}

static void write_jobs(struct page *page) {
    AUTO_FREE struct gpu_jobs *jobs = must_allocate((node_gpus.count + 1) * sizeof(*jobs));
    for (size_t i = 0; i < node_gpus.count; i++)
        if (page->current[i])
            gpu_jobs_find(&node_gpus.list[i], &jobs[i]);
    begin(page, "gpud_job_processes", "A job's processes on a GPU.");
    for (size_t i = 0; i < node_gpus.count; i++)
        for (const struct gpu_job *job = jobs[i].list; job < jobs[i].list + jobs[i].count; job++)
            put_of_gpu(page, i, job->labels, (double)job->processes);
    begin(page, "gpud_job_gpu_memory_bytes", "The device memory that they hold.");
    for (size_t i = 0; i < node_gpus.count; i++)
        for (const struct gpu_job *job = jobs[i].list; job < jobs[i].list + jobs[i].count; job++)
            if (job->bytes)
                put_of_gpu(page, i, job->labels, (double)job->bytes);
}

static void put_by_reason(const struct page *page, const _Atomic uint64_t *counts) {
    for (enum loss_reason reason = 0; reason < LOSS_REASON_COUNT; reason++)
        fprintf(page->out, "%s{reason=\"%s\"} %" PRIu64 "\n", page->name, loss_reason_names[reason],
                counts[reason]);
}

static void write_tracing(struct page *page) {
    double recording = 0, bytes = 0;
    const struct session *session;
    LIST_FOREACH (session, &sessions, link) {
        recording++;
        bytes += (double)ingest_bytes(session->ingest);
    }
    put_alone(page, "gpud_live_sessions", "Sessions that are not sealed yet.", recording);
    put_alone(page, "gpud_live_session_bytes", "The size of their stores.", bytes);
    put_alone(page, "gpud_kernels_stored_total", "Kernels that sessions have stored.",
              (double)ingest_statistics.kernels);
    begin(page, "gpud_records_lost_total", "Records that sessions have lost, and counted.");
    put_by_reason(page, ingest_statistics.records_lost);
    begin(page, "gpud_uncounted_losses_total",
          "Stretches of time in which an unknown number were lost.");
    put_by_reason(page, ingest_statistics.uncounted_losses);
}

static void write_watching(struct page *page) {
    const struct watch_statistics *so_far = &watch_statistics;
    double count = 0;
    const struct job *job;
    LIST_FOREACH (job, &watched_jobs, link)
        count += job->count > 0;
    put_alone(page, "gpud_watched_jobs", "Jobs that a rule of watch has chosen.", count);
    put_alone(page, "gpud_windows_total", "Windows that watch has begun.", (double)so_far->windows);
    put_alone(page, "gpud_windows_skipped_total", "Windows that were due, and not begun.",
              (double)so_far->skipped_windows);
    put_alone(page, "gpud_snapshots_total", "Snapshots of flight recorders.",
              (double)so_far->snapshots);
    put_alone(page, "gpud_snapshots_withheld_total",
              "Overruns and Xid errors too soon after a snapshot for another.",
              (double)so_far->held_triggers);
    put_alone(page, "gpud_recorder_failures_total",
              "Snapshots and windows that could not be saved from one.",
              (double)so_far->failed_saves);
}

static double cpu_seconds(int who) {
    struct rusage use;
    getrusage(who, &use);
    return (double)(use.ru_utime.tv_sec + use.ru_stime.tv_sec) +
           (double)(use.ru_utime.tv_usec + use.ru_stime.tv_usec) / 1e6;
}

static void write_cost(struct page *page, const struct daemon *daemon) {
    size_t resident = 0;
    int64_t start_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - daemon->start_ns);
    uv_resident_set_memory(&resident);
    begin(page, "gpud_build_info", "The daemon's release.");
    fputs("gpud_build_info{release=\"" GPUD_RELEASE "\"} 1\n", page->out);
    put_alone(page, "process_start_time_seconds", "When the daemon started, since the Unix epoch.",
              floor((double)start_ns / NS_PER_S));
    put_alone(page, "process_cpu_seconds_total", "Processor time of the daemon.",
              cpu_seconds(RUSAGE_SELF));
    put_alone(page, "process_resident_memory_bytes", "Resident memory of the daemon.",
              (double)resident);
    put_alone(page, "gpud_children_cpu_seconds_total",
              "Processor time of its children that have ended, and of those that sample the GPUs.",
              driver_links_cpu_seconds() + cpu_seconds(RUSAGE_CHILDREN));
}

char *metrics_page_make(const struct daemon *daemon) {
    char *text = NULL;
    size_t size;
    struct page page = {open_memstream(&text, &size)};
    if (!page.out)
        return NULL;
    bool any = false;
    for (size_t i = 0; i < node_gpus.count; i++) {
        page.current[i] = monitor_is_current(&node_gpus.list[i]);
        any |= page.current[i];
    }
    put_alone(&page, "gpud_nvml_up", "Whether any GPU is being sampled.", any);
    write_identities(&page);
    write_gauges(&page);
    write_totals(&page);
    write_jobs(&page);
    write_tracing(&page);
    write_watching(&page);
    write_cost(&page, daemon);
    bool failed = ferror(page.out);
    if (fclose(page.out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
