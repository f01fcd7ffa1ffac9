/* Attaching on someone's behalf: for an AttachRequest, and for a session that has lost a process.
 */
#pragma once

#include "session.h"

void attach_requests_begin(struct connection *connection, const Gpud__AttachRequest *request);
/* For a process that was attached to and has dropped its connection, as exec does. `number` is its
 * process_id in the session, whose diagnostics get the outcome. */
void attach_requests_repeat(struct session *session, const struct process_ref *process,
                            uint32_t number);
