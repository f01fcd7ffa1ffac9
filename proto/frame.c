#include "frame.h"

#include <endian.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

void frame_reader_init(struct frame_reader *reader, uint32_t max_bytes) {
    *reader = (struct frame_reader){.max_bytes = max_bytes, .passed_fd = -1};
}

void frame_reader_reset(struct frame_reader *reader) {
    free(reader->body);
    close_fd(&reader->passed_fd);
    frame_reader_init(reader, reader->max_bytes);
}

/* Padding leaves room for a second descriptor, and a peer may attach more to later bytes. */
static void keep_first_fd(struct frame_reader *reader, struct msghdr *header) {
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return;
    size_t count = (control->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (size_t i = 0; i < count; i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(control) + i * sizeof(int), sizeof(fd));
        if (reader->passed_fd < 0)
            reader->passed_fd = fd;
        else
            close(fd);
    }
}

/* Never reads past the frame, so that a descriptor stays with the frame that it was sent with. */
static int fill(struct frame_reader *reader, int fd, uint8_t *part, uint32_t from, uint32_t to) {
    while (reader->have_bytes < to) {
        union fd_control control;
        struct iovec vector = {part + (reader->have_bytes - from), to - reader->have_bytes};
        struct msghdr header = {.msg_iov = &vector,
                                .msg_iovlen = 1,
                                .msg_control = &control,
                                .msg_controllen = sizeof(control)};
        ssize_t got = recvmsg(fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (got == 0 || (got < 0 && errno == ECONNRESET))
            return reader->have_bytes ? -ENODATA : -EPIPE;
        if (got < 0)
            return errno == EINTR ? -EAGAIN : negative_errno();
        keep_first_fd(reader, &header);
        if (header.msg_flags & MSG_CTRUNC && reader->passed_fd < 0)
            reader->passed_fd = -EMFILE;
        reader->have_bytes += (uint32_t)got;
    }
    return 0;
}

int frame_read(struct frame_reader *reader, int fd, Gpud__Message **message, int *passed_fd) {
    int r = fill(reader, fd, reader->header, 0, FRAME_HEADER_BYTES);
    if (r < 0)
        return r;

    uint32_t size;
    memcpy(&size, reader->header, sizeof(size));
    size = le32toh(size);
    if (size > reader->max_bytes)
        return -EMSGSIZE;
    if (!reader->body)
        reader->body = malloc(size + 1);
    if (!reader->body)
        return -ENOMEM;
    reader->body_bytes = size;
    r = fill(reader, fd, reader->body, FRAME_HEADER_BYTES, FRAME_HEADER_BYTES + size);
    if (r < 0)
        return r;

    Gpud__Message *unpacked = gpud__message__unpack(NULL, size, reader->body);
    if (!unpacked)
        return -EBADMSG;
    *message = unpacked;
    if (passed_fd)
        *passed_fd = take_fd(&reader->passed_fd);
    frame_reader_reset(reader);
    return 0;
}

static int wait_for(int fd, short events, int64_t deadline_ns) {
    int64_t left_ns = deadline_ns - monotonic_ns();
    if (left_ns <= 0)
        return -ETIMEDOUT;
    struct pollfd watched = {.fd = fd, .events = events};
    if (poll(&watched, 1, (int)MIN(left_ns / NS_PER_MS + 1, INT_MAX)) < 0 && errno != EINTR)
        return negative_errno();
    return 0;
}

int frame_receive(struct frame_reader *reader, int fd, int64_t deadline_ns, Gpud__Message **message,
                  int *passed_fd) {
    for (;;) {
        int r = frame_read(reader, fd, message, passed_fd);
        if (r != -EAGAIN)
            return r;
        r = wait_for(fd, POLLIN, deadline_ns);
        if (r < 0)
            return r;
    }
}

uint8_t *frame_pack(const Gpud__Message *message, size_t *size) {
    size_t body_bytes = gpud__message__get_packed_size(message);
    uint8_t *frame = malloc(FRAME_HEADER_BYTES + body_bytes);
    if (!frame)
        return NULL;
    uint32_t header = htole32((uint32_t)body_bytes);
    memcpy(frame, &header, sizeof(header));
    gpud__message__pack(message, frame + FRAME_HEADER_BYTES);
    *size = FRAME_HEADER_BYTES + body_bytes;
    return frame;
}

ssize_t frame_write(int fd, const uint8_t *bytes, size_t size, int passed_fd) {
    union fd_control control = {.space = {0}};
    struct iovec vector = {(void *)bytes, size};
    struct msghdr header = {.msg_iov = &vector, .msg_iovlen = 1};
    if (passed_fd >= 0) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        memcpy(CMSG_DATA(&control.header), &passed_fd, sizeof(int));
        header.msg_control = &control;
        header.msg_controllen = sizeof(control);
    }
    ssize_t sent = sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EINTR ? -EAGAIN : negative_errno();
    return sent;
}

int frame_send(int fd, const Gpud__Message *message, int passed_fd, int64_t deadline_ns) {
    size_t size = 0;
    AUTO_FREE uint8_t *frame = frame_pack(message, &size);
    if (!frame)
        return -ENOMEM;
    for (size_t done = 0; done < size;) {
        ssize_t r = frame_write(fd, frame + done, size - done, done ? -1 : passed_fd);
        if (r == -EAGAIN)
            r = wait_for(fd, POLLOUT, deadline_ns);
        if (r < 0)
            return (int)r;
        done += (size_t)r;
    }
    return 0;
}
