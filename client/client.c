#include "client.h"

#include "copies.h"
#include "daemon_link.h"
#include "labels.h"
#include "loaded.h"
#include "session.h"
#include "siblings.h"

#include <string.h>
#include <sys/mman.h>

/* Zero is an unlocked mutex in glibc. */
struct client_state client;

static __thread bool waking;
static atomic_bool uninvited; /* an attach loaded the library */
static atomic_bool dormant;

void client_lock(void) {
    pthread_mutex_lock(&client.short_lock);
}

void client_unlock(void) {
    pthread_mutex_unlock(&client.short_lock);
}

enum client_mode client_wake(void) {
    /* A signal handler, or an annotated malloc, can call us from inside this function. */
    if (waking)
        return CLIENT_IDLE;
    BORROW_THREAD();
    waking = true;

    /* Before the lock: this needs the loader's, which a constructor that calls us holds. */
    bool forwarding = copies_find_owner();

    /* Other threads wait here, so that their first ranges are recorded too. */
    pthread_mutex_lock(&client.wake_lock);
    if (client.mode == CLIENT_ASLEEP) {
        if (forwarding)
            client.mode = CLIENT_FORWARDING;
        else
            daemon_link_start();
    }
    pthread_mutex_unlock(&client.wake_lock);

    waking = false;
    return client.mode;
}

enum client_mode client_rouse(void) {
    if (atomic_exchange(&dormant, false))
        client.mode = CLIENT_ASLEEP;
    return client_mode();
}

void client_attach(int socket_fd) {
    if (loaded_rename(&client, LIBRARY_SONAME))
        uninvited = true;
    environment_freeze();
    daemon_link_hand(socket_fd);
    client_rouse();
    daemon_link_hurry();
}

/* The child has none of our threads, and must not write to its parent's pool or socket. It starts
 * afresh at its own first call, which most children never make. */
static void after_fork_in_child(void) {
    BORROW_THREAD();
    /* For kernels before 4.14, which have not done it. */
    memset(&client, 0, offsetof(struct client_state, wake_lock) + sizeof(client.wake_lock));
    daemon_link_after_fork();
    session_after_fork();
    labels_after_fork();
    dormant = uninvited;
    client.mode = dormant ? CLIENT_IDLE : CLIENT_ASLEEP;
}

__attribute__((constructor(101))) static void prepare_for_fork(void) {
    BORROW_THREAD();
    madvise(&client, sizeof(client), MADV_WIPEONFORK);
    pthread_atfork(loaded_before_fork, loaded_after_fork, after_fork_in_child);
    client.mode = CLIENT_ASLEEP;
}
