#include "accounts.h"

#include "log.h"

#define LOG_BURST 100

static LIST_HEAD(, account) accounts;

struct account *accounts_find(const struct daemon *daemon, uid_t uid) {
    struct account *account;
    LIST_FOREACH (account, &accounts, link)
        if (account->uid == uid)
            return account;
    account = must_allocate(sizeof(*account));
    account->uid = uid;
    account->memory.limit_bytes = daemon->config.memory_per_user_bytes;
    STAILQ_INIT(&account->errands);
    LIST_INSERT_HEAD(&accounts, account, link);
    return account;
}

bool accounts_may_log(struct account *account) {
    int64_t now_ns = monotonic_ns();
    if (account->logged_until_ns >= now_ns + LOG_BURST * NS_PER_S)
        return false;
    account->logged_until_ns = MAX(account->logged_until_ns, now_ns) + NS_PER_S;
    return true;
}
