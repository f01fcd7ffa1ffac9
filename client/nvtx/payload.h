/* Reads an event's binary payloads by their schemas, as one JSON object. This has to happen in the
 * application, during the call, because payloads hold pointers.
 *
 * Members are numbers, enumerations, C strings, registered strings, nested layouts and arrays of
 * them. A member of another type reads as null, and where its size is unknown so does all that
 * follows it without an offset of its own. No read goes past a payload's stated size. */
#pragma once

#include "ranges.h"
#include "schema.h"

#define PAYLOAD_JSON_BYTES 4096

struct payload_buffer {
    struct text json;
    char bytes[PAYLOAD_JSON_BYTES];
};

/* Sets the event's payload, which then borrows `buffer`, and its name if a member is flagged as the
 * event's message. */
void payload_read(const struct domain *domain, const nvtxPayloadData_t *payloads, size_t count,
                  struct payload_buffer *buffer, struct event *event);
