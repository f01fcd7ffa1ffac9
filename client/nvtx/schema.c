#include "schema.h"

#include "client.h"

#define MAX_ENTRIES 1024
#define MAX_SCHEMAS 4096
#define BUCKETS 64

/* Only ever added to, at the front and under client_lock. */
static _Atomic(struct schema *) buckets[BUCKETS];
static uint64_t schema_count;

const struct schema *schema_find(const struct domain *domain, uint64_t id) {
    const struct schema *schema = buckets[id % BUCKETS];
    while (schema && (schema->id != id || schema->domain != domain))
        schema = schema->next;
    return schema;
}

static struct schema *new_schema(const struct domain *domain, size_t count) {
    if (count == 0 || count > MAX_ENTRIES)
        return NULL;
    struct schema *schema = calloc(1, sizeof(*schema) + count * sizeof(struct schema_entry));
    if (schema) {
        schema->domain = domain;
        schema->count = count;
    }
    return schema;
}

/* Takes over the schema. `id` is the application's choice, or 0. */
static uint64_t publish(struct schema *schema, uint64_t id) {
    client_lock();
    bool room = schema_count < MAX_SCHEMAS;
    if (room) {
        id = id ? id : NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START + schema_count;
        schema_count++;
        schema->id = id;
        schema->next = buckets[id % BUCKETS];
        buckets[id % BUCKETS] = schema;
    }
    client_unlock();
    if (!room)
        free(schema);
    return room ? id : 0;
}

static const struct text *keep_name(const char *name) {
    struct text text = text_of(name);
    return name ? registry_string(&text) : NULL;
}

#define FIELD(attributes, MASK, name) ((attributes)->fieldMask & (MASK) ? (attributes)->name : 0)

uint64_t schema_register(const struct domain *domain, const nvtxPayloadSchemaAttr_t *attributes) {
    if (!attributes || !FIELD(attributes, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES, entries))
        return 0;
    const nvtxPayloadSchemaEntry_t *entries = attributes->entries;
    size_t count = FIELD(attributes, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES, numEntries);
    if (!count)
        while (count <= MAX_ENTRIES && entries[count].type != NVTX_PAYLOAD_ENTRY_TYPE_INVALID)
            count++;
    struct schema *schema = new_schema(domain, count);
    if (!schema)
        return 0;

    uint64_t type = FIELD(attributes, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE, type);
    schema->is_union = type >= NVTX_PAYLOAD_SCHEMA_TYPE_UNION;
    schema->size = FIELD(attributes, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE, payloadStaticSize);
    schema->packing = FIELD(attributes, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT, packAlign);
    for (size_t i = 0; i < count; i++)
        schema->entries[i] =
            (struct schema_entry){keep_name(entries[i].name), entries[i].flags, entries[i].type,
                                  entries[i].arrayOrUnionDetail, entries[i].offset};
    return publish(schema, FIELD(attributes, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID, schemaId));
}

uint64_t schema_register_enum(const struct domain *domain,
                              const nvtxPayloadEnumAttr_t *attributes) {
    if (!attributes || !FIELD(attributes, NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES, entries))
        return 0;
    size_t size = FIELD(attributes, NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE, sizeOfEnum);
    size_t count = FIELD(attributes, NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES, numEntries);
    struct schema *schema = size <= sizeof(uint64_t) ? new_schema(domain, count) : NULL;
    if (!schema)
        return 0;

    schema->is_enum = true;
    schema->size = size ? size : sizeof(int);
    for (size_t i = 0; i < count; i++)
        schema->entries[i] = (struct schema_entry){.name = keep_name(attributes->entries[i].name),
                                                   .detail = attributes->entries[i].value};
    return publish(schema, FIELD(attributes, NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID, schemaId));
}
