#include "nccl.h"

#include <inttypes.h>

/* By the id of its layout. A payload is the communicator's id, which older releases leave out,
 * the size, and then those of these two that it has, as ints. */
static const struct operation {
    const char *name;
    const char *rank_key; /* or NULL */
    bool reduces;
} operations[] = {
    [4] = {"ncclAllGather"},
    [5] = {"ncclAllReduce", NULL, true},
    [6] = {"ncclBroadcast", "Root"},
    [7] = {"ncclReduceScatter", NULL, true},
    [8] = {"ncclReduce", "Root", true},
    [9] = {"ncclSend", "Peer rank"},
    [10] = {"ncclRecv", "Peer rank"},
    [16] = {"ncclAlltoAll"},
    [17] = {"ncclGather", "Root"},
    [18] = {"ncclScatter", "Root"},
};

static const char *const reductions[] = {"Sum", "Product", "Max", "Min", "Avg"};

/* With the keys that NCCL itself registers. Returns the length, or 0. */
static int write_json(const struct operation *operation, const nvtxPayloadData_t *payload,
                      char *json) {
    struct {
        uint64_t communicator;
        uint64_t bytes;
        int32_t numbers[2];
    } fields = {0};
    size_t least = sizeof(fields.bytes) +
                   (operation->rank_key || operation->reduces ? sizeof(fields.numbers) : 0);
    bool has_communicator = payload->size == least + sizeof(fields.communicator);
    if (!payload->payload || (!has_communicator && payload->size != least))
        return 0;
    memcpy((char *)&fields + (has_communicator ? 0 : sizeof(fields.communicator)), payload->payload,
           payload->size);

    int length = 0;
#define PUT(...) \
    (length += snprintf(json + length, PAYLOAD_JSON_BYTES - (size_t)length, __VA_ARGS__))
    PUT("{");
    if (has_communicator)
        PUT("\"NCCL communicator ID\":%" PRIu64 ",", fields.communicator);
    PUT("\"Message size [bytes]\":%" PRIu64, fields.bytes);
    if (operation->rank_key)
        PUT(",\"%s\":%d", operation->rank_key, fields.numbers[0]);
    uint32_t reduction = (uint32_t)fields.numbers[operation->rank_key != NULL];
    if (operation->reduces && reduction < ARRAY_SIZE(reductions))
        PUT(",\"Reduction operation\":\"%s\"", reductions[reduction]);
    return PUT("}");
}

void nccl_describe(const nvtxPayloadData_t *payload, struct payload_buffer *buffer,
                   struct event *event) {
    static const struct text domain = {"NCCL", 4, sizeof("NCCL") - 1};
    event->domain = &domain;
    if (!payload)
        return;
    uint64_t id = payload->schemaId - NVTX_PAYLOAD_SCHEMA_ID_STATIC_START;
    if (id >= ARRAY_SIZE(operations) || !operations[id].name)
        return;
    event->name = text_of(operations[id].name);
    int length = write_json(&operations[id], payload, buffer->bytes);
    if (!length)
        return;
    buffer->json = text_of_bytes(buffer->bytes, (size_t)length);
    event->payload = (struct payload){VALUE_TEXT, .json = &buffer->json};
}
