/* Framing on the Unix socket: a 32-bit little-endian length, then that many bytes of Message. A
 * frame may carry one descriptor, attached to its first byte.
 *
 * Nothing here blocks except the two calls that take a deadline, nothing raises SIGPIPE, and all
 * failures are negative errnos. A reader belongs to one thread. */
#pragma once

#include "base.h"
#include "gpud.pb-c.h"

#define PROTOCOL_VERSION 1
#define FRAME_HEADER_BYTES 4
#define FRAME_REQUEST_MAX_BYTES (UINT32_C(1) << 20) /* towards the daemon */
#define FRAME_REPLY_MAX_BYTES (UINT32_C(64) << 20)  /* from the daemon to gpuctl */
#define NO_DEADLINE INT64_MAX
#define UNKNOWN_UID UINT32_MAX
#define MIN_COUNTERS_HZ 10
#define MAX_COUNTERS_HZ 10000
#define MAX_STACK_INTERVAL 1000000

/* An envelope around one body, as in MESSAGE(STOP, stop, &stop). */
#define MESSAGE(CASE, field, body)                                         \
    (&(Gpud__Message){PROTOBUF_C_MESSAGE_INIT(&gpud__message__descriptor), \
                      .body_case = GPUD__MESSAGE__BODY_##CASE, .field = (body)})

static inline void free_message(Gpud__Message **message) {
    if (*message)
        gpud__message__free_unpacked(*message, NULL);
    *message = NULL;
}

#define AUTO_MESSAGE __attribute__((cleanup(free_message)))

struct frame_reader {
    uint32_t max_bytes;
    uint32_t have_bytes; /* of header and body together */
    uint8_t header[FRAME_HEADER_BYTES];
    uint8_t *body;
    uint32_t body_bytes; /* 0 until the header has come */
    int passed_fd;
};

void frame_reader_init(struct frame_reader *reader, uint32_t max_bytes);
/* Drops a half-read frame. The reader can be used again. */
void frame_reader_reset(struct frame_reader *reader);

/* Returns 0 with a message and its descriptor (-1 if none, -EMFILE if one was sent and we had no
 * room for it), both the caller's; `passed_fd` may be
 * NULL to have it closed. Otherwise -EAGAIN, -EPIPE at a clean end of the stream, -ENODATA at one
 * inside a frame, -EMSGSIZE, -EBADMSG, or the socket's error. Only -EAGAIN can be retried. */
int frame_read(struct frame_reader *reader, int fd, Gpud__Message **message, int *passed_fd);
/* As frame_read, but waits; -ETIMEDOUT can be retried. */
int frame_receive(struct frame_reader *reader, int fd, int64_t deadline_ns, Gpud__Message **message,
                  int *passed_fd);

/* Returns a whole frame for the caller to free, or NULL without memory. */
uint8_t *frame_pack(const Gpud__Message *message, size_t *size);
/* Returns how many bytes the socket took. The descriptor, unless -1, went with them. */
ssize_t frame_write(int fd, const uint8_t *bytes, size_t size, int passed_fd);
/* After a failure, part of the frame may have gone: close the socket. */
int frame_send(int fd, const Gpud__Message *message, int passed_fd, int64_t deadline_ns);
