"""Today's build keeps what each release in tests/data/released promised (docs/compatibility.md)."""

import contextlib
import gzip
import http.server
import json
import os
import socket
import sqlite3
import time
from types import SimpleNamespace

import interface
import pytest
from answers import AGELESS, ALL_HISTORY, RELEASED_TRACES, answers, catalogue
from applications import SELF_TRACING, assert_traces_itself, compile_program, unsanitized
from google.protobuf import message_factory
from harness import PATIENCE_S, ROOT, query_file, wait_until
from puppet import trace
from servers import Relay, pushing_to
from socket_client import Client

RELEASES = sorted((ROOT / "tests/data/released").iterdir())
assert RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def expected(node, release):
    """Unpacks the release's stores, and returns what it read from them."""
    for packed in release.glob("**/*.gz"):
        store = node.directory / packed.relative_to(release).with_suffix("")
        store.parent.mkdir(exist_ok=True)
        store.write_bytes(gzip.decompress(packed.read_bytes()))
    for name in ("catalogue.db", "history.db"):
        make_own(node.state / name)
    return json.loads((release / "answers.json").read_text())


def make_own(store):
    """Whoever froze it may have been another user."""
    owned = """SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c
        WHERE m.type = 'table' AND c.name = 'uid'"""
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as db:
        for (table,) in db.execute(owned).fetchall():
            db.execute(f"UPDATE {table} SET uid = {os.geteuid()}")


def protocols_of(release):
    return [release / path.name for path in interface.PROTOCOLS]


def assert_kept(promised, present):
    assert promised and not promised - present, "\n".join(["gone:", *sorted(promised - present)])


@pytest.mark.long
def test_symbols_verbs_flags_settings_columns_and_python_names_are_still_there(node, release):
    promised = set((release / "interface.txt").read_text().splitlines())
    present = interface.of_build(node)
    assert_kept(promised, present)

    # Or a program that uses a new symbol would load with the old library, and fail at the call.
    closed = tuple({line.rpartition(" ")[0] + " " for line in promised if line[:7] == "symbol "})
    added = sorted(line for line in present - promised if line.startswith(closed))
    assert not added, "these belong in a new version of libgpud.map"


def test_the_header_still_declares_the_same(node, release):
    promised = interface.of_header(node, release / "gpud.h")
    assert_kept(promised, interface.of_header(node, interface.HEADER))


@unsanitized
def test_a_program_with_the_released_header_traces_itself(node, daemon, release):
    linking = (f"-L{node.build}/lib", "-lgpud", f"-Wl,-rpath,{node.build}/lib")
    assert_traces_itself(node, compile_program(node, SELF_TRACING, f"-I{release}", *linking))


def test_every_message_and_field_is_still_there(node, release):
    promised = interface.of_protocols(node, protocols_of(release))
    assert_kept(promised, interface.of_protocols(node, interface.PROTOCOLS))


def test_a_client_of_the_released_protocol_records_and_queries(node, daemon, release):
    messages = message_factory.GetMessages(interface.descriptors(node, [release / "gpud.proto"]))
    client = Client(node, SimpleNamespace(Message=messages["gpud.Message"])).greet()
    session = client.join(node)
    now = time.monotonic_ns()
    work = {"name": b"work", "start_ns": now, "end_ns": now + 7}
    client.send(range_batch={"session": session, "ranges": [work]})
    wait_until(lambda: node.sql("SELECT name FROM ranges"), "the range is stored")

    asking = Client(node, client.pb)
    asking.send(hello={"version": 1})
    asking.receive()
    asking.send(open_request={"session": session})
    _, [channel], *_ = socket.recv_fds(asking.socket, 1 << 10, 1)
    asking.socket.close()
    with socket.socket(fileno=channel) as asking.socket:
        asking.socket.settimeout(PATIENCE_S)
        asking.send(query={"sql": "SELECT name, duration_ns FROM ranges"})
        values = []
        while True:
            rows = asking.receive().rows
            values += rows.values
            if rows.last:
                break
    assert (values[0].text, values[1].integer) == (b"work", 7)
    client.leave(node)


@pytest.mark.long
@pytest.mark.parametrize("name", RELEASED_TRACES)
def test_a_released_trace_is_read_whole(node, expected, name):
    assert answers(node, expected[name], "--file", name) == expected[name]
    assert "reverse" in node.ctl("report", *expected["reports"], name).stdout
    assert "long_scoreboard" in node.ctl("explain", "--format", "json", name).stdout
    for form in ("html", "perfetto", "kineto", "nsys", "pprof", "folded"):
        node.ctl("export", "--to", form, "--rank", 0, "-o", form, name)
        assert (node.directory / form).stat().st_size


@pytest.mark.long
def test_released_traces_are_compared_and_merged_with_new_ones(node, expected):
    trace(node, "init;kernel 4000 reverse;sync", options=("-o", "new.db"))
    assert "reverse" in node.ctl("diff", "session.db", "new.db").stdout
    sources = (*RELEASED_TRACES, "new.db")
    node.ctl("merge", "old=session.db", "merged.db", "new=new.db", "-o", "all.db")
    counted = "SELECT count(*) FROM kernels"
    kernels = sum(node.value(counted, "--file", name) for name in sources)
    assert node.value(counted, "--file", "all.db") == kernels
    # A merged store's views have columns that --schema does not list.
    for query in expected["merged.db"]:
        node.sql(query, "--file", "all.db")


def test_a_daemon_takes_over_the_released_catalogue_and_history(node, expected):
    node.start_daemon(AGELESS)
    assert catalogue(node) == {part: expected[part] for part in ("sessions", "rules")}
    assert answers(node, expected["history"], *ALL_HISTORY) == expected["history"]
    assert "big" in node.ctl("report", *ALL_HISTORY).stdout
    for session, *_ in expected["sessions"]:
        assert node.value("SELECT id FROM session", "--session", session) == session
    trace(node, "mark new")
    assert node.value("SELECT id FROM session") > max(row[0] for row in expected["sessions"])


class Accepting(http.server.BaseHTTPRequestHandler):
    """Takes every insert, as ClickHouse does: with an empty answer."""

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200)
        self.end_headers()


def test_a_daemon_sends_what_waits_in_the_released_outbox(node, expected):
    # Those of the two sessions. A summary of watch may rightly be replaced by a fuller one.
    batches = "SELECT body FROM batches WHERE summary IN (1, 2)"
    waiting = {body for (body,) in query_file(node.state / "outbox.db", batches)}
    with Relay(None) as server:
        server.RequestHandlerClass, server.bodies = Accepting, []
        node.env["no_proxy"] = "127.0.0.1"
        node.start_daemon(AGELESS + pushing_to(server.url, host="released"))
        wait_until(lambda: waiting <= set(server.bodies), "all has arrived")
    assert waiting and node.listing("status")[0]["dropped_rows"] == 0
