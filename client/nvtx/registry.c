#include "registry.h"

#include "client.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#define STRING_BUCKETS 4096
#define MAX_REGISTERED_BYTES (16 << 20)

/* A ticket has this bit and none above, so it is positive as an int. */
#define TICKET_BIT (1U << 30)
#define TICKET_PLACES 4096
#define TICKET_PROBES 32
/* Odd, so that every place has its turn, and large, to step past a run of ranges that stay open. */
#define TICKET_STRIDE 521

struct string {
    struct string *next;
    struct text text;
    char bytes[];
};

struct category {
    struct category *next;
    uint32_t number;
    _Atomic(const struct text *) name;
};

struct domain {
    struct domain *next;
    const struct text *name;
    _Atomic(struct category *) categories; /* only ever added to, at the front */
};

/* Only ever added to, under client_lock. */
static _Atomic(struct string *) strings[STRING_BUCKETS];
static size_t registered_bytes;
static _Atomic(struct domain *) domains;
static struct domain default_domain;

/* All handles lie in one mapping, so that ours can be told from others without reading them. */
static _Atomic(char *) arena;

static void *allocate(size_t size) {
    if (!arena) {
        char *mapped = mmap(NULL, MAX_REGISTERED_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        arena = mapped == MAP_FAILED ? NULL : mapped;
    }
    size = roundup(size, _Alignof(max_align_t));
    if (!arena || registered_bytes + size > MAX_REGISTERED_BYTES)
        return NULL;
    registered_bytes += size;
    return arena + registered_bytes - size;
}

static bool is_ours(const void *handle) {
    const char *start = arena;
    return start && (uintptr_t)handle - (uintptr_t)start < MAX_REGISTERED_BYTES;
}

/* These hashes only have to differ from those of other texts. */
#define FIXED_TEXT(words, hash) \
    { words, hash, sizeof(words) - 1 }
static const struct text over_limit =
    FIXED_TEXT("(name not kept: over 16 MiB of NVTX strings are registered)", 1);
static const struct text unknown = FIXED_TEXT("(unknown: registered before gpud came)", 2);

const struct text *registry_text(const void *handle) {
    return is_ours(handle) || handle == &over_limit ? handle : &unknown;
}

static const struct text *intern(const struct text *text) {
    _Atomic(struct string *) *bucket = &strings[text->hash % STRING_BUCKETS];
    for (struct string *string = *bucket; string; string = string->next)
        if (string->text.hash == text->hash && string->text.length == text->length)
            return &string->text;

    struct string *string = allocate(sizeof(*string) + text->length);
    if (!string)
        return &over_limit;
    string->text = *text;
    if (text->bytes)
        string->text.bytes = memcpy(string->bytes, text->bytes, text->length);
    string->next = *bucket;
    *bucket = string;
    return &string->text;
}

const struct text *registry_string(const struct text *text) {
    BORROW_THREAD();
    client_lock();
    const struct text *interned = intern(text);
    client_unlock();
    return interned;
}

struct domain *registry_domain(const struct text *name) {
    BORROW_THREAD();
    client_lock();
    const struct text *interned = intern(name);
    struct domain *domain = domains;
    while (domain && domain->name != interned)
        domain = domain->next;
    if (!domain && (domain = allocate(sizeof(*domain)))) {
        domain->name = interned;
        domain->next = domains;
        domains = domain;
    }
    client_unlock();
    return domain;
}

const struct text *registry_domain_name(const struct domain *domain) {
    return !domain ? NULL : is_ours(domain) ? domain->name : &unknown;
}

static struct category *find_category(const struct domain *domain, uint32_t number) {
    struct category *category = (is_ours(domain) ? domain : &default_domain)->categories;
    while (category && category->number != number)
        category = category->next;
    return category;
}

void registry_name_category(struct domain *domain, uint32_t category, const struct text *name) {
    if (!is_ours(domain))
        domain = &default_domain;
    client_lock();
    struct category *entry = find_category(domain, category);
    if (!entry && (entry = allocate(sizeof(*entry)))) {
        entry->number = category;
        entry->next = domain->categories;
        domain->categories = entry;
    }
    if (entry)
        entry->name = intern(name);
    client_unlock();
}

const struct text *registry_category_name(const struct domain *domain, uint32_t category) {
    const struct category *entry = find_category(domain, category);
    return entry ? entry->name : NULL;
}

/* Numbers go on from one session to the next, so an old ticket cannot end a new range. */
static struct ticket {
    _Atomic uint32_t number; /* 0 while the place is vacant */
    _Atomic uint64_t handle;
} tickets[TICKET_PLACES];

uint64_t registry_shorten_handle(uint64_t handle) {
    static _Atomic uint32_t last;
    for (int probe = 0; handle && probe < TICKET_PROBES; probe++) {
        uint32_t number = atomic_fetch_add(&last, TICKET_STRIDE) % TICKET_BIT | TICKET_BIT;
        struct ticket *ticket = &tickets[number % TICKET_PLACES];
        uint32_t vacant = 0;
        if (atomic_compare_exchange_strong(&ticket->number, &vacant, number)) {
            /* Relaxed: another thread can learn the number only from the application. */
            atomic_store_explicit(&ticket->handle, handle, memory_order_relaxed);
            return number;
        }
    }
    return handle;
}

uint64_t registry_redeem_handle(uint64_t id) {
    if (id / TICKET_BIT != 1)
        return id;
    struct ticket *ticket = &tickets[id % TICKET_PLACES];
    uint64_t handle = ticket->handle;
    uint32_t number = (uint32_t)id;
    return atomic_compare_exchange_strong(&ticket->number, &number, 0) ? handle : 0;
}
