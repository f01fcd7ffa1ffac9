/* The process images in a session, and the conversation with each.
 *
 *   EXPECTED ──Start──▶ ASKED ──Join──▶ JOINED ──Ready──▶ READY ──Stopped, or gone──▶ LEFT
 *
 * A process that has the session in its environment sends Join unasked, and is READY at once. A
 * member that has left is kept until its process ends: that brings the exit status, and if it has
 * called exec instead, the new image becomes a new member, by another attach if the old one came by
 * one.
 *
 * A session of watch's has only the processes that it invites, and loses them to any user's. */
#pragma once

#include "session.h"

/* How long a process waits at a stop for the GPU work that it launched before. */
#define DRAIN_MS 2000

/* Takes over the reference. `command` may be NULL for the kernel's name. */
void members_expect(struct session *session, struct process_ref process, const char *command);
/* For a session of watch's that is recording. Does nothing if the process is in a session, or a
 * user's has a claim on it. */
void members_invite(struct session *session, struct connection *connection);
/* Has the process leave such a session, if it is in one. `why` goes on from "it". */
void members_dismiss(struct connection *connection, const char *why);
/* The user's session that has a claim on this PID, or NULL. */
struct session *members_session_of(pid_t pid);
/* The process_id of its latest image, or 0 if it is not in the session, or has ended. */
uint32_t members_number_of(const struct session *session, pid_t pid);
struct session *member_session(const struct member *member);

/* For session.c, in this order. */
void members_start(struct session *session);
void members_reap(struct session *session);
void members_attach_again(struct session *session);
void members_stop(struct session *session);
void members_give_up(struct session *session);
void members_free(struct session *session);

struct member_census {
    size_t expected;
    size_t starting;
    size_t stopping;        /* all that have been asked and have not left */
    int64_t first_ready_ns; /* or 0, like the next */
    int64_t last_ready_ns;
};

struct member_census members_census(const struct session *session);
/* Fills `pids`, which has room for `most`, with all, or those that are not recording yet. */
size_t members_list(const struct session *session, bool only_pending, uint32_t *pids, size_t most);

/* What traceable processes say and do. A message about a session that is over is ignored. */
void members_offer(struct connection *connection);
/* Takes over the descriptor. */
void members_on_join(struct connection *connection, const Gpud__Join *join, int pool_fd);
void members_on_ready(struct connection *connection, uint64_t session_id);
void members_on_stopped(struct connection *connection, uint64_t session_id);
void members_on_batch(struct connection *connection, Gpud__Message **message);
/* Takes the descriptor if it is wanted. */
void members_on_module_file(struct connection *connection, const Gpud__ModuleFile *file, int *fd);
void members_on_failure(struct connection *connection, const char *why);
void members_on_close(struct connection *connection);
