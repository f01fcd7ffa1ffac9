#include "borrow.h"

#include "filters.h"
#include "handover.h"
#include "permission.h"
#include "surroundings.h"

#include <string.h>

#define PATIENCE_S 3
/* The mappings are read again this often, for libraries and threads that are new. */
#define ROUND_NS (50 * NS_PER_MS)
#define MAX_PAUSE_NS (2 * NS_PER_MS)
#define MAX_REJECTED 256

struct search {
    struct target *target;
    const Gpud__AttachJob *job;
    struct loan *loan;
    struct failure *failure;
    int64_t deadline_ns;
    struct runtime runtime;
    struct judge judge;
    long passes;
    enum verdict_kind latest; /* VERDICT_SAFE until a thread has been judged */
    /* Where threads sleep that were not safe. Stopping those again would only disturb them. */
    uint64_t rejected[MAX_REJECTED];
    size_t rejected_count;
};

static bool was_rejected(const struct search *search, uint64_t place) {
    for (size_t i = 0; i < MIN(search->rejected_count, MAX_REJECTED); i++)
        if (search->rejected[i] == place)
            return true;
    return false;
}

/* The kernel aborts such a sequence only if it finds the thread inside it, and not in the stub. */
static bool is_in_restartable_sequence(const struct target *target, const struct tracee *tracee) {
    struct {
        uint64_t cpu_numbers, sequence;
    } area;
    struct {
        uint64_t version_and_flags, start, length;
    } sequence;
    return target_read(target, tracee_rseq_area(tracee), &area, sizeof(area)) &&
           target_read(target, area.sequence, &sequence, sizeof(sequence)) &&
           arch_pc(&tracee->registers) - sequence.start < sequence.length;
}

static bool is_usable(struct search *search, const struct candidate *thread,
                      const struct tracee *tracee, const struct verdict *verdict) {
    /* Only the main thread's return is redirected, so two helpers cannot both be doing it. */
    if ((verdict->kind == VERDICT_SAFE && !is_in_restartable_sequence(search->target, tracee)) ||
        (verdict->kind == VERDICT_SAFE_ON_RETURN && thread->tid == search->target->process.pid))
        return true;
    search->latest = MAX(verdict->kind, VERDICT_IN_RUNTIME);
    /* Code that the judge could not read may be in a library that is newer than its mappings. */
    bool lasting = verdict->kind != VERDICT_LATE &&
                   (verdict->kind != VERDICT_UNREADABLE || search->passes > 0);
    if (thread->place && lasting && arch_system_call(&tracee->registers).interrupted)
        search->rejected[search->rejected_count++ % MAX_REJECTED] = thread->place;
    return false;
}

/* glibc cancels a thread with a signal, whose handler could not unwind through the stub. */
static bool is_being_cancelled(const struct target *target, pid_t tid) {
    const int cancel_signal = 32;
    AUTO_FREE char *status = target_file(target, tid, "status", NULL);
    return strtoull(status_field(status, "SigPnd"), NULL, 16) & SIGNAL_BIT(cancel_signal);
}

/* Returns -EAGAIN to go on looking. */
static int try_thread(struct search *search, const struct candidate *thread) {
    struct target *target = search->target;
    struct planting *planting = &search->loan->planting;
    struct failure *failure = search->failure;
    struct filter_facts facts = {!planting->parameters.address.family,
                                 search->runtime.tries_clone3};
    int r = filters_check_from_outside(target, thread, facts, failure);
    if (r < 0)
        return r;

    AUTO_RELEASE struct tracee tracee = {0};
    r = tracee_stop(&tracee, thread->tid, failure);
    /* A thread that is ending is refused in the same way. */
    if (r == -EPERM)
        return target_is_unchanged(target, thread->tid) && search->passes > 2
                   ? permission_explain(target, failure)
                   : -EAGAIN;
    if (r < 0)
        return r;
    struct verdict verdict = judge_ask(&search->judge, &tracee.registers);
    /* It can change nothing while it is held, so what is checked from here on stays true. */
    if (!is_usable(search, thread, &tracee, &verdict) || !target_is_unchanged(target, thread->tid))
        return -EAGAIN;
    r = permission_check(target, thread->tid, search->job, failure);
    if (r == 0)
        r = filters_check(target, thread, &tracee, facts, failure);
    if (r < 0 || search->job->examine)
        return r;

    if (is_being_cancelled(target, thread->tid))
        return -EAGAIN;
    search->loan->tid = thread->tid;
    search->loan->since_ns = tracee.since_ns;
    return verdict.kind == VERDICT_SAFE
               ? planting_divert(planting, target, &tracee, failure)
               : planting_redirect_return(planting, target, &verdict, failure);
}

static int try_each_thread(struct search *search) {
    AUTO_FREE struct candidate *threads = NULL;
    size_t count = 0;
    int r = threads_rank(search->target, &threads, &count, search->failure);
    r = r < 0 ? r : -EAGAIN;
    for (size_t i = 0; i < count && r == -EAGAIN; i++) {
        if (was_rejected(search, threads[i].place))
            continue;
        if (judge_is_ready(&search->judge, search->deadline_ns))
            r = try_thread(search, &threads[i]);
        else if (search->latest == VERDICT_SAFE)
            search->latest = VERDICT_LATE;
    }
    search->passes++;
    return r;
}

static int prepare_round(struct search *search) {
    struct target *target = search->target;
    struct failure *failure = search->failure;
    int looked = target_look(target, failure);
    int r = looked == -ESRCH ? looked
                             : permission_check(target, target->live_tid, search->job, failure);
    if (r == 0)
        r = looked == -EACCES || looked == -EPERM ? permission_explain(target, failure) : looked;
    if (r == 0)
        r = surroundings_check(target, failure);
    if (r == 0)
        r = handover_check(target, &search->loan->planting.parameters, failure);
    if (r == 0)
        r = runtime_find(target, &search->runtime, failure);
    if (r == 0)
        r = planting_prepare(&search->loan->planting, target, &search->runtime, failure);
    if (r < 0 && looked == 0 && !target_is_unchanged(target, target->live_tid))
        return fail(failure, -EAGAIN, "kept becoming another program; try again");
    return r < 0 ? r : judge_start(&search->judge, target, &search->runtime, failure);
}

static int search_one_round(struct search *search) {
    int r = prepare_round(search);
    if (r == -EAGAIN)
        nap_ns(MAX_PAUSE_NS);
    if (r < 0)
        return r;

    int64_t end_ns = monotonic_ns() + ROUND_NS;
    while ((r = try_each_thread(search)) == -EAGAIN && monotonic_ns() < end_ns &&
           target_is_unchanged(search->target, search->target->live_tid))
        nap_ns(MIN(50 * NS_PER_US + search->passes * NS_PER_US, MAX_PAUSE_NS));
    if (r == -EAGAIN)
        fail(search->failure, r,
             "came to no safe point in %d s: its threads were %s; try again, or launch it with "
             "gpuctl run --idle",
             PATIENCE_S,
             search->latest == VERDICT_SAFE ? "in system calls that a stop would cut short"
                                            : verdict_text(search->latest));
    return r;
}

int borrow_thread(struct target *target, const Gpud__AttachJob *job, struct loan *loan,
                  struct failure *failure) {
    struct search search = {target, job, loan, failure, monotonic_ns() + PATIENCE_S * NS_PER_S};
    int r;
    do {
        r = search_one_round(&search);
        judge_dismiss(&search.judge);
    } while (r == -EAGAIN && monotonic_ns() < search.deadline_ns);
    return r;
}

bool borrow_call_off(const struct target *target, const struct loan *loan) {
    if (!loan->planting.return_slot)
        return false;
    struct failure unused;
    AUTO_RELEASE struct tracee tracee = {0};
    return target_is_unchanged(target, loan->tid) &&
           tracee_stop(&tracee, loan->tid, &unused) == 0 &&
           planting_restore_return(&loan->planting, target, &tracee);
}
