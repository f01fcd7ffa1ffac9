#include "turns.h"

#define TURN_NS (2 * NS_PER_MS)
#define NS_PER_BYTE 20
/* How far a user can fall behind whoever is being served. Without a bound, a newcomer could flood
 * until they had had as much time as the others had had in a month. */
#define MAX_CREDIT_NS (50 * NS_PER_MS)

static uv_check_t after_poll;
static int64_t leading_account_ns;

static bool comes_before(const struct connection *a, const struct connection *b) {
    return a->account == b->account ? a->due_ns < b->due_ns
                                    : a->account->served_ns < b->account->served_ns;
}

static struct connection *next_in_line(void) {
    struct connection *next = NULL;
    struct connection *connection;
    LIST_FOREACH (connection, &connections, link)
        if (connection->wants_turn && !connection->closed &&
            (!next || comes_before(connection, next)))
            next = connection;
    return next;
}

static void serve(uv_check_t *unused) {
    int64_t now_ns = monotonic_ns();
    int64_t deadline_ns = now_ns + TURN_NS;
    for (struct connection *next; now_ns < deadline_ns && (next = next_in_line());) {
        struct account *account = next->account;
        leading_account_ns = MAX(leading_account_ns, account->served_ns);

        next->wants_turn = false;
        connection_read(next, deadline_ns);
        int64_t spent_ns = monotonic_ns() - now_ns;
        now_ns += spent_ns;
        next->last_turn_ns = spent_ns;
        account->served_ns += spent_ns;
    }
    uv_check_stop(&after_poll);
}

void turns_start(uv_loop_t *loop) {
    uv_check_init(loop, &after_poll);
}

void turns_request(struct connection *connection) {
    struct account *account = connection->account;
    account->served_ns = MAX(account->served_ns, leading_account_ns - MAX_CREDIT_NS);
    /* It waits for as long as it would take all its user's connections to have a turn like its
     * last, or like the one that the frame it has begun will need. */
    int64_t turn_ns =
        MAX(connection->last_turn_ns, (int64_t)connection->reader.body_bytes * NS_PER_BYTE);
    if (!connection->wants_turn)
        connection->due_ns = monotonic_ns() + turn_ns * (int64_t)account->connections;
    connection->wants_turn = true;
    if (!uv_is_closing((uv_handle_t *)&after_poll))
        uv_check_start(&after_poll, serve);
}
