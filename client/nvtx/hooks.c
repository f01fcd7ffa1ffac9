#include "hooks.h"

#include "client.h"
#include "cupti/stream_names.h"
#include "guards.h"
#include "labels.h"
#include "nccl.h"

#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtCudaRt.h>

/* The payload extension has had the same structs and slots under both. NCCL ships the older. */
#define OLDER_PAYLOAD_COMPATID 0x0103

enum action {
    ACTION_MARK,
    ACTION_PUSH,
    ACTION_POP,
    ACTION_START,
    ACTION_END
};

/* One call, in whichever of NVTX's forms it came. */
struct call {
    struct domain *domain;
    const char *narrow;
    const wchar_t *wide;
    const nvtxEventAttributes_t *attributes;
    const nvtxPayloadData_t *payloads;
    size_t payload_count;
    uint64_t handle;
};

static struct text read_message(int32_t type, nvtxMessageValue_t message,
                                struct text_buffer *buffer) {
    if (type == NVTX_MESSAGE_TYPE_ASCII)
        return text_of(message.ascii);
    if (type == NVTX_MESSAGE_TYPE_UNICODE)
        return text_of_wide(message.unicode, buffer);
    if (type == NVTX_MESSAGE_TYPE_REGISTERED)
        return *registry_text(message.registered);
    return (struct text){0};
}

static struct payload read_number(const nvtxEventAttributes_t *attributes) {
    switch (attributes->payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
        return (struct payload){VALUE_UNSIGNED, {.as_unsigned = attributes->payload.ullValue}};
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
        return (struct payload){VALUE_UNSIGNED, {.as_unsigned = attributes->payload.uiValue}};
    case NVTX_PAYLOAD_TYPE_INT64:
        return (struct payload){VALUE_SIGNED, {.as_signed = attributes->payload.llValue}};
    case NVTX_PAYLOAD_TYPE_INT32:
        return (struct payload){VALUE_SIGNED, {.as_signed = attributes->payload.iValue}};
    case NVTX_PAYLOAD_TYPE_DOUBLE:
        return (struct payload){VALUE_REAL, {.as_real = attributes->payload.dValue}};
    case NVTX_PAYLOAD_TYPE_FLOAT:
        return (struct payload){VALUE_REAL, {.as_real = attributes->payload.fValue}};
    default:
        return (struct payload){VALUE_NONE};
    }
}

static void read_attributes(struct call *call, struct text_buffer *buffer, struct event *event) {
    const nvtxEventAttributes_t *attributes = call->attributes;
    event->name = read_message(attributes->messageType, attributes->message, buffer);
    event->category = attributes->category;
    if (attributes->category)
        event->category_name = registry_category_name(call->domain, attributes->category);
    event->has_color = attributes->colorType == NVTX_COLOR_ARGB;
    event->color = attributes->color;
    if (attributes->payloadType != NVTX_PAYLOAD_UNKNOWN)
        event->payload = read_number(attributes);
    if (attributes->payloadType == NVTX_PAYLOAD_TYPE_EXT && attributes->reserved0 > 0) {
        memcpy(&call->payloads, &attributes->payload, sizeof(void *));
        call->payload_count = (size_t)attributes->reserved0;
    }
}

/* The buffers are NULL unless needs_buffers says so. */
static uint64_t record_with(enum action action, struct call *call, struct text_buffer *name_buffer,
                            struct payload_buffer *payload_buffer) {
    struct event event = {.domain = registry_domain_name(call->domain)};
    if (call->attributes)
        read_attributes(call, name_buffer, &event);
    else
        event.name = call->wide ? text_of_wide(call->wide, name_buffer) : text_of(call->narrow);
    if (call->payloads)
        payload_read(call->domain, call->payloads, call->payload_count, payload_buffer, &event);

    switch (action) {
    case ACTION_MARK:
        ranges_instant(RECORD_MARK, &event);
        return 0;
    case ACTION_PUSH:
        ranges_push(call->domain, &event);
        return 0;
    case ACTION_POP:
        ranges_pop(call->domain, &event.payload);
        return 0;
    case ACTION_START:
        return ranges_start(&event);
    default:
        ranges_end(call->handle, &event.payload);
        return 0;
    }
}

static bool needs_buffers(const struct call *call) {
    const nvtxEventAttributes_t *attributes = call->attributes;
    return call->wide || call->payloads ||
           (attributes && (attributes->messageType == NVTX_MESSAGE_TYPE_UNICODE ||
                           attributes->payloadType == NVTX_PAYLOAD_TYPE_EXT));
}

/* Not inlined: these 12 KiB would overflow a small stack, on which ordinary calls are made too. */
__attribute__((noinline)) static uint64_t record_buffered(enum action action, struct call *call) {
    struct text_buffer name_buffer;
    struct payload_buffer payload_buffer;
    return record_with(action, call, &name_buffer, &payload_buffer);
}

static uint64_t record(enum action action, struct call *call) {
    return needs_buffers(call) ? record_buffered(action, call)
                               : record_with(action, call, NULL, NULL);
}

#define RECORD(ACTION, ...) \
    (client_mode() == CLIENT_RECORDING ? record(ACTION_##ACTION, &(struct call){__VA_ARGS__}) : 0)

/* Each action comes in these forms. A push or pop returns what it does with no tool present, so
 * that the application behaves the same in and out of a session. */
#define MARK_HOOK(name, parameters, ...) \
    static void name parameters {        \
        (void)RECORD(MARK, __VA_ARGS__); \
    }
#define STACK_HOOK(ACTION, name, parameters, ...) \
    static int name parameters {                  \
        (void)RECORD(ACTION, __VA_ARGS__);        \
        return NVTX_NO_PUSH_POP_TRACKING;         \
    }
#define START_HOOK(name, parameters, ...)  \
    static uint64_t name parameters {      \
        return RECORD(START, __VA_ARGS__); \
    }
/* Outside a session too, a ticket's place must be given back. */
#define END_HOOK(name, parameters, ...)  \
    static void name parameters {        \
        id = registry_redeem_handle(id); \
        (void)RECORD(END, __VA_ARGS__);  \
    }

/* The commonest calls have code of their own, which knows what is not there. */

HOT __attribute__((noinline)) static void push_attributes(struct domain *domain,
                                                          const nvtxEventAttributes_t *attributes) {
    record(ACTION_PUSH, &(struct call){domain, .attributes = attributes});
}

static int domain_push(struct domain *domain, const nvtxEventAttributes_t *attributes) {
    if (client_mode() == CLIENT_RECORDING)
        push_attributes(domain, attributes);
    return NVTX_NO_PUSH_POP_TRACKING;
}

__attribute__((noinline)) static void
push_unregistered_nccl(const nvtxEventAttributes_t *attributes) {
    struct text_buffer name_buffer;
    struct payload_buffer payload_buffer;
    struct call call = {.attributes = attributes};
    struct event event = {0};
    read_attributes(&call, &name_buffer, &event);
    nccl_describe(call.payloads, &payload_buffer, &event);
    ranges_push(NULL, &event);
}

/* NCCL has no domain if it made that before we came. */
static int domain_push_from_nccl(struct domain *domain, const nvtxEventAttributes_t *attributes) {
    if (domain || !attributes)
        return domain_push(domain, attributes);
    if (client_mode() == CLIENT_RECORDING)
        push_unregistered_nccl(attributes);
    return NVTX_NO_PUSH_POP_TRACKING;
}

static int push_ex(const nvtxEventAttributes_t *attributes) {
    return domain_push(NULL, attributes);
}

static int push_a(const char *name) {
    if (client_mode() == CLIENT_RECORDING)
        ranges_push_named(NULL, name);
    return NVTX_NO_PUSH_POP_TRACKING;
}

static int domain_pop(struct domain *domain) {
    if (client_mode() == CLIENT_RECORDING)
        ranges_pop(domain, NULL);
    return NVTX_NO_PUSH_POP_TRACKING;
}

static int pop(void) {
    return domain_pop(NULL);
}

static uint64_t start_a(const char *name) {
    return registry_shorten_handle(RECORD(START, .narrow = name));
}

typedef const nvtxEventAttributes_t *attributes_t;
typedef const nvtxPayloadData_t *payloads_t;

// clang-format off
MARK_HOOK(mark_a, (const char *s), .narrow = s)
MARK_HOOK(mark_w, (const wchar_t *s), .wide = s)
MARK_HOOK(mark_ex, (attributes_t a), .attributes = a)
MARK_HOOK(domain_mark, (struct domain *d, attributes_t a), d, .attributes = a)
MARK_HOOK(mark_payload, (struct domain *d, payloads_t p, size_t n), d, .payloads = p, n)

STACK_HOOK(PUSH, push_w, (const wchar_t *s), .wide = s)
STACK_HOOK(PUSH, push_payload, (struct domain *d, payloads_t p, size_t n), d, .payloads = p, n)

STACK_HOOK(POP, pop_payload, (struct domain *d, payloads_t p, size_t n), d, .payloads = p, n)

START_HOOK(start_w, (const wchar_t *s), .wide = s)
START_HOOK(start_ex, (attributes_t a), .attributes = a)
START_HOOK(domain_start, (struct domain *d, attributes_t a), d, .attributes = a)
START_HOOK(start_payload, (struct domain *d, payloads_t p, size_t n), d, .payloads = p, n)

END_HOOK(end, (uint64_t id), .handle = id)
END_HOOK(domain_end, (struct domain *d, uint64_t id), d, .handle = id)
END_HOOK(end_payload, (struct domain *d, uint64_t id, payloads_t p, size_t n), d, .payloads = p, n, id)
// clang-format on

/* Registration and naming work the same with or without a session. */

/* Defines name_a and name_w, whose last parameter is the text that `statement` finds in `text`. */
#define TEXT_HOOKS(result, name, statement, ...)                \
    static result name##_a(__VA_ARGS__ const char *string) {    \
        struct text text = text_of(string);                     \
        statement;                                              \
    }                                                           \
    static result name##_w(__VA_ARGS__ const wchar_t *string) { \
        struct text_buffer buffer;                              \
        struct text text = text_of_wide(string, &buffer);       \
        statement;                                              \
    }

// clang-format off
TEXT_HOOKS(struct domain *, create_domain, return registry_domain(&text), )
TEXT_HOOKS(const struct text *, register_string, return registry_string(&text), struct domain *d, )
TEXT_HOOKS(void, name_category, registry_name_category(NULL, n, &text), uint32_t n, )
TEXT_HOOKS(void, name_domain_category, registry_name_category(d, n, &text), struct domain *d, uint32_t n, )
TEXT_HOOKS(void, name_thread, labels_name_thread( tid, &text), uint32_t tid, )
TEXT_HOOKS(void, name_stream, stream_names_set(stream, &text), void *stream, )
// clang-format on

static void *create_resource(struct domain *domain, const nvtxResourceAttributes_t *resource) {
    if (!resource)
        return NULL;
    struct text_buffer buffer;
    struct text name = read_message(resource->messageType, resource->message, &buffer);
    if (resource->identifierType == NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE)
        labels_name_thread((uint32_t)resource->identifier.ullValue, &name);
    else if (resource->identifierType == NVTX_RESOURCE_TYPE_CUDA_STREAM ||
             resource->identifierType == NVTX_RESOURCE_TYPE_CUDART_STREAM)
        stream_names_set((void *)resource->identifier.pValue, &name);
    return NULL;
}

struct hook {
    unsigned module;
    unsigned slot;
    NvtxFunctionPointer function;
};

#define HOOK(MODULE, Name, function) \
    { NVTX_CB_MODULE_##MODULE, NVTX_CBID_##MODULE##_##Name, (NvtxFunctionPointer)(function) }
#define PAYLOAD_HOOK(Name, function) \
    { NVTX_EXT_PAYLOAD_MODULEID, NVTX3EXT_CBID_nvtx##Name, (NvtxFunctionPointer)(function) }
#define GUARDS_HOOK(SLOT, function) \
    { GUARDS_MODULE, GUARDS_##SLOT, (NvtxFunctionPointer)(function) }

static const struct hook hooks[] = {
    HOOK(CORE, MarkEx, mark_ex),
    HOOK(CORE, MarkA, mark_a),
    HOOK(CORE, MarkW, mark_w),
    HOOK(CORE, RangeStartEx, start_ex),
    HOOK(CORE, RangeStartA, start_a),
    HOOK(CORE, RangeStartW, start_w),
    HOOK(CORE, RangeEnd, end),
    HOOK(CORE, RangePushEx, push_ex),
    HOOK(CORE, RangePushA, push_a),
    HOOK(CORE, RangePushW, push_w),
    HOOK(CORE, RangePop, pop),
    HOOK(CORE, NameCategoryA, name_category_a),
    HOOK(CORE, NameCategoryW, name_category_w),
    HOOK(CORE, NameOsThreadA, name_thread_a),
    HOOK(CORE, NameOsThreadW, name_thread_w),
    HOOK(CORE2, DomainMarkEx, domain_mark),
    HOOK(CORE2, DomainRangeStartEx, domain_start),
    HOOK(CORE2, DomainRangeEnd, domain_end),
    HOOK(CORE2, DomainRangePushEx, domain_push),
    HOOK(CORE2, DomainRangePop, domain_pop),
    HOOK(CORE2, DomainResourceCreate, create_resource),
    HOOK(CORE2, DomainNameCategoryA, name_domain_category_a),
    HOOK(CORE2, DomainNameCategoryW, name_domain_category_w),
    HOOK(CORE2, DomainRegisterStringA, register_string_a),
    HOOK(CORE2, DomainRegisterStringW, register_string_w),
    HOOK(CORE2, DomainCreateA, create_domain_a),
    HOOK(CORE2, DomainCreateW, create_domain_w),
    HOOK(CUDA, NameCuStreamA, name_stream_a),
    HOOK(CUDA, NameCuStreamW, name_stream_w),
    HOOK(CUDART, NameCudaStreamA, name_stream_a),
    HOOK(CUDART, NameCudaStreamW, name_stream_w),
    GUARDS_HOOK(IS_RECORDING, guards_is_recording),
    GUARDS_HOOK(OPEN, guards_open),
    GUARDS_HOOK(CLOSE, guards_close),
    GUARDS_HOOK(MARK, guards_mark),
    GUARDS_HOOK(COUNTER, guards_counter),
};

static const struct hook payload_hooks[] = {
    PAYLOAD_HOOK(PayloadSchemaRegister, schema_register),
    PAYLOAD_HOOK(PayloadEnumRegister, schema_register_enum),
    PAYLOAD_HOOK(MarkPayload, mark_payload),
    PAYLOAD_HOOK(RangePushPayload, push_payload),
    PAYLOAD_HOOK(RangePopPayload, pop_payload),
    PAYLOAD_HOOK(RangeStartPayload, start_payload),
    PAYLOAD_HOOK(RangeEndPayload, end_payload),
};

static NvtxFunctionPointer *slot_of(const NvtxExportTableCallbacks *callbacks,
                                    const struct hook *hook) {
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    return callbacks->GetModuleFunctionTable(hook->module, &table, &size) && hook->slot < size
               ? table[hook->slot]
               : NULL;
}

bool nvtx_is_hook(void (*function)(void)) {
    for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
        if (hooks[i].function == function)
            return true;
    return function == (NvtxFunctionPointer)domain_push_from_nccl;
}

bool nvtx_is_taken(const void *callbacks) {
    for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
        NvtxFunctionPointer *slot = slot_of(callbacks, &hooks[i]);
        if (slot && *slot && !nvtx_is_hook(*slot))
            return true;
    }
    return false;
}

void nvtx_install_in(const void *callbacks, bool of_nccl) {
    /* Backwards, so that in a running thread no range begins whose end is not heard yet. */
    for (size_t i = ARRAY_SIZE(hooks); i > 0; i--) {
        NvtxFunctionPointer *slot = slot_of(callbacks, &hooks[i - 1]);
        NvtxFunctionPointer function = hooks[i - 1].function;
        if (of_nccl && function == (NvtxFunctionPointer)domain_push)
            function = (NvtxFunctionPointer)domain_push_from_nccl;
        if (slot)
            __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    }
}

void nvtx_install(void *get_export_table) {
    const void *callbacks = ((NvtxGetExportTableFunc_t)get_export_table)(NVTX_ETID_CALLBACKS);
    if (callbacks)
        nvtx_install_in(callbacks, false);
}

void nvtx_install_extension(void *module_info) {
    const nvtxExtModuleInfo_t *module = module_info;
    if (module->moduleId != NVTX_EXT_PAYLOAD_MODULEID || module->segmentsCount == 0)
        return;
    if (module->compatId != NVTX_EXT_PAYLOAD_COMPATID &&
        module->compatId != OLDER_PAYLOAD_COMPATID) {
        recorder_diagnose(SEVERITY_WARNING,
                          "a library uses version %#x of NVTX's payload extension, which gpud does "
                          "not know: its ranges may be missing or left open",
                          module->compatId);
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(payload_hooks); i++)
        if (payload_hooks[i].slot < module->segments[0].slotCount)
            module->segments[0].functionSlots[payload_hooks[i].slot] =
                (intptr_t)payload_hooks[i].function;
}
