/* The input is what a peer writes to the socket, in pieces whose size is its first byte. Batches
 * among it are stored. */
#include "fuzz.h"

#include "frame.h"
#include "ingest/batch.h"

#include <sys/socket.h>

struct receiver {
    struct frame_reader reader;
    struct rig rig;
    struct batch_state batches;
    bool storing;
};

static int receive_all(struct receiver *receiver, int fd) {
    for (;;) {
        AUTO_MESSAGE Gpud__Message *message = NULL;
        int r = frame_read(&receiver->reader, fd, &message, NULL);
        if (r < 0)
            return r;
        size_t size;
        free(frame_pack(message, &size));
        if (message->body_case != GPUD__MESSAGE__BODY_RANGE_BATCH)
            continue;
        if (!receiver->storing)
            fuzz_open(&receiver->rig, 1);
        receiver->storing = true;
        batch_store(&receiver->rig.trace, RIG_PROCESS, &receiver->batches, message->range_batch);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    int ends[2];
    struct receiver receiver = {0};
    rig_require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    frame_reader_init(&receiver.reader, FRAME_REQUEST_MAX_BYTES);
    int r = -EAGAIN;
    for (size_t at = 1; at < size && r == -EAGAIN; at += 1U + bytes[0]) {
        rig_require(write(ends[0], bytes + at, MIN(1U + bytes[0], size - at)) > 0);
        r = receive_all(&receiver, ends[1]);
    }
    close(ends[0]);
    if (r == -EAGAIN)
        r = receive_all(&receiver, ends[1]);
    rig_require(r == -EPIPE || r == -ENODATA || r == -EMSGSIZE || r == -EBADMSG);

    frame_reader_reset(&receiver.reader);
    close(ends[1]);
    if (receiver.storing)
        fuzz_close(&receiver.rig);
    return 0;
}
