#include "registry.h"

#include "client.h"

#include <string.h>

#define STRING_BUCKETS 4096
#define MAX_REGISTERED_BYTES (16 << 20)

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

static void *allocate(size_t size) {
    if (registered_bytes + size > MAX_REGISTERED_BYTES)
        return NULL;
    registered_bytes += size;
    return calloc(1, size);
}

static const struct text *intern(const struct text *text) {
    static struct text over_limit;
    _Atomic(struct string *) *bucket = &strings[text->hash % STRING_BUCKETS];
    for (struct string *string = *bucket; string; string = string->next)
        if (string->text.hash == text->hash && string->text.length == text->length)
            return &string->text;

    struct string *string = allocate(sizeof(*string) + text->length);
    if (!string) {
        if (!over_limit.bytes)
            over_limit = text_of("(name not kept: over 16 MiB of NVTX strings are registered)");
        return &over_limit;
    }
    string->text = *text;
    if (text->bytes)
        string->text.bytes = memcpy(string->bytes, text->bytes, text->length);
    string->next = *bucket;
    *bucket = string;
    return &string->text;
}

const struct text *registry_string(const struct text *text) {
    client_lock();
    const struct text *interned = intern(text);
    client_unlock();
    return interned;
}

struct domain *registry_domain(const struct text *name) {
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
    return domain ? domain->name : NULL;
}

static struct category *find_category(const struct domain *domain, uint32_t number) {
    struct category *category = (domain ? domain : &default_domain)->categories;
    while (category && category->number != number)
        category = category->next;
    return category;
}

void registry_name_category(struct domain *domain, uint32_t category, const struct text *name) {
    if (!domain)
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
