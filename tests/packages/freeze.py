"""Adds the build's release to tests/data/released, where test_compatibility.py finds it:

    scripts/test tests/packages/freeze.py

It is a test only so as to have their fixtures, and is not run unless it is named."""

import gzip
import json
import shutil

import interface
from answers import AGELESS, ALL_HISTORY, RELEASED_TRACES, answers, catalogue, queries_of
from gpuctl_help import read_reports
from harness import ROOT, query_file, wait_until
from puppet import MAKE_GRAPH, Puppet, program
from servers import port_of, pushing_to, reserve_port

EVERYTHING = (
    f"init;module {ROOT}/tests/data/cubins/ranges.cubin;name_thread main;name_stream work",
    "repeat 4 push step;kernel 2000 reverse;memory;call libnccl.so.2;gpud_counter 10 loss;sync;pop",
    f"mark done;{MAKE_GRAPH};graph;sync;set drop 1;kernel lost;sync;sleep 500;push open",
)


def record(node):
    """Leaves the two traces, and a state directory that has something of every kind."""
    # A trace names the files of programs and sources, which should not be in somebody's checkout.
    copies = shutil.copytree(node.build / "doubles", node.directory / "copies")
    puppet = shutil.copy(program(node, "puppet_linked"), copies)
    node.run("strip", "--strip-debug", *copies.iterdir())
    node.env["LD_LIBRARY_PATH"] = f"{copies}:{node.env['LD_LIBRARY_PATH']}"
    with reserve_port() as dead:
        url = f"http://127.0.0.1:{port_of(dead)}"
        node.start_daemon(pushing_to(url, host="released", period="1h"))
        for rank, name in enumerate(("session.db", "other.db")):
            options = ("--counters", "100Hz", "--inspect", "samples", "--stacks", "-o", name)
            env = {"RANK": str(rank), "GPUD_JOB": "released"}
            node.ctl("run", *options, "--", puppet, *EVERYTHING, env=env)
        node.ctl("merge", "gpu01=session.db", "gpu02=other.db", "-o", "merged.db")
        node.ctl("push", 1)

        watched = Puppet(node, "init;background push step;kernel 9000 big;pop;sync")
        node.ctl("watch", "add", "often", "--window", "200ms", "--budget", "100%")
        summaries = "SELECT count(*) FROM kernel_summaries"
        wait_until(lambda: node.value(summaries, "--history") >= 2, "there are summaries")
        watched.finish()
        events = "SELECT 1 FROM batches WHERE name = 'events'"
        wait_until(lambda: query_file(node.state / "outbox.db", events), "events are queued")
        node.stop_daemon()


def keep(source, copy):
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.with_suffix(".db.gz").write_bytes(gzip.compress(source.read_bytes(), mtime=0))


def test_freeze(node):
    final = ROOT / "tests/data/released" / node.ctl("--version").stdout.split()[1]
    assert not final.exists(), "this release is frozen already; raise the version in CMakeLists.txt"
    release = node.directory / "release"
    record(node)

    # A daemon first folds any window that the last one left.
    node.start_daemon(AGELESS)
    # A later report may need what these traces lack.
    expected = catalogue(node) | {"reports": list(read_reports(node.gpuctl, "report"))}
    expected["history"] = answers(node, queries_of(node.state / "history.db"), *ALL_HISTORY)
    node.stop_daemon()
    for name in RELEASED_TRACES:
        expected[name] = answers(node, queries_of(node.directory / name), "--file", name)
        keep(node.directory / name, release / name)
    assert not list(node.state.glob("*.db-wal")), "a store's last rows are outside its file"
    for store in node.state.glob("*.db"):
        keep(store, release / "state" / store.name)

    (release / "answers.json").write_text(json.dumps(expected, indent=1) + "\n")
    (release / "interface.txt").write_text("\n".join(sorted(interface.of_build(node))) + "\n")
    for source in (interface.HEADER, interface.RUST_API, *interface.PROTOCOLS):
        shutil.copy(source, release)
    shutil.copytree(release, final)
