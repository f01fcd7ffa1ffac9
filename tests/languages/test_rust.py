"""The Rust crate. tests/gpu/test_gpu_rust.py runs its device side."""

import os
import re
import shutil
import subprocess

import pytest
import rustc
from harness import BUILD, ROOT
from programs import find_program
from puppet import program
from rounds import BY_RANGE, Job, each_way, trace_round, tree, warnings
from victim import UNPREPARED, maps, status

LINKED = [f"-L{BUILD}/doubles"]


@pytest.fixture(scope="module")
def ranges(tmp_path_factory):
    """Clippy is the compiler, so this lints the crate and the program."""
    output = tmp_path_factory.mktemp("rust") / "ranges"
    return rustc.build("ranges.rs", output, own=LINKED, compiler="clippy-driver")


def check_guards(node):
    assert tree(node) == [
        ("step 7", None),
        ("inner ü", "step 7"),
        ("first", "step 7"),
        ("second", "first"),
        ("unwound", "step 7"),
    ]
    ended = [name for (name,) in node.sql("SELECT name FROM ranges ORDER BY end_ns")]
    assert ended == ["inner ü", "first", "second", "unwound", "step 7"]
    assert node.sql(BY_RANGE) == [
        ("in_inner", "inner ü", 1),
        ("in_second", "second", 1),
        ("in_step", "step 7", 1),
    ]
    assert node.sql("SELECT name FROM marks") == [("checkpoint 8",)]
    assert node.sql("SELECT name, value FROM counters") == [("loss", 0.25)]
    assert warnings(node) == []


@each_way
def test_each_guard_ends_its_own_range(node, ranges, way):
    trace_round(node, way, ranges, line="guards")
    check_guards(node)


@pytest.mark.long
def test_an_attach_finds_the_crate_in_a_stripped_program_that_was_optimised_whole(node):
    options = [*LINKED, "-Clto=fat", "-Cstrip=symbols", "-Crelocation-model=static"]
    ranges = rustc.build("ranges.rs", node.directory / "ranges", ["-O"], options)
    trace_round(node, "attach", ranges, line="guards")
    check_guards(node)


def test_tasks_that_take_turns_and_change_threads_keep_their_own_work(node, ranges):
    trace_round(node, "run", ranges, line="tasks")
    assert node.sql(BY_RANGE) == [("in_a", "a", 3), ("in_b", "b", 3), ("in_none", None, 3)]
    assert tree(node) == [("a", None), ("outer", None), ("b", "outer")] * 4
    assert node.value("SELECT count(DISTINCT tid) FROM ranges WHERE name = 'a'") == 4


def test_threads_that_race_to_the_first_range_lose_none(node, ranges):
    trace_round(node, "run", ranges, line="threads")
    counts = node.sql("SELECT name, count(*), count(DISTINCT tid) FROM ranges GROUP BY 1")
    assert counts == [(f"thread {number}", 100, 1) for number in range(8)]


def test_more_guards_than_fit_may_be_dropped_oldest_first(node, ranges):
    node.start_daemon()
    job = Job(node, ranges)
    node.ctl("start", job.pid)
    job.ask("many")
    node.ctl("stop", job.pid)
    ended = node.sql("SELECT name, count(*), count(end_ns) FROM ranges GROUP BY 1")
    assert ended == [("many", 1024, 1024), ("meanwhile", 1, 1)]
    assert node.sql("SELECT reason, sum(count) FROM losses") == [("too_deep", 76)]
    kernels = node.sql("SELECT name, attribution FROM kernels ORDER BY 1")
    assert kernels == [("in_lost", "range_lost"), ("in_none", "none")]


def test_a_formatted_name_is_cut_between_characters(node, ranges):
    trace_round(node, "run", ranges, line="names")
    names = [name for (name,) in node.sql("SELECT name FROM marks ORDER BY time_ns")]
    assert names == ["", "cut", "x" + "ü" * 255, "x" * 600]


def test_a_guard_from_before_a_session_ends_no_range_of_it(node, ranges):
    node.start_daemon()
    job = Job(node, ranges)
    job.ask("hold untraced")
    for name in ("earlier", "later"):
        node.ctl("start", job.pid)
        job.ask(f"hold {name}")
        job.ask("drop_oldest")
        node.ctl("stop", job.pid)
        assert node.sql("SELECT name, end_ns FROM ranges") == [(name, None)]
    assert (job.ask("unformatted"), job.ask("recording")) == ("done", "false")
    job.finish()


def test_without_the_library_it_does_nothing(node, ranges):
    job = Job(node, ranges)
    answers = [job.ask(line) for line in ("guards", "unformatted", "recording", "start", "stop")]
    assert answers == ["done", "done", "false", "Err(NoLibrary)", "Err(NoLibrary)"]
    assert status(job.pid, "Threads") == "1" and "libgpud" not in maps(job.pid)
    job.finish()


def test_another_tools_library_is_not_loaded_and_does_not_keep_an_attach_out(node, ranges):
    node.start_daemon()
    tool = {"NVTX_INJECTION64_PATH": str(program(node, "librival.so"))}
    job = Job(node, ranges, env=UNPREPARED | tool)
    job.ask("guards")
    node.ctl("start", job.pid)
    job.ask("guards")
    node.ctl("stop", job.pid)
    assert len(tree(node)) == 5 and "librival" not in maps(job.pid)


def test_a_program_starts_and_stops_its_own_session(node, ranges):
    job = Job(node, ranges, env={"LD_LIBRARY_PATH": f"{BUILD}/lib:{node.env['LD_LIBRARY_PATH']}"})
    assert (job.ask("guards"), job.ask("start")) == ("done", "Err(NoDaemon)")
    node.start_daemon()
    lines = ("stop", "start", "start", "recording", "guards", "stop")
    answers = ["Err(NoSession)", "Ok(())", "Err(InSession)", "true", "done", "Ok(())"]
    assert [job.ask(line) for line in lines] == answers
    check_guards(node)
    job.finish()


def test_the_options_have_the_bits_of_gpud_h():
    header = (rustc.CRATE.parent / "client/include/gpud.h").read_text()
    source = (rustc.CRATE / "src/session.rs").read_text()
    ours = re.findall(r"u64::from\(options\.(\w+)\)(?: << (\d))?", source)
    assert {(name.upper(), str(1 << int(bit or 0))) for name, bit in ours} == set(
        re.findall(r"#define GPUD_(\w+) (\d+)U", header)
    )


def test_the_examples_run_what_must_not_compile_does_not_and_all_is_tidy(tmp_path):
    crate = shutil.copytree(
        rustc.CRATE, tmp_path / "crate", ignore=shutil.ignore_patterns("target")
    )
    cargo = rustc.find_tool("cargo")
    for command in (
        [cargo, "test", "--offline", "--doc"],
        [cargo, "clippy", "--offline", "--", "-Dwarnings"],
        [cargo, "fmt", "--check"],
        [rustc.find_tool("rustfmt"), "--check", "--edition=2021", *rustc.WORKLOADS.glob("*.rs")],
    ):
        subprocess.run(command, cwd=crate, env=os.environ | {"CARGO_TARGET_DIR": "t"}, check=True)


def test_the_manuals_example_and_each_releases_use_of_the_api_compile(tmp_path):
    example = tmp_path / "example.rs"
    example.write_text(
        re.search(r"```rust\n(.*?)```", (ROOT / "docs/rust.md").read_text(), re.S)[1]
    )
    for source in (example, "api.rs", *ROOT.glob("tests/data/released/*/api.rs")):
        rustc.build(source, tmp_path / "checked", ["-Adeprecated"], ["--emit=metadata"])


def test_clippy_can_report_a_guard_across_await_in_a_local_future(node, capfd, monkeypatch):
    source = node.directory / "local.rs"
    source.write_text('fn main() { drop(async { let _r = gpud::range!("r"); async {}.await }) }')
    (node.directory / "clippy.toml").write_text('await-holding-invalid-types = ["gpud::Range"]')
    monkeypatch.setenv("CLIPPY_CONF_DIR", str(node.directory))
    with pytest.raises(subprocess.CalledProcessError):
        rustc.build(source, node.directory / "local", compiler="clippy-driver")
    assert "holding a disallowed type across an await point" in capfd.readouterr().err


def test_a_kernel_has_the_variables_of_the_abi_and_its_events(node):
    ptx = rustc.build_kernel(node.directory / "kernel.ptx", compiler="clippy-driver").read_text()
    ranges = re.findall(r"\.global \.align 128 \.b8 \w*gpud_range_\w*\[16512\] = \{(.*)\}", ptx)
    names = {bytes(map(int, numbers.split(","))).rstrip(b"\0").decode() for numbers in ranges}
    assert names == {"round", "called", "quarter ¼"}
    assert len(re.findall(r"\.global \.align 4 \.b8 \w*gpud_device_on\w*\[4\];", ptx)) == 3
    assert set(re.findall(r"pmevent (\d+);", ptx)) == {"3", "15"}
    assert ".extern" not in ptx
    without = rustc.build_kernel(node.directory / "off.ptx", ["--cfg=gpud_no_device_ranges"])
    assert "gpud_" not in without.read_text()
    ptxas = find_program("ptxas", shutil.which("ptxas"), installer="the CUDA Toolkit")
    node.run(ptxas, "-arch=sm_90", "kernel.ptx")
