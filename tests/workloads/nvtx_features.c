/* Uses each part of NVTX that gpud reads. It registers everything first, says "ready", and waits
 * for a line or the end of its input, so that a session can begin in between. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define ATTRIBUTES(...) \
    (&(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define ASCII(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)
#define ENTRY(TYPE) NVTX_PAYLOAD_ENTRY_TYPE_##TYPE

struct point {
    float x;
    int8_t y;
};

struct collective {
    uint8_t root;
    size_t bytes;
    int32_t operation;
    char label[8];
    const char *title;
    nvtxStringHandle_t registered;
    int16_t shape[3];
    struct point point;
    uint32_t hidden;
};

static nvtxDomainHandle_t domain;
static nvtxStringHandle_t registered;

static uint64_t register_schema(const nvtxPayloadSchemaEntry_t *entries, size_t count,
                                size_t size) {
    return nvtxPayloadSchemaRegister(
        domain, &(nvtxPayloadSchemaAttr_t){NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                               NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES |
                                               NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE,
                                           .entries = entries, .numEntries = count,
                                           .payloadStaticSize = size});
}

static uint64_t register_collective(void) {
    const nvtxPayloadEnum_t operations[] = {{"Sum", 0}, {"Max", 2}};
    uint64_t operation = nvtxPayloadEnumRegister(
        domain,
        &(nvtxPayloadEnumAttr_t){
            NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID,
            .entries = operations, .numEntries = COUNT(operations), .sizeOfEnum = 4,
            .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 1});
    const nvtxPayloadSchemaEntry_t point[] = {{0, ENTRY(FLOAT), "x"}, {0, ENTRY(INT8), "y"}};
    const nvtxPayloadSchemaEntry_t entries[] = {
        {0, ENTRY(UINT8), "root"},
        {0, ENTRY(SIZE), "Message size [bytes]"},
        {0, operation, "op", .offset = offsetof(struct collective, operation)},
        {0, ENTRY(CSTRING), "label", .arrayOrUnionDetail = 8},
        {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, ENTRY(CSTRING), "title"},
        {0, ENTRY(NVTX_REGISTERED_STRING_HANDLE), "registered"},
        {NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, ENTRY(INT16), "shape", .arrayOrUnionDetail = 3},
        {0, register_schema(point, COUNT(point), sizeof(struct point)), "point"},
        {NVTX_PAYLOAD_ENTRY_FLAG_HIDE, ENTRY(UINT32), "hidden"},
    };
    return register_schema(entries, COUNT(entries), sizeof(struct collective));
}

static void use_attributes(void) {
    nvtxRangePushW(L"wide \u00e9\u4e16\U0001F600");
    nvtxDomainRangePushEx(domain, ATTRIBUTES(.category = 7, NVTX_COLOR_ARGB, 0xff00ff00,
                                             .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                             .message.registered = registered));
    /* Each domain has a stack of its own, so this closes the wide range. */
    nvtxRangePop();
    nvtxMarkEx(
        ATTRIBUTES(.payloadType = NVTX_PAYLOAD_TYPE_INT32, .payload.iValue = -5, ASCII("int")));
    nvtxDomainRangePop(domain);

    nvtxDomainMarkEx(domain, ATTRIBUTES(.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE,
                                        .payload.dValue = 0.25, ASCII("double")));
    nvtxMarkEx(ATTRIBUTES(.category = 7, .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
                          .payload.ullValue = 1ULL << 40, ASCII("unsigned")));
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, ATTRIBUTES(ASCII("started"))));
}

static void use_payloads(uint64_t schema) {
    struct collective value = {3,          1 << 20,    2,          "a\"b", "all reduce",
                               registered, {1, -2, 3}, {0.5F, -1}, 9};
    nvtxPayloadData_t whole = {schema, sizeof(value), &value};
    nvtxRangePushPayload(domain, &whole, 1);
    int32_t bare = 42;
    nvtxRangePopPayload(domain, &(nvtxPayloadData_t){ENTRY(INT32), sizeof(bare), &bare}, 1);

    /* As NCCL passes them; this one is also shorter than its schema. */
    nvtxPayloadData_t cut = {schema, offsetof(struct collective, operation), &value};
    nvtxDomainMarkEx(domain, ATTRIBUTES(.payloadType = NVTX_PAYLOAD_TYPE_EXT, .reserved0 = 1,
                                        .payload.ullValue = (uintptr_t)&cut, ASCII("cut")));
}

int main(void) {
    domain = nvtxDomainCreateW(L"library");
    registered = nvtxDomainRegisterStringA(domain, "registered");
    nvtxDomainNameCategoryA(domain, 7, "seventh");
    nvtxNameCategoryW(7, L"default seventh");
    nvtxNameOsThreadA((uint32_t)getpid(), "the main thread");
    uint64_t schema = register_collective();

    puts("ready");
    fflush(stdout);
    getchar();
    use_attributes();
    use_payloads(schema);
    return 0;
}
