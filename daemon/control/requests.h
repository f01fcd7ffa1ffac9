/* Requests about processes and live sessions: who may start and stop what, and the answers, most of
 * which come later, when the session has got there. */
#pragma once

#include "session.h"

void requests_start(struct connection *connection, const Gpud__StartRequest *request);
void requests_stop(struct connection *connection, const Gpud__StopRequest *request);

/* From session.c. After requests_on_finished, no connection refers to the session. */
void requests_on_started(struct session *session);
void requests_on_finished(struct session *session, const Gpud__SessionInfo *outcome);
