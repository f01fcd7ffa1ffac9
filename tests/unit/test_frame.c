#include "unit.h"

#include "endpoint.h"

#include <sys/socket.h>

static int ends[2];
static struct frame_reader reader;

static int connect_ends(void **state) {
    frame_reader_init(&reader, 1000);
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
}

static int close_ends(void **state) {
    frame_reader_reset(&reader);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return 0;
}

static int read_after(const void *bytes, size_t size) {
    AUTO_MESSAGE Gpud__Message *message = NULL;
    assert_int_equal(write(ends[0], bytes, size), size);
    return frame_read(&reader, ends[1], &message, NULL);
}

static void a_frame_may_come_a_byte_at_a_time(void **state) {
    Gpud__Ready ready = GPUD__READY__INIT;
    ready.session = 300;
    size_t size;
    AUTO_FREE uint8_t *frame = frame_pack(MESSAGE(READY, ready, &ready), &size);
    for (size_t i = 0; i < size; i++)
        assert_int_equal(read_after(frame + i, 1), i + 1 < size ? -EAGAIN : 0);
}

static void a_descriptor_stays_with_its_frame(void **state) {
    Gpud__Done done = GPUD__DONE__INIT;
    for (int i = 0; i < 3; i++)
        assert_ok(
            frame_send(ends[0], MESSAGE(DONE, done, &done), i == 1 ? ends[0] : -1, NO_DEADLINE));
    for (int i = 0; i < 3; i++) {
        AUTO_MESSAGE Gpud__Message *message = NULL;
        AUTO_CLOSE int fd = -1;
        assert_ok(frame_read(&reader, ends[1], &message, &fd));
        assert_int_equal(fd >= 0, i == 1);
    }
}

static void a_length_over_the_limit_is_refused_before_any_allocation(void **state) {
    assert_int_equal(read_after("\xe9\x03\0\0", 4), -EMSGSIZE);
    assert_null(reader.body);
}

static void garbage_is_refused(void **state) {
    assert_int_equal(read_after("\3\0\0\0\xff\xff\xff", 7), -EBADMSG);
}

static void an_end_inside_a_frame_is_told_from_one_between_frames(void **state) {
    Gpud__Message *message;
    assert_int_equal(read_after("\3\0", 2), -EAGAIN);
    close_fd(&ends[0]);
    assert_int_equal(frame_read(&reader, ends[1], &message, NULL), -ENODATA);
    frame_reader_reset(&reader);
    assert_int_equal(frame_read(&reader, ends[1], &message, NULL), -EPIPE);
}

static void a_ticket_survives_the_environment(void **state) {
    struct ticket ticket = {12, UINT64_C(0xacacacacacacacac), GPUD__OPTIONS__INIT};
    ticket.options.profiler_range = true;
    char text[TICKET_MAX_BYTES];
    ticket_format(&ticket, text);
    struct ticket parsed;
    assert_ok(ticket_parse(text, &parsed));
    assert_int_equal(parsed.session, 12);
    assert_int_equal(parsed.token, ticket.token);
    assert_true(parsed.options.profiler_range);
    assert_false(parsed.options.all_api_calls || parsed.options.arguments);
    assert_int_equal(ticket_parse("12", &parsed), -EINVAL);
}

#define test_connected(test) cmocka_unit_test_setup_teardown(test, connect_ends, close_ends)

int main(void) {
    const struct CMUnitTest tests[] = {
        test_connected(a_frame_may_come_a_byte_at_a_time),
        test_connected(a_descriptor_stays_with_its_frame),
        test_connected(a_length_over_the_limit_is_refused_before_any_allocation),
        test_connected(garbage_is_refused),
        test_connected(an_end_inside_a_frame_is_told_from_one_between_frames),
        cmocka_unit_test(a_ticket_survives_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
