"""The socket protocol, as a client in another language meets it."""

import os
import socket
import time

import pytest
from harness import wait_until
from puppet import count
from socket_client import Client


def test_any_language_can_send_range_batches(node, daemon, pb):
    client = Client(node, pb).greet()
    session = client.join(node)
    now = time.monotonic_ns()
    batch = {
        "session": session,
        "ranges": [
            {"parent_id": 1, "depth": 1, "name": b"inner", "start_ns": now + 1, "end_ns": now + 3},
            {
                "id": 1,
                "tid": 7,
                "name": b"outer",
                "domain": b"d",
                "start_ns": now,
                "end_ns": now + 9,
            },
            {"name": b"open \xff", "start_ns": now + 5},
            {"name": b"backwards", "start_ns": now, "end_ns": now - 1},
            {"id": 1, "name": b"same id", "start_ns": now},
        ],
        "marks": [{"name": b"m", "time_ns": now}],
        "counters": [{"name": b"c", "time_ns": now, "value": 2.5}],
        "lost_ranges": 4,
    }
    client.send(range_batch=batch)
    client.leave(node)

    ranges = "SELECT name, domain, parent_id, tid, duration_ns FROM ranges ORDER BY start_ns"
    assert node.sql(ranges) == [
        ("outer", "d", None, 7, 9),
        ("inner", None, 1, None, 2),
        ("open \ufffd", None, None, None, None),
    ]
    assert node.sql("SELECT value, m.name FROM counters, marks m") == [(2.5, "m")]
    losses = node.sql("SELECT reason, count FROM losses ORDER BY 1")
    assert losses == [("duplicate_id", 1), ("malformed", 1), ("sender_dropped", 4)]
    assert node.value("SELECT command FROM processes") == "python client"


@pytest.mark.parametrize(
    "frame, complaint",
    [
        (b"\xff\xff\xff\xff", "over the limit"),
        (b"GET / HTTP/1.1\r\n\r\n", "over the limit"),
        (b"\x03\0\0\0\xff\xff\xff", "not a gpud.Message"),
        (b"\x09\0\0\0\x0a", "ended inside"),
    ],
)
def test_a_malformed_frame_is_named_and_loses_nothing(node, daemon, pb, frame, complaint):
    client = Client(node, pb).greet()
    session = client.join(node)
    client.send(range_batch={"session": session, "marks": [{"name": b"m", "time_ns": 1}]})
    client.socket.sendall(frame)
    client.socket.shutdown(socket.SHUT_WR)
    assert complaint in client.receive().error.text
    assert complaint in node.ctl("stop", "--session", session).stderr
    assert count(node, "marks") == 1


def test_messages_out_of_turn_are_refused(node, daemon, pb):
    for first, complaint in [
        ({"status_request": {}}, "Hello must be the first"),
        ({"hello": {"version": 2}}, "speaks protocol 2"),
    ]:
        client = Client(node, pb)
        client.send(**first)
        assert complaint in client.receive().error.text

    # What a newer peer might send does not end the connection.
    client = Client(node, pb).greet()
    client.socket.sendall(b"\x03\0\0\0\xa2\x06\0")
    assert "does not know this message" in client.receive().error.text
    client.send(status_request={})
    assert client.receive().status.pid == daemon.pid


def test_a_descriptor_that_is_no_pool_is_reported(node, daemon, pb):
    client = Client(node, pb).greet()
    with open(os.devnull) as impostor:
        client.join(node, [impostor.fileno()])
    client.leave(node)
    assert "not a sealed gpud pool" in node.diagnostics()


def test_the_limit_on_connections_is_named(node, pb):
    node.start_daemon("[limits]\nconnections_per_user = 3\n")
    # The first one's round trip lets the daemon see that earlier connections have closed.
    clients = [Client(node, pb).greet()]
    clients[0].send(status_request={})
    clients[0].receive()
    clients += [Client(node, pb).greet() for _ in range(2)]
    assert "connections_per_user" in node.ctl("status", status=1).stderr
    clients.pop().socket.close()
    wait_until(lambda: node.ctl("status", status=None).returncode == 0, "there is room again")
