#include "findings.h"

#include "cupti_places.h"
#include "message.h"
#include "profilers.h"
#include "selection.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#define INSTALL_CUPTI \
    "install the CUDA Toolkit's CUPTI, or pip's nvidia-cuda-cupti and set cupti_dir in gpud.conf"
#define USE_RUN "launch jobs with gpuctl run --idle"

void findings_add(struct findings *findings, const char *check, enum finding_status status,
                  const char *remedy, const char *format, ...) {
    assert(findings->count < MAX_FINDINGS);
    struct finding *finding = &findings->list[findings->count++];
    *finding = (struct finding){check, status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof(finding->text), format, arguments);
    va_end(arguments);

    char *clause = status == STATUS_OK ? NULL : strrchr(finding->text, ';');
    snprintf(finding->remedy, sizeof(finding->remedy), "%s",
             remedy                ? remedy
             : clause && clause[1] ? clause + 2
                                   : "");
    if (clause)
        *clause = '\0';
}

static void check_driver(struct findings *findings, const Gpud__Checkup *checkup) {
    uint32_t major = checkup->cuda_version / 1000;
    uint32_t minor = checkup->cuda_version % 1000 / 10;
    if (!checkup->gpu_count)
        findings_add(
            findings, "driver", STATUS_PROBLEM,
            "install NVIDIA's driver, or give the container its GPUs, until nvidia-smi works", "%s",
            *checkup->nvml_error ? checkup->nvml_error : "NVML lists no GPU");
    else if (major && major < OLDEST_CUDA)
        findings_add(findings, "driver", STATUS_PROBLEM, "upgrade to driver 525 or later",
                     "%s is for CUDA %u.%u, and gpud needs %d", checkup->driver, major, minor,
                     OLDEST_CUDA);
    else if (*checkup->nvml_error)
        findings_add(findings, "driver", STATUS_NOTE,
                     "see what nvidia-smi says, and name processes by PID", "%s, but %s",
                     checkup->driver, checkup->nvml_error);
    else
        findings_add(findings, "driver", STATUS_OK, NULL, "%s, for CUDA %u.%u, with %u GPU%s",
                     checkup->driver, major, minor, checkup->gpu_count,
                     checkup->gpu_count == 1 ? "" : "s");
}

static void check_node(struct findings *findings, const Gpud__Checkup *checkup) {
    if (*checkup->cupti)
        findings_add(findings, "cupti", STATUS_OK, NULL,
                     "%s fits the driver, and goes to jobs that have none", checkup->cupti);
    else
        findings_add(findings, "cupti", STATUS_NOTE, INSTALL_CUPTI,
                     "the node has none that fits the driver, so only jobs that bring their own "
                     "can be traced");

    uint32_t scope = checkup->yama_scope;
    if (*checkup->attach_ban)
        findings_add(findings, "permission", STATUS_NOTE, "ask an administrator, or " USE_RUN, "%s",
                     checkup->attach_ban);
    else if (scope >= 3 || (scope == 2 && geteuid() != 0))
        findings_add(findings, "permission", STATUS_NOTE, USE_RUN,
                     "kernel.yama.ptrace_scope is %u, which keeps %s from attaching", scope,
                     scope == 2 ? "users" : "everyone");
    else if (scope && checkup->daemon_uid)
        findings_add(findings, "permission", STATUS_NOTE,
                     "use the system's daemon, set the scope to 0, or " USE_RUN,
                     "kernel.yama.ptrace_scope is %u, which keeps a user's daemon from attaching",
                     scope);
    else
        findings_add(findings, "permission", STATUS_OK, NULL, "you may attach to %s",
                     geteuid() || checkup->daemon_uid ? "your own processes" : "any process");
}

static void check_reach(struct findings *findings, const Gpud__Checkup *checkup) {
    const Gpud__ProcessInfo *process = checkup->process;
    if (selection_is_connected(checkup->process) && process->session)
        findings_add(findings, "permission", STATUS_OK, NULL,
                     "it is recording, in session %" PRIu64, process->session);
    else if (selection_is_connected(checkup->process))
        findings_add(findings, "permission", STATUS_OK, NULL,
                     "it is connected, and needs no attach");
    else if (checkup->attach->code)
        findings_add(findings, "permission", STATUS_PROBLEM, NULL, "it %s", checkup->attach->text);
    else
        findings_add(findings, "permission", STATUS_OK, NULL,
                     "you may attach to it, and it has a safe point");
    if (selection_is_connected(checkup->process) && process->cupti == GPUD__CUPTI_STATE__CUPTI_HELD)
        findings_add(findings, "release", STATUS_NOTE, "let it run: gpud tries again by itself",
                     "it still pays for CUPTI after a session: %s", process->detail);
}

static void check_namespaces(struct findings *findings, const Gpud__Examination *seen) {
    char kinds[64] = "";
    for (size_t i = 0; i < seen->n_namespaces; i++)
        snprintf(kinds + strlen(kinds), sizeof(kinds) - strlen(kinds), "%s%s", i ? ", " : "",
                 seen->namespaces[i]);
    if (*kinds)
        findings_add(findings, "namespaces", STATUS_OK, NULL,
                     "it has its own (%s), which is no obstacle", kinds);
    else
        findings_add(findings, "namespaces", STATUS_OK, NULL, "it shares the node's");
}

static void check_cuda(struct findings *findings, const Gpud__Checkup *checkup,
                       const char *children) {
    const Gpud__Examination *seen = checkup->examination;
    char remedy[64];
    snprintf(remedy, sizeof(remedy), "gpuctl start --tree %" PRIu32, checkup->attach->pid);
    if (seen->cuda_started || (checkup->process && checkup->process->n_gpus))
        findings_add(findings, "cuda", STATUS_OK, NULL, "it has initialised CUDA");
    else if (*children)
        findings_add(findings, "cuda", STATUS_NOTE, remedy,
                     "it has not initialised CUDA, but these below it have: %s", children);
    else
        findings_add(findings, "cuda", STATUS_NOTE,
                     "start anyway: GPU work is traced from soon after it does",
                     "it has not initialised CUDA yet%s",
                     seen->driver_loaded ? "" : ", nor loaded the driver");
}

static void check_cupti(struct findings *findings, const Gpud__Checkup *checkup) {
    const Gpud__Examination *seen = checkup->examination;
    uint32_t driver = checkup->cuda_version / 1000;
    uint32_t newest = driver ? MIN(driver, NEWEST_CUDA) : NEWEST_CUDA;
    bool fits = *seen->cupti && (!seen->cupti_major ||
                                 (seen->cupti_major >= OLDEST_CUDA && seen->cupti_major <= newest));
    /* A process that came by itself has its own files to go on. */
    bool supplied = *checkup->cupti && !seen->cupti_named &&
                    !(selection_is_connected(checkup->process) &&
                      checkup->process->reach == GPUD__REACH__REACH_LIBRARY);
    if (fits && seen->runtime_major && seen->cupti_major &&
        seen->runtime_major != seen->cupti_major)
        findings_add(findings, "cupti", STATUS_NOTE, "install the CUPTI of its runtime's release",
                     "%s is for CUDA %u, and its runtime for CUDA %u", seen->cupti,
                     seen->cupti_major, seen->runtime_major);
    else if (fits)
        findings_add(findings, "cupti", STATUS_OK, NULL, "it %s %s, which fits",
                     seen->cupti_loaded ? "has loaded" : "can load", seen->cupti);
    else if (seen->cupti_named)
        findings_add(findings, "cupti", STATUS_PROBLEM,
                     "restart it without GPUD_CUPTI, or with a CUPTI for CUDA 12 or 13 there",
                     "its GPUD_CUPTI names %s", *seen->cupti ? "one that does not fit" : "no file");
    else if (supplied)
        findings_add(findings, "cupti", STATUS_OK, NULL,
                     "it has none that fits in the usual places, and can get the daemon's %s",
                     checkup->cupti);
    else if (*seen->cupti)
        findings_add(findings, "cupti", STATUS_PROBLEM, INSTALL_CUPTI,
                     "%s is for CUDA %u, which does not fit gpud and the driver", seen->cupti,
                     seen->cupti_major);
    else
        findings_add(findings, "cupti", STATUS_PROBLEM, INSTALL_CUPTI,
                     "it has none, and cannot be given one");
}

static void check_profiler(struct findings *findings, const Gpud__Checkup *checkup) {
    const char *library = checkup->examination->profiler;
    const struct profiler *profiler = profiler_of(library);
    if (!profiler || (selection_is_connected(checkup->process) &&
                      checkup->process->cupti != GPUD__CUPTI_STATE__CUPTI_OFF))
        findings_add(findings, "profiler", STATUS_OK, NULL,
                     "no other profiler was seen to hold CUPTI");
    else if (profiler->kind == PROFILER_RETURNS)
        findings_add(findings, "profiler", STATUS_NOTE, profiler->remedy,
                     "%s has run, and has CUPTI whenever its own trace is on", profiler->name);
    else
        findings_add(findings, "profiler", STATUS_PROBLEM, profiler->remedy,
                     "%s holds CUPTI, from %s", profiler->name, library);
}

void findings_of_checkup(struct findings *findings, const Gpud__Checkup *checkup,
                         const char *gpu_children) {
    check_driver(findings, checkup);
    if (!checkup->attach) {
        check_node(findings, checkup);
        return;
    }
    check_reach(findings, checkup);
    if (!checkup->examination)
        return;
    check_namespaces(findings, checkup->examination);
    check_cuda(findings, checkup, gpu_children);
    check_cupti(findings, checkup);
    check_profiler(findings, checkup);
}

bool findings_has_problem(const struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->list[i].status == STATUS_PROBLEM)
            return true;
    return false;
}

static const char *const status_words[] = {"ok", "note", "problem"};

/* Sentences are too long for columns. */
static void print_for_people(const struct finding *finding) {
    printf("%-8s %-11s ", status_words[finding->status], finding->check);
    write_escaped(stdout, finding->text, strlen(finding->text));
    if (*finding->remedy) {
        printf("\n%-20s remedy: ", "");
        write_escaped(stdout, finding->remedy, strlen(finding->remedy));
    }
    putchar('\n');
}

void findings_print(const struct findings *findings, enum format format) {
    const struct finding *end = findings->list + findings->count;
    if (format == FORMAT_TABLE) {
        for (const struct finding *finding = findings->list; finding < end; finding++)
            print_for_people(finding);
        return;
    }
    struct listing *listing = listing_new(stdout, (struct listing_style){format});
    LISTING_COLUMNS(listing, "check", "status", "finding", "remedy");
    for (const struct finding *finding = findings->list; finding < end; finding++)
        LISTING_ROW(listing, cell_text(finding->check), cell_text(status_words[finding->status]),
                    cell_text(finding->text), cell_text(*finding->remedy ? finding->remedy : NULL));
    listing_finish(listing, true);
}
