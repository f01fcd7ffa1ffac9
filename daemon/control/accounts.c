#include "accounts.h"

#include "log.h"

static LIST_HEAD(, account) accounts;

struct account *accounts_find(const struct daemon *daemon, uid_t uid) {
    struct account *account;
    LIST_FOREACH (account, &accounts, link)
        if (account->uid == uid)
            return account;
    account = must_allocate(sizeof(*account));
    account->uid = uid;
    account->memory.limit_bytes = daemon->config.memory_per_user_bytes;
    STAILQ_INIT(&account->lookups);
    LIST_INSERT_HEAD(&accounts, account, link);
    return account;
}
