#include "calls.h"

#include "backpressure.h"
#include "client.h"
#include "collector.h"
#include "driver.h"
#include "gate.h"
#include "inspect/inspection.h"
#include "ranges.h"
#include "records.h"
#include "rival.h"
#include "skew.h"
#include "stacks/stacks.h"
#include "stream_names.h"
#include "window.h"

#define MAX_CALLBACK_IDS 2048

enum effect {
    EFFECT_NONE,
    EFFECT_LAUNCH, /* of a kernel or graph */
    EFFECT_BEGIN_CAPTURE,
    EFFECT_END_CAPTURE,
    EFFECT_PROFILER_START,
    EFFECT_PROFILER_STOP
};

/* A call's versions and per-thread-stream variants keep the stream in the same place. */
static CUstream stream_of_launch(const void *parameters) {
    return ((const cuLaunchKernel_params *)parameters)->hStream;
}

static CUstream stream_of_config(const void *parameters) {
    return ((const cuLaunchKernelEx_params *)parameters)->config->hStream;
}

static CUstream stream_of_graph(const void *parameters) {
    return ((const cuGraphLaunch_params *)parameters)->hStream;
}

static CUstream stream_of_copy(const void *parameters) {
    return ((const cuMemcpyAsync_params *)parameters)->hStream;
}

static CUstream stream_of_wait(const void *parameters) {
    return ((const cuStreamSynchronize_params *)parameters)->hStream;
}

/* The essential driver calls; the first match counts. They are matched by name in the loaded CUPTI,
 * which takes in every version and per-thread-stream variant that it has. The runtime's calls all
 * end in these. */
static const struct call_family {
    const char *prefix;
    enum call_role role;
    enum effect effect;
    CUstream (*stream_of)(const void *parameters); /* may be NULL */
} families[] = {
    {"cuLaunchKernelEx", CALL_LAUNCH, EFFECT_LAUNCH, stream_of_config},
    {"cuLaunchKernel", CALL_LAUNCH, EFFECT_LAUNCH, stream_of_launch},
    {"cuLaunchCooperativeKernel", CALL_LAUNCH, EFFECT_LAUNCH},
    {"cuLaunchGrid", CALL_LAUNCH, EFFECT_LAUNCH},
    {"cuGraphLaunch", CALL_LAUNCH, EFFECT_LAUNCH, stream_of_graph},
    {"cuMemcpyAsync", CALL_LAUNCH, EFFECT_NONE, stream_of_copy},
    {"cuMemcpyHtoDAsync", CALL_LAUNCH, EFFECT_NONE, stream_of_copy},
    {"cuMemcpyDtoHAsync", CALL_LAUNCH, EFFECT_NONE, stream_of_copy},
    {"cuMemcpyDtoDAsync", CALL_LAUNCH, EFFECT_NONE, stream_of_copy},
    {"cuMemcpy", CALL_LAUNCH},
    {"cuMemset", CALL_LAUNCH},
    {"cuMemAlloc", CALL_LAUNCH},
    {"cuMemHostAlloc", CALL_LAUNCH},
    {"cuMemFree", CALL_LAUNCH},
    {"cuMemCreate", CALL_LAUNCH},
    {"cuMemRelease", CALL_LAUNCH},
    {"cuCtxSynchronize", CALL_SYNC_CONTEXT},
    {"cuStreamSynchronize", CALL_SYNC_STREAM, EFFECT_NONE, stream_of_wait},
    {"cuEventSynchronize", CALL_SYNC_EVENT},
    {"cuStreamWaitEvent", CALL_STREAM_WAIT, EFFECT_NONE, stream_of_wait},
    {"cuStreamBeginCapture", CALL_OTHER, EFFECT_BEGIN_CAPTURE},
    {"cuStreamBeginRecapture", CALL_OTHER, EFFECT_BEGIN_CAPTURE},
    {"cuStreamEndCapture", CALL_OTHER, EFFECT_END_CAPTURE},
    {"cuProfilerStart", CALL_OTHER, EFFECT_PROFILER_START},
    {"cuProfilerStop", CALL_OTHER, EFFECT_PROFILER_STOP},
};

static const struct call_family any_other_call = {"", CALL_OTHER};

struct callback {
    const struct call_family *family; /* NULL if CUPTI has no such callback */
    bool enabled;
};

/* Filled before any callback is enabled. */
static struct callback driver_callbacks[MAX_CALLBACK_IDS];
static struct callback runtime_callbacks[MAX_CALLBACK_IDS];
static CUpti_SubscriberHandle subscriber;
static atomic_int captures;
static atomic_bool saw_graph;
static _Atomic enum call_selection selected;
static atomic_bool naming_targets;

/* A call between its two callbacks. A runtime call has driver calls inside it. */
struct open_call {
    uint32_t ticket; /* window_begin_call's; 0 if the call is not recorded */
    struct record_call record;
};

struct caller {
    struct open_call driver_call;
    uint64_t last_launch_id;
    struct open_call runtime_call;
};

/* Opaque to the compiler, which would otherwise look the address up again at each use. */
__attribute__((noinline)) static struct caller *own_caller(void) {
    static __thread struct caller caller;
    return &caller;
}

/* Returns whether the call was under way, and has not been given up on. */
static bool return_ticket(struct open_call *call) {
    bool wanted = call->ticket && window_end_call(call->ticket);
    call->ticket = 0;
    return wanted;
}

static void begin_call(struct caller *caller, struct open_call *call,
                       const struct call_family *family, const CUpti_CallbackData *data) {
    uint64_t id = window_note_call(data->correlationId);
    /* The call before this may have had no exit callback. */
    return_ticket(call);
    call->ticket = family != &any_other_call || selected == CALLS_ALL ? window_begin_call(id) : 0;
    AUTO_LEAVE struct recorder *recorder = call->ticket ? recorder_enter(LOSS_API_CALL) : NULL;
    if (!recorder) {
        return_ticket(call);
        return;
    }
    call->record =
        (struct record_call){RECORD_CALL, family->role, .correlation_id = id, .stream = UNKNOWN_ID};
    call->record.attribution = ranges_attribute(recorder, &call->record.range_id);
    if (family->role == CALL_LAUNCH) {
        /* The driver calls inside one runtime call share its id. The first stands for them all. */
        uint64_t launch_id = (uint64_t)recorder_generation(recorder) << ID_BITS | id;
        if (launch_id == caller->last_launch_id)
            call->record.role = CALL_OTHER;
        caller->last_launch_id = launch_id;
    }
    /* Before the clock is read, so that a call does not seem longer for it. */
    if (call->record.role != CALL_OTHER && (call->record.stack = stacks_take(recorder)))
        call->record.type = RECORD_STACKED_CALL;
    call->record.start_ns = recorder_now(recorder);
    if (call->record.role == CALL_LAUNCH)
        skew_note_launch(id, call->record.start_ns);
}

COLD static uint32_t stream_id(const CUpti_CallbackData *data, CUstream stream) {
    BORROW_THREAD();
    bool per_thread = strstr(data->functionName, "_ptsz") != NULL;
    uint32_t id;
    return cupti.cuptiGetStreamIdEx(data->context, stream, per_thread, &id) == CUPTI_SUCCESS
               ? id
               : UNKNOWN_ID;
}

/* Returns when the call ended, or 0 if it is not recorded. */
static int64_t finish_call(struct open_call *call, const CUpti_CallbackData *data, int result) {
    if (!call->ticket || (uint32_t)call->record.correlation_id != data->correlationId)
        return 0;
    /* Entered first, so that a session that sees no call under way waits for this record. */
    AUTO_LEAVE struct recorder *recorder = recorder_enter(LOSS_API_CALL);
    if (!return_ticket(call) || !recorder)
        return 0;
    int64_t end_ns = recorder_now(recorder);
    if (result == 0 &&
        (call->record.role == CALL_SYNC_STREAM || call->record.role == CALL_STREAM_WAIT))
        call->record.stream = stream_id(data, stream_of_wait(data->functionParams));
    struct text text = text_of_hot(data->functionName);
    uint16_t name = recorder_name(recorder, NAME_MAIN, &text);
    union record *record = recorder_claim(recorder, RECORD_CALL);
    if (!record)
        return end_ns;
    record->call = call->record;
    record->call.name = name;
    record->call.result = result;
    record->call.end_ns = end_ns;
    recorder_publish(recorder);
    return end_ns;
}

/* CUPTI names a kernel only once it has ended, and takes that with it if the process is killed. */
COLD static void record_target(const struct call_family *family, const CUpti_CallbackData *data,
                               uint64_t correlation_id) {
    AUTO_LEAVE struct recorder *recorder = captures ? NULL : recorder_enter(LOSS_METADATA);
    if (!recorder)
        return;
    struct text name = text_of(family->stream_of == stream_of_graph ? NULL : data->symbolName);
    union record record = {.work = {RECORD_TARGET, .correlation_id = correlation_id}};
    record.work.stream =
        family->stream_of ? stream_id(data, family->stream_of(data->functionParams)) : UNKNOWN_ID;
    record.work.name = recorder_name(recorder, NAME_MAIN, &name);
    recorder_write(recorder, &record);
}

static void end_capture(void) {
    /* It may have begun before we subscribed. */
    int count = captures;
    while (count > 0 && !atomic_compare_exchange_weak(&captures, &count, count - 1))
        continue;
}

COLD static void apply_effect(enum effect effect, CUresult result) {
    switch (effect) {
    case EFFECT_BEGIN_CAPTURE:
        if (result == CUDA_SUCCESS)
            captures++;
        break;
    case EFFECT_END_CAPTURE:
        /* These failures leave any capture as it was; the others end it. */
        if (result != CUDA_ERROR_ILLEGAL_STATE && result != CUDA_ERROR_INVALID_VALUE &&
            result != CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)
            end_capture();
        break;
    case EFFECT_PROFILER_START:
    case EFFECT_PROFILER_STOP:
        collector_on_profiler_call(effect == EFFECT_PROFILER_START);
        break;
    default:
        break;
    }
}

static void note_stream(CUcontext context, CUstream stream, bool recorded) {
    /* A capture that began before we subscribed shows only in the calls that it takes in. */
    int none = 0;
    if (recorded)
        stream_names_note_use(context, stream);
    if (selected != CALLS_ESSENTIAL && (!recorded || inspection_is_on()) && !captures &&
        driver_stream_is_capturing(stream))
        atomic_compare_exchange_strong(&captures, &none, 1);
}

static void on_driver_call(const struct call_family *family, const CUpti_CallbackData *data) {
    struct caller *caller = own_caller();
    if (data->callbackSite == CUPTI_API_ENTER) {
        gate_note_entry();
        if (inspection_is_on())
            inspection_on_entry(data);
        begin_call(caller, &caller->driver_call, family, data);
        return;
    }
    CUresult result = data->functionReturnValue ? *(const CUresult *)data->functionReturnValue : 0;
    if (inspection_is_on())
        inspection_on_exit(data, result);
    bool recorded = caller->driver_call.ticket != 0;
    int64_t end_ns = finish_call(&caller->driver_call, data, (int)result);
    if (family->stream_of && result == CUDA_SUCCESS)
        note_stream(data->context, family->stream_of(data->functionParams), recorded);
    if (naming_targets && recorded && family->effect == EFFECT_LAUNCH && result == CUDA_SUCCESS)
        record_target(family, data, caller->driver_call.record.correlation_id);
    if (family->effect > EFFECT_LAUNCH)
        apply_effect(family->effect, result);
    /* Only now, so that whoever sees this thread outside CUDA also knows of its capture. */
    gate_note_exit(end_ns);
    if ((family->stream_of == stream_of_graph || family->effect == EFFECT_END_CAPTURE) &&
        !saw_graph)
        saw_graph = true;
    if (family->role == CALL_SYNC_CONTEXT && result == CUDA_SUCCESS)
        records_context_synchronised(data->contextUid);

    if (family->role == CALL_LAUNCH)
        backpressure_hold_launcher();

    /* CUPTI may be gone after either of these, and `data` with it. */
    bool synchronised = family->role == CALL_SYNC_CONTEXT || family->role == CALL_SYNC_STREAM ||
                        family->role == CALL_SYNC_EVENT;
    if (family->role != CALL_OTHER)
        collector_on_call_exit(family->effect == EFFECT_LAUNCH, synchronised);
    gate_pass();
}

COLD static void on_runtime_call(const CUpti_CallbackData *data) {
    struct caller *caller = own_caller();
    if (data->callbackSite == CUPTI_API_ENTER) {
        begin_call(caller, &caller->runtime_call, &any_other_call, data);
        return;
    }
    /* A few return something other than an error code. */
    bool has_result = data->functionReturnValue && !strstr(data->functionName, "cudaGetError") &&
                      !strstr(data->functionName, "cudaCreateChannelDesc");
    finish_call(&caller->runtime_call, data,
                has_result ? *(const int *)data->functionReturnValue : 0);
}

COLD static void on_state(CUpti_CallbackId id, const CUpti_StateData *state) {
    BORROW_THREAD();
    const char *message = state->notification.message ? state->notification.message : "no message";
    bool fatal = id == CUPTI_CBID_STATE_FATAL_ERROR;
    recorder_diagnose(id == CUPTI_CBID_STATE_WARNING ? SEVERITY_INFO : SEVERITY_ERROR,
                      "CUPTI %s: %s (%d)", fatal ? "has ended itself" : "reports", message,
                      (int)state->notification.result);
    if (fatal)
        collector_on_fatal_error();
}

/* Whatever below this may wait or call the kernel borrows the thread itself: few calls do.
 * The driver's code has pushed ours out of the cache by each call, so the usual way through is
 * built as one straight function, across modules, with the rest COLD. */
HOT static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                     const void *data) {
    if (domain == CUPTI_CB_DOMAIN_STATE)
        on_state(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        inspection_on_resource(id, data);
    else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
        on_runtime_call(data);
    else if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < MAX_CALLBACK_IDS &&
             driver_callbacks[id].family && !driver_call_is_ours())
        on_driver_call(driver_callbacks[id].family, data);
}

static const struct call_family *family_of(const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (strncmp(name, families[i].prefix, strlen(families[i].prefix)) == 0)
            return &families[i];
    return &any_other_call;
}

/* Returns how many callbacks the domain has. */
static size_t list_callbacks(CUpti_CallbackDomain domain, struct callback *callbacks) {
    size_t count = 0;
    for (uint32_t id = 1; id < MAX_CALLBACK_IDS; id++) {
        const char *name = NULL;
        callbacks[id].enabled = false;
        if (!callbacks[id].family &&
            cupti.cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS && name)
            callbacks[id].family = family_of(name);
        count += callbacks[id].family != NULL;
    }
    return count;
}

bool calls_subscribe(void) {
    CUptiResult result = cupti.cuptiSubscribe(&subscriber, on_callback, NULL);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
        rival_report();
        return false;
    }
    if (!library_check(result, "cuptiSubscribe"))
        return false;
    captures = 0;
    list_callbacks(CUPTI_CB_DOMAIN_RUNTIME_API, runtime_callbacks);
    if (!list_callbacks(CUPTI_CB_DOMAIN_DRIVER_API, driver_callbacks)) {
        library_check(CUPTI_ERROR_INVALID_PARAMETER, "cuptiGetCallbackName");
        calls_unsubscribe();
        return false;
    }
    /* Early releases of CUDA 12 have none of these, or only the first. */
    for (uint32_t id = CUPTI_CBID_STATE_FATAL_ERROR; id <= CUPTI_CBID_STATE_WARNING; id++)
        cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, id);
    return true;
}

void calls_unsubscribe(void) {
    library_check(cupti.cuptiUnsubscribe(subscriber), "cuptiUnsubscribe");
}

/* One by one, never by domain, so that the essential callbacks are not off for a moment. */
static CUptiResult select_in(CUpti_CallbackDomain domain, struct callback *callbacks, bool all) {
    CUptiResult failure = CUPTI_SUCCESS;
    for (uint32_t id = 1; id < MAX_CALLBACK_IDS; id++) {
        struct callback *callback = &callbacks[id];
        bool wanted = callback->family && (all || callback->family != &any_other_call);
        if (wanted == callback->enabled)
            continue;
        CUptiResult result = cupti.cuptiEnableCallback(wanted, subscriber, domain, id);
        if (result == CUPTI_SUCCESS)
            callback->enabled = wanted;
        else
            failure = result;
    }
    return failure;
}

bool calls_select(enum call_selection selection) {
    selected = selection;
    CUptiResult driver =
        select_in(CUPTI_CB_DOMAIN_DRIVER_API, driver_callbacks, selection != CALLS_ESSENTIAL);
    CUptiResult runtime =
        select_in(CUPTI_CB_DOMAIN_RUNTIME_API, runtime_callbacks, selection == CALLS_ALL);
    return library_check(driver != CUPTI_SUCCESS ? driver : runtime, "cuptiEnableCallback");
}

void calls_watch_resources(bool wanted) {
    static const CUpti_CallbackId ids[] = {CUPTI_CBID_RESOURCE_MODULE_LOADED,
                                           CUPTI_CBID_RESOURCE_MODULE_PROFILED,
                                           CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        library_check(
            cupti.cuptiEnableCallback(wanted, subscriber, CUPTI_CB_DOMAIN_RESOURCE, ids[i]),
            "cuptiEnableCallback");
}

void calls_name_targets(bool wanted) {
    naming_targets = wanted;
}

bool calls_any_capture(void) {
    return captures > 0;
}

bool calls_saw_graph(void) {
    return saw_graph;
}
