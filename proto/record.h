/* The records that a traced process writes into its pool (pool.h). All are 64 bytes, in the host's
 * byte order, with times on CLOCK_MONOTONIC. Enum values are stored in traces: only add to them.
 *
 * Text is not repeated in events. Each writer has NAME_SLOTS numbered slots; a RECORD_NAME puts a
 * text into one, and the writer's later records refer to the slot until it is filled again. Both
 * sides therefore need bounded memory, however many different names there are. Slot 0 is "none". */
#pragma once

#include "record_inspect.h"
#include "record_stacks.h"

#include <assert.h>
#include <stdint.h>

#define RECORD_BYTES 64
#define NAME_SLOTS 2304
#define NAME_MAX_BYTES 8192

/* Range and correlation ids count within one process image and stay below 2^ID_BITS. */
#define ID_BITS 40
#define ID_MASK ((UINT64_C(1) << ID_BITS) - 1)

enum record_type {
    RECORD_NAME = 1,
    RECORD_RANGE_BEGIN,
    RECORD_RANGE_END,
    RECORD_MARK,
    RECORD_COUNTER,
    RECORD_CALL,
    RECORD_KERNEL,
    RECORD_MEMCPY,
    RECORD_MEMSET,
    RECORD_ALLOCATION,
    RECORD_LABEL,
    RECORD_DEVICE,
    RECORD_CLOCK,
    RECORD_DIAGNOSTIC,
    RECORD_GAP,
    RECORD_GRAPH,  /* a record_work alone */
    RECORD_TARGET, /* a record_work with only a launch's kernel, stream and correlation id */
    RECORD_UNFINISHED,
    RECORD_LAUNCHED,
    RECORD_METRIC,
    RECORD_CODE,
    RECORD_INSTRUCTIONS,
    RECORD_STALL,
    RECORD_SAMPLES,
    RECORD_TALLIES,
    RECORD_DEVICE_RANGE,
    RECORD_SHORTFALL,
    RECORD_STACKING,
    RECORD_PLACE,
    RECORD_FRAMES,
    RECORD_STACKED_CALL, /* a record_call with its `stack` */
    RECORD_TYPE_COUNT
};

enum loss_kind {
    LOSS_RANGE,
    LOSS_RANGE_END,
    LOSS_MARK,
    LOSS_COUNTER,
    LOSS_API_CALL,
    LOSS_KERNEL,
    LOSS_MEMCPY,
    LOSS_MEMSET,
    LOSS_ALLOCATION,
    LOSS_DEVICE_RECORD, /* a kernel, copy, memset, allocation or graph: which is not known */
    LOSS_METADATA,
    LOSS_ANY,
    LOSS_GRAPH,
    LOSS_KIND_COUNT
};

enum loss_reason {
    REASON_POOL_FULL,
    REASON_TOO_DEEP,
    REASON_NOT_RECORDABLE,
    REASON_UNFINISHED,
    REASON_CUPTI_DROPPED,
    REASON_CUPTI_FAILED,
    REASON_PROCESS_ENDED,
    REASON_UNRESPONSIVE,
    REASON_MALFORMED,
    REASON_SIZE_LIMIT,
    REASON_DAEMON_BEHIND,
    REASON_DAEMON_ENDED,
    REASON_SENDER_DROPPED,
    REASON_WRITE_FAILED,
    REASON_JOINED_LATE,
    REASON_REFUSED,
    LOSS_REASON_COUNT
};

/* The text follows in as many further 64-byte cells as it needs, in the same chunk. */
struct record_name {
    uint8_t type;
    uint8_t truncated;
    uint16_t slot;
    uint32_t length;
};

enum value_type {
    VALUE_NONE,
    VALUE_SIGNED,
    VALUE_UNSIGNED,
    VALUE_REAL,
    VALUE_TEXT /* `slot` holds JSON */
};

union record_value {
    int64_t as_signed;
    uint64_t as_unsigned;
    double as_real;
    uint16_t slot;
};

/* A range's beginning or end, a mark, or a counter. An end has only id, time and value. */
struct record_event {
    uint8_t type;
    uint8_t value_type;
    uint16_t name;
    uint16_t domain;
    uint16_t category_name;
    int64_t time_ns;
    uint64_t id;
    uint64_t parent_id;
    union record_value value;
    uint32_t depth;
    uint32_t category;
    uint32_t color;
    uint8_t has_color;
};

enum attribution {
    ATTRIBUTION_NONE,
    ATTRIBUTION_THREAD,
    ATTRIBUTION_MAIN_THREAD,
    ATTRIBUTION_RANGE_LOST,
    ATTRIBUTION_COUNT
};

enum call_role {
    CALL_OTHER,
    CALL_LAUNCH, /* the one call that device records with its correlation id come from */
    CALL_SYNC_CONTEXT,
    CALL_SYNC_STREAM,
    CALL_SYNC_EVENT,
    CALL_STREAM_WAIT,
    CALL_ROLE_COUNT
};

#define UNKNOWN_ID UINT32_MAX

struct record_call {
    uint8_t type;
    uint8_t role;
    uint16_t name;
    int32_t result;
    int64_t start_ns;
    int64_t end_ns;
    uint64_t correlation_id;
    uint64_t range_id;
    uint32_t stream; /* for synchronisations, else UNKNOWN_ID */
    uint8_t attribution;
    uint32_t stack;
};

/* What kernels, copies, memsets, allocations and whole graphs have in common. Devices are numbered
 * as the process sees them; RECORD_DEVICE says which they are. */
struct record_work {
    uint8_t type;
    uint8_t device; /* UNKNOWN_DEVICE for host memory */
    uint16_t name;
    uint32_t context;
    int64_t start_ns;
    int64_t end_ns;
    uint64_t correlation_id;
    uint32_t stream;
    uint32_t graph_id; /* 0 outside graphs */
    uint32_t graph_node;
} __attribute__((packed, aligned(4)));

#define UNKNOWN_DEVICE UINT8_MAX

struct record_kernel {
    struct record_work work;
    uint32_t grid_x;
    uint16_t grid_y, grid_z;
    uint16_t block_x, block_y, block_z;
    uint16_t registers;
    uint32_t shared_bytes;
};

/* Copies, memsets and allocations. The kinds are CUPTI's numbers. */
struct record_memory {
    struct record_work work;
    uint8_t kind;       /* of copy; for an allocation, 1 to allocate and 2 to free */
    uint8_t src_memory; /* copies only */
    uint8_t dst_memory;
    uint8_t unused;
    uint64_t bytes;
    union {
        struct {
            uint8_t src_device, dst_device;
        };
        uint32_t value;   /* memsets */
        uint64_t address; /* allocations */
    };
};

/* Work that CUPTI has handed over before its end, and so without times. */
struct record_unfinished {
    struct record_work work;
    uint8_t type_of_work;
};

enum label_subject {
    LABEL_THREAD_SYSTEM, /* the kernel's name for it, which a LABEL_THREAD overrides */
    LABEL_THREAD,
    LABEL_STREAM,
    LABEL_SUBJECT_COUNT
};

struct record_label {
    uint8_t type;
    uint8_t subject;
    uint16_t name;
    uint32_t key;
};

struct record_device {
    uint8_t type;
    uint8_t device;
    uint16_t name;
    uint8_t uuid[16];
    uint32_t multiprocessors; /* 0 if unknown */
};

/* Two clocks read together. The writer has already converted device times with these pairs. */
struct record_clock {
    uint8_t type;
    int64_t monotonic_ns;
    int64_t cupti_ns;
};

enum severity {
    SEVERITY_INFO,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
    SEVERITY_COUNT
};

struct record_diagnostic {
    uint8_t type;
    uint8_t severity;
    uint16_t message;
    int64_t time_ns;
};

/* A loss that cannot be counted. */
struct record_gap {
    uint8_t type;
    uint8_t kind;
    uint8_t reason;
    int64_t start_ns;
    int64_t end_ns; /* 0 for "from then on" */
};

union record {
    uint8_t bytes[RECORD_BYTES];
    uint8_t type;
    struct record_name name;
    struct record_event event;
    struct record_call call;
    struct record_work work;
    struct record_kernel kernel;
    struct record_memory memory;
    struct record_unfinished unfinished;
    struct record_label label;
    struct record_device device;
    struct record_clock clock;
    struct record_diagnostic diagnostic;
    struct record_gap gap;
    struct record_launched launched;
    struct record_metric metric;
    struct record_code code;
    struct record_instructions instructions;
    struct record_stall stall;
    struct record_samples samples;
    struct record_tallies tallies;
    struct record_device_range device_range;
    struct record_shortfall shortfall;
    struct record_stacking stacking;
    struct record_place place;
    struct record_frames frames;
};

static_assert(sizeof(union record) == RECORD_BYTES, "a record has outgrown its cell");

/* How many cells a text takes after its RECORD_NAME. */
static inline uint32_t record_text_cells(uint32_t length) {
    return (length + RECORD_BYTES - 1) / RECORD_BYTES;
}

/* What is missing from a trace that lacks a record of this type. */
static inline enum loss_kind record_loss_kind(uint8_t type) {
    switch (type) {
    case RECORD_RANGE_BEGIN:
        return LOSS_RANGE;
    case RECORD_RANGE_END:
        return LOSS_RANGE_END;
    case RECORD_MARK:
        return LOSS_MARK;
    case RECORD_COUNTER:
        return LOSS_COUNTER;
    case RECORD_CALL:
    case RECORD_STACKED_CALL:
        return LOSS_API_CALL;
    case RECORD_KERNEL:
        return LOSS_KERNEL;
    case RECORD_MEMCPY:
        return LOSS_MEMCPY;
    case RECORD_MEMSET:
        return LOSS_MEMSET;
    case RECORD_ALLOCATION:
        return LOSS_ALLOCATION;
    case RECORD_GRAPH:
        return LOSS_GRAPH;
    default:
        return LOSS_METADATA;
    }
}
