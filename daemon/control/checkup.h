/* Gathers the facts for `gpuctl doctor`, which draws the conclusions. */
#pragma once

#include "connection.h"

void checkup_begin(struct connection *connection, const Gpud__DoctorRequest *request);
