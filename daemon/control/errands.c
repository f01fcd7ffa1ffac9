#include "errands.h"

#define MAX_RUNNING_PER_USER 2

static void start_waiting(struct account *account);

static void on_pool_thread(uv_work_t *work) {
    struct errand *errand = work->data;
    errand->result = errand->run(errand);
}

static void on_done(uv_work_t *work, int status) {
    struct errand *errand = work->data;
    struct account *account = errand->account;
    struct connection *asker = connection_find(errand->asker_id);
    if (asker)
        asker->awaited = AWAIT_NOTHING;
    if (asker && errand->result < 0)
        connection_send_error(asker, errand->result, "%s", errand->failure.text);
    errand->finish(errand, errand->result < 0 ? NULL : asker);
    account->running_errands--;
    start_waiting(account);
}

static void start_waiting(struct account *account) {
    while (account->running_errands < MAX_RUNNING_PER_USER && !STAILQ_EMPTY(&account->errands)) {
        struct errand *errand = STAILQ_FIRST(&account->errands);
        STAILQ_REMOVE_HEAD(&account->errands, link);
        if (errand->only_for_asker && !connection_find(errand->asker_id)) {
            errand->result = -ECANCELED;
            errand->finish(errand, NULL);
        } else {
            account->running_errands++;
            uv_queue_work(errand->loop, &errand->work, on_pool_thread, on_done);
        }
    }
}

void errand_begin(struct daemon *daemon, uid_t uid, struct errand *errand) {
    struct account *account = accounts_find(daemon, uid);
    errand->config = &daemon->config;
    errand->account = account;
    errand->loop = daemon->loop;
    errand->work.data = errand;
    STAILQ_INSERT_TAIL(&account->errands, errand, link);
    start_waiting(account);
}

void errand_begin_for(struct connection *asker, struct errand *errand) {
    asker->awaited = AWAIT_LOOKUP;
    errand->asker_id = asker->id;
    errand->only_for_asker = true;
    errand_begin(asker->daemon, asker->peer.uid, errand);
}
