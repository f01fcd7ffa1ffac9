/* The payload layouts and enumerations that an application registers with NVTX's payload extension.
 * They are copied, and kept for the life of the process. Any thread may call these; schema_find
 * takes no lock. */
#pragma once

#define NVTX_NO_IMPL
#include "registry.h"

#include <nvtx3/nvToolsExtPayload.h>

/* A member of a layout, or a value of an enumeration. */
struct schema_entry {
    const struct text *name;
    uint64_t flags;
    uint64_t type;
    uint64_t detail; /* a length or an index; for an enumeration, the value */
    uint64_t offset;
};

struct schema {
    struct schema *next;
    const struct domain *domain;
    uint64_t id;
    bool is_enum;
    bool is_union;
    size_t size; /* 0 if it varies */
    size_t packing;
    size_t count;
    struct schema_entry entries[];
};

/* Both return the id, or 0 for what cannot be used. */
uint64_t schema_register(const struct domain *domain, const nvtxPayloadSchemaAttr_t *attributes);
uint64_t schema_register_enum(const struct domain *domain, const nvtxPayloadEnumAttr_t *attributes);
const struct schema *schema_find(const struct domain *domain, uint64_t id);
