"""Native frames: following them in the process, and naming them in the daemon."""

import os
import random
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import ROOT, SANITIZED, read_line, wait_until
from puppet import Puppet, count, program, trace
from socket_client import Client

SOURCE = ROOT / "tests/workloads/call_shapes.c"
LINES = {
    mark[1]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
    if (mark := re.search(r"/\* ([A-Z]) \*/$", text))
}
FRAMES = """SELECT k.name, s.* FROM kernels k JOIN launch_stacks USING (process_id, correlation_id)
    JOIN stacks s USING (stack_id) ORDER BY k.start_ns, depth"""


def shapes(node, *words, **settings):
    return trace(node, *words, options=["--stacks"], name="call_shapes", **settings)


def functions(node):
    """For each kernel, its frames' functions or else their kinds, from the innermost."""
    stacks = {}
    for row in node.listing("sql", FRAMES):
        stacks.setdefault(Path(row["name"]).name, []).append(row["function"] or row["kind"])
    return stacks


def waiting(node, *words, path=None, prefix=(), **settings):
    command = [path or program(node, "call_shapes"), *words]
    job = node.spawn(node.gpuctl, "run", "--stacks", "--", *prefix, *command, **settings)
    assert read_line(job) == "ready", job.stderr.read()
    return job


def finish(job):
    errors = job.communicate(b"\n", timeout=60)[1].decode()
    assert job.returncode == 0, errors
    return errors


def test_frames_without_frame_pointers_have_their_lines_and_what_was_inlined(node):
    shapes(node, "plain")
    frames = node.listing("sql", FRAMES)
    assert [(row["function"], row["line"]) for row in frames[:4]] == [
        ("inlined", LINES["A"]),
        ("launch", LINES["B"]),
        ("plain", LINES["C"]),
        ("main", LINES["D"]),
    ]
    assert {(row["file"], row["module"]) for row in frames[:4]} == {
        (str(SOURCE), str(program(node, "call_shapes")))
    }
    assert frames[-1]["function"] == "_start"
    [wait] = node.listing("report", "waits")
    assert (wait["line"], wait["call"]) == (
        f"workloads/{SOURCE.name}:{LINES['E']}",
        "cuCtxSynchronize",
    )
    assert count(node, "losses") == count(node, "diagnostics", "message LIKE '%stack%'") == 0


def test_awkward_frames_are_followed_or_else_the_stack_says_that_it_is_cut(node):
    whole = ["realigned", "thread", "generated"]
    shapes(node, *whole, "coroutine", "deep", "lying", "lying_coroutine")
    stacks = functions(node)
    assert stacks["realigned"][2:5] == ["plain", "realigned", "main"]
    assert stacks["thread"][2:4] == ["plain", "in_thread"]
    assert stacks["generated"][2:5] == ["plain", "native", "through_generated_code"]
    assert not any("cut" in stacks[name] for name in whole) and "main" in stacks["generated"]
    assert stacks["coroutine"][:3] == ["inlined", "launch", "plain"]
    assert stacks["deep"] == ["inlined", "launch", *["descend"] * 255, "cut"]
    for name in ("lying", "lying_coroutine"):
        assert stacks[name][2:] == ["plain", "native", "cut"]


def test_with_no_limit_on_the_stack_a_coroutines_is_not_taken_for_it(node):
    command = [program(node, "call_shapes"), "plain", "lying_coroutine"]
    node.ctl("run", "--stacks", "prlimit", "--stack=unlimited", *command)
    assert functions(node)["lying_coroutine"][-1] == "cut"


def test_a_program_at_a_fixed_address_is_followed(node):
    trace(node, "init;kernel k;sync", options=["--stacks"], name="puppet_fixed")
    assert count(node, "stacks", "module LIKE '%/puppet_fixed'") > 2
    assert count(node, "stacks", "kind = 'cut' OR module IS NULL") == 0


def load_in_turn(node, *names):
    """Returns each library's name and address, as the loader gives them: another thread's mapping
    may take an address that has just come free."""
    words = []
    for name in names:
        words += [program(node, f"lib{name}.so"), "plain", "wait", "plain", "wait"]
    job = waiting(node, *words, prefix=["env", "LD_DEBUG=files", "LD_DEBUG_OUTPUT=loader"])
    # The library's thread looks for unloads before it delivers kernels. So it has seen one by the
    # second of two deliveries that follow it.
    for launches in range(1, words.count("plain")):
        wait_until(lambda n=launches: count(node, "kernels", "name = 'plain'") == n, "it delivers")
        job.stdin.write(b"\n")
    finish(job)
    [log] = node.directory.glob("loader.*")
    return re.findall(r"lib(caller_\w+).*generating link map\n.*base: (\w+)", log.read_text())


def test_libraries_that_take_turns_at_one_address_have_their_own_names_and_are_listed_once(
    node, daemon
):
    names = ["caller_one", "caller_two"] * 2
    loads = load_in_turn(node, *names)
    rows = node.sql(f"SELECT function, stack_id FROM ({FRAMES}) WHERE function LIKE 'caller%'")
    assert [name for name, _ in rows] == [name for name, _ in loads] == names
    assert len(set(rows)) == len(set(loads))
    assert count(node, "stacks", "function LIKE 'caller%' AND depth != 3") == 0
    if len({address for _, address in loads}) > 1:
        pytest.skip("the loader moved a library")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's runtime must be the first library")
def test_libraries_past_the_limit_have_no_names_and_the_trace_says_so(node, daemon):
    copies = [f"./{number}.so" for number in range(1030)]
    for copy in copies:
        shutil.copy(program(node, "libcaller_one.so"), node.directory / copy)
    # Preloaded, so that all stay loaded, and called in batches whose files fit in the socket.
    batch = 206
    words = [word for i in range(0, len(copies), batch) for word in (*copies[i:][:batch], "wait")]
    job = waiting(node, *words, prefix=["env", f"LD_PRELOAD={':'.join(copies)}"])
    for called in range(batch, len(copies), batch):
        wait_until(lambda n=called: count(node, "stacks", "function = 'caller_one'") == n, "named")
        job.stdin.write(b"\n")
    wait_until(lambda: "passed through 1023 libraries" in node.diagnostics(), "it warns")
    finish(job)
    stacks = functions(node)
    assert len(stacks) == len(copies)
    assert (stacks["0.so"][3], stacks["1029.so"][3]) == ("caller_one", "native")
    assert "main" in stacks["0.so"]


@pytest.mark.parametrize("replacement", [None, "libcaller_two.so"])
def test_a_file_that_has_changed_gives_no_names_and_says_why(node, replacement):
    library = Path(shutil.copy(program(node, "libcaller_one.so"), node.directory))
    job = waiting(node, library, env={"WAIT_WHEN_LOADED": "1"})
    library.unlink()
    if replacement:
        shutil.copy(program(node, replacement), library)
    finish(job)
    assert functions(node)[library.name][2:6] == ["plain", "native", "native", "through_library"]
    why = "has been replaced" if replacement else "No such file"
    assert re.search(f"frames in {library} have no names: .*{why}", node.diagnostics())


def test_a_library_that_was_loaded_through_a_descriptor_is_not_opened_again(node):
    with program(node, "libcaller_one.so").open("rb") as library:
        shapes(node, f"/proc/self/fd/{library.fileno()}", pass_fds=[library.fileno()])
    assert "have no names: it was loaded through a descriptor" in node.diagnostics()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's runtime must be the first library")
def test_a_program_that_the_loader_runs_has_its_own_names(node):
    path = program(node, "call_shapes")
    node.ctl("run", "--stacks", "/lib64/ld-linux-x86-64.so.2", path, "plain")
    assert node.value("SELECT module FROM stacks WHERE function = 'plain'") == str(path)


def test_a_stripped_program_gives_addresses_that_addr2line_takes(node):
    node.run("strip", "-o", "stripped", program(node, "call_shapes"))
    node.ctl("run", "--stacks", "./stripped", "plain")
    frame = node.listing("sql", FRAMES)[1]
    assert (frame["function"], frame["module"]) == (None, str(node.directory / "stripped"))
    found = node.run("addr2line", "-e", program(node, "call_shapes"), f"{frame['address']:x}")
    assert found.stdout.split()[0] == f"{SOURCE}:{LINES['C']}"


def test_without_debug_information_work_goes_to_a_function(node):
    node.run("strip", "--strip-debug", "-o", "bare", program(node, "call_shapes"))
    node.ctl("run", "--stacks", "./bare", "plain")
    [row] = node.listing("report", "lines")
    assert (Path(row["line"]).name, row["function"]) == ("bare", "launch")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's runtime needs /proc and its own files")
def test_a_file_that_only_the_process_can_see_is_named_by_a_confined_child(node, users):
    node.start_daemon()
    (hidden := node.directory / "hidden").mkdir()
    script = f'mount -t tmpfs none {hidden} && cp "$0" {hidden} && exec {hidden}/call_shapes "$@"'
    if node.run("unshare", "--mount", "true", status=None).returncode:
        pytest.skip("no mount namespace can be made here")
    job = waiting(node, "plain", "wait", prefix=["unshare", "--mount", "sh", "-c", script])
    wait_until(lambda: count(node, "stacks", "function = 'plain'"), "names show while it records")
    assert not list(hidden.iterdir())
    [child] = symbol_children(node)
    status = Path(f"/proc/{child}/status").read_text()
    assert "Uid:\t65534" in status and "Seccomp:\t2" in status
    finish(job)
    assert symbol_children(node) == []


def symbol_children(node):
    """The daemon's threads and other children may end at any moment."""
    found = []
    for children in Path(f"/proc/{node.daemon.pid}/task").glob("*/children"):
        for pid in text_if_there(children).split():
            if text_if_there(Path(f"/proc/{pid}/comm")) == "gpud-symbols\n":
                found.append(int(pid))
    return found


def text_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def test_the_session_outlives_the_child_that_names_frames(node, daemon):
    job = waiting(node, "plain", "wait", "realigned")
    wait_until(lambda: count(node, "stacks", "function = 'plain'"), "it has named some")
    os.kill(*symbol_children(node), signal.SIGKILL)
    assert "child that reads symbols failed" in finish(job)
    assert functions(node)["realigned"][2:4] == ["plain", "native"]
    assert node.value("SELECT state FROM session") == "complete"


@pytest.mark.long
def test_a_child_that_hangs_holds_up_only_the_end_and_only_so_long(node, daemon):
    job = waiting(node, "plain", "wait", "realigned", "wait")
    wait_until(lambda: count(node, "stacks", "function = 'plain'"), "it has named some")
    os.kill(*symbol_children(node), signal.SIGSTOP)
    job.stdin.write(b"\n")
    wait_until(lambda: count(node, "kernels") == 2, "records are still stored")
    assert "took over 10 s" in finish(job) and symbol_children(node) == []


def test_damaged_symbols_cost_no_more_than_names(node, daemon):
    whole = program(node, "call_shapes").read_bytes()
    sections = node.run("readelf", "--wide", "--sections", program(node, "call_shapes")).stdout
    start = int(re.search(r"\.debug_\w+ +PROGBITS +\w+ (\w+)", sections)[1], 16)
    chance = random.Random(1)
    for number in range(4):
        damaged = bytearray(whole)
        for _ in range(10**number):
            damaged[chance.randrange(start, len(whole))] = chance.randrange(256)
        (path := node.directory / f"damaged-{number}").write_bytes(damaged)
        path.chmod(0o755)
        node.ctl("run", "--stacks", path, "plain")
        assert count(node, "launch_stacks") == count(node, "session", "state = 'complete'") == 1
        node.ctl("report", "lines")


def test_files_that_are_no_programs_are_dropped_and_none_stays_open(node, daemon, pb):
    def descriptors():
        return len(list(Path(f"/proc/{node.daemon.pid}/fd").iterdir()))

    client = Client(node, pb).greet()
    session = client.join(node, options=["--stacks"])
    before = descriptors()
    with open(os.devnull) as device, SOURCE.open() as text:
        for module in range(1100):
            file = {"session": session, "module": module}
            client.send([(device, text)[module % 2].fileno()], module_file=file)
    client.leave(node)
    assert node.value("SELECT state FROM session") == "complete"
    wait_until(lambda: descriptors() <= before, "all are closed")


def test_sessions_with_and_without_stacks_follow_each_other_and_leave_nothing_open(node, daemon):
    puppet = Puppet(node, "init;kernel k;sync")
    for options, stacked in ((["--stacks"], 1), ([], 0), (["--stacks"], 1)):
        node.ctl("start", *options, puppet.pid)
        puppet.do("kernel k;sync")
        node.ctl("stop", puppet.pid)
        assert count(node, "launch_stacks") == count(node, "sync_stacks") == stacked
        assert count(node, "stacks", "function = 'main'") == 2 * stacked
        links = [os.readlink(path) for path in Path(f"/proc/{puppet.pid}/fd").iterdir()]
        assert not any(link.endswith("/mem") for link in links)
    puppet.finish()


def test_cpp_and_rust_names_are_demangled(node):
    names = {
        "_ZN5model5layer7forward17h0123456789abcdefE": ("model::layer::forward", "forward"),
        "_RNvNtCs1234_7mycrate3gpu5saxpy": ("mycrate::gpu::saxpy", "saxpy"),
        "_RINvCs1234_7mycrate6reducefEB2_": ("mycrate::reduce::<f32>", "reduce"),
        "_ZN5model5scaleEPfi": ("model::scale(float*, int)", "scale"),
    }
    trace(node, "init;" + ";".join(f"kernel {name}" for name in names) + ";sync")
    rows = node.sql("SELECT mangled_name, name, short_name FROM kernels")
    assert {row[0]: row[1:] for row in rows} == names
