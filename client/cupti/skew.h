/* Corrects CUPTI's mapping of the GPU's clock where it is provably wrong.
 *
 * CUPTI interpolates GPU time onto the host's clock, with an error of some microseconds: on an H100
 * the least delay from launch to start came out anywhere from 0.1 to 9 us. Work that would start
 * before its own launch shows an error of at least that much. From then on, that device's times are
 * moved by the largest such error, which keeps durations and order. Any thread may call these. */
#pragma once

#include "record.h"

/* At a session's start. */
void skew_reset(void);
void skew_note_launch(uint64_t correlation_id, int64_t time_ns);
void skew_correct(struct record_work *work);
/* Says in the trace by how much times were moved, if at all. */
void skew_report(void);
