/* What an application registers with NVTX once and refers to later: domains, strings and category
 * names. All of it is kept for the life of the process, in or out of a session, so a handle never
 * dangles. Equal strings share one handle. Any thread may call these; look-ups take no lock.
 *
 * A handle from before an attach is NULL or another tool's. Such a handle is never read. */
#pragma once

#include "text.h"

struct domain;

/* NULL is the default domain, everywhere. It is also the result without memory. */
struct domain *registry_domain(const struct text *name);
const struct text *registry_domain_name(const struct domain *domain);

/* Past 16 MiB of registered text, returns one fixed string that says so. */
const struct text *registry_string(const struct text *text);

/* The text of a string's handle, or one that says that it is unknown. */
const struct text *registry_text(const void *handle);

void registry_name_category(struct domain *domain, uint32_t category, const struct text *name);
const struct text *registry_category_name(const struct domain *domain, uint32_t category);

/* A start/end range's handle, in a form that survives being kept in an int, as Rust's nvtx crate
 * keeps it. With thousands open at once, or for 0, it is the handle itself. */
uint64_t registry_shorten_handle(uint64_t handle);
/* Takes either form, and a short one only once. */
uint64_t registry_redeem_handle(uint64_t id);
