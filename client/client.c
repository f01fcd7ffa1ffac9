#include "client.h"

#include "copies.h"
#include "daemon_link.h"
#include "labels.h"
#include "session.h"

#include <pthread.h>

_Atomic enum client_mode client_mode_now = CLIENT_ASLEEP;

static pthread_mutex_t short_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t wake_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool waking;

void client_lock(void) {
    pthread_mutex_lock(&short_lock);
}

void client_unlock(void) {
    pthread_mutex_unlock(&short_lock);
}

enum client_mode client_wake(void) {
    /* A signal handler, or an annotated malloc, can call us from inside this function. */
    if (waking)
        return CLIENT_IDLE;
    waking = true;
    int saved_errno = errno;

    /* Before the lock: this needs the loader's, which a constructor that calls us holds. */
    bool forwarding = copies_find_owner();

    /* Other threads wait here, so that their first ranges are recorded too. */
    pthread_mutex_lock(&wake_lock);
    if (client_mode_now == CLIENT_ASLEEP) {
        if (forwarding)
            client_mode_now = CLIENT_FORWARDING;
        else
            daemon_link_start();
    }
    pthread_mutex_unlock(&wake_lock);

    errno = saved_errno;
    waking = false;
    return client_mode_now;
}

/* The child has none of our threads, and must not write to its parent's pool or socket. It starts
 * afresh at its own first call, which most children never make. */
static void after_fork_in_child(void) {
    client_unlock();
    if (client_mode_now == CLIENT_FORWARDING)
        return;
    int saved_errno = errno;
    wake_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    daemon_link_after_fork();
    session_after_fork();
    labels_after_fork();
    client_mode_now = CLIENT_ASLEEP;
    errno = saved_errno;
}

__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(client_lock, client_unlock, after_fork_in_child);
}
