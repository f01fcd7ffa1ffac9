/* A flight recorder on the control loop: its session, and what is saved from it. Each save waits
 * until the store has all from before its moment. When the session has ended and the last save is
 * done, the store is deleted. */
#pragma once

#include "control/session.h"

struct recorder;

/* `wish` has the owner and the listing. `*holder` is the recorder, until its session has ended. */
int recorder_start(struct daemon *daemon, struct session_wish *wish, const struct rule *rule,
                   struct recorder **holder);
/* Sets `*holder` to NULL at once. */
void recorder_stop(struct recorder *recorder);
/* Its session, or NULL unless that is recording. */
struct session *recorder_session(const struct recorder *recorder);
/* Has the time from now on saved as a window. Returns false if the last is still to be saved. */
bool recorder_cut_window(struct recorder *recorder, int64_t length_ns,
                         int64_t watched_from_epoch_ns);
void recorder_on_request(struct connection *connection, uint64_t id);

/* Returns whether there are any. */
bool recorders_advance(void);
/* Saves what an earlier daemon's recorders held when it died. Blocks. */
void recorders_salvage(const char *directory);
