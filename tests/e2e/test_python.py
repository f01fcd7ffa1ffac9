"""The Python package's ranges, marks and counters. GPUD_PYTHON names another interpreter."""

import os
import shutil
import sys
import textwrap

import pytest
import test_python_stacks
from harness import ROOT, SANITIZED, query_file

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library")

PYTHON = os.environ.get("GPUD_PYTHON", sys.executable)
PRELUDE = "import contextlib, os, sys, threading, gpud\nfrom standin_cuda import driver, launch\n"
# Each range as the names from the outermost down to it.
PATHS = """
    WITH RECURSIVE paths(id, path, depth) AS (
        SELECT id, name, 0 FROM ranges WHERE parent_id IS NULL
        UNION ALL
        SELECT r.id, path || '/' || name, p.depth + 1 FROM ranges r JOIN paths p ON parent_id = p.id
    )
"""


def python(node, script, before=(), env=None, program=PYTHON, **options):
    """Runs a script, with the checkout's package."""
    (node.directory / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    paths = f"{ROOT / 'python'}:{ROOT / 'tests/workloads'}"
    env = {"PYTHONPATH": paths, "GPUD_PREFIX": str(node.build)} | (env or {})
    return node.run(*before, program, "-Werror", "script.py", env=env, **options)


def traced(node, script, by_itself=False, **options):
    """Returns a function that queries its trace, which the script may save `by_itself`."""
    before = () if by_itself else (node.gpuctl, "run", "-q", "-o", "trace.db", "--")
    result = python(node, script, before, **options)
    assert not result.stderr
    return lambda sql: query_file(node.directory / "trace.db", sql)


def check_kernels(query, count):
    """A kernel is named for the path of ranges that it belongs in, or "none"."""
    found = query(f"{PATHS} SELECT name, path FROM kernels LEFT JOIN paths ON id = range_id")
    assert [(name, path or "none") for name, path in found] == [(name, name) for name, _ in found]
    assert len(found) == count
    assert not query(
        f"{PATHS} SELECT * FROM paths p JOIN ranges r USING (id) WHERE p.depth != r.depth"
    )
    assert not query("SELECT name FROM ranges WHERE end_ns IS NULL")


def test_ranges_nest_with_each_other_and_with_those_of_c(node):
    query = traced(
        node,
        """
        import ctypes
        c = ctypes.CDLL("libgpud.so.1")

        @gpud.range
        def recurse(levels):
            "Its help."
            return recurse(levels - 1) if levels else launch("recurse/recurse")

        class Net:
            @gpud.range("named")
            @staticmethod
            def fail():
                launch("named")
                raise KeyError

        @contextlib.contextmanager
        def phase():
            with gpud.range("phase"):
                yield

        again = gpud.range("a")
        with again:
            c.gpud_range_push(b"c")
            with again:
                launch("a/c/a")
            launch("a/c")
            c.gpud_range_pop()
            with phase():
                launch("a/phase")
            launch("a")
        recurse(1)
        assert recurse.__doc__ == "Its help."
        with contextlib.suppress(KeyError):
            Net().fail()
        launch("none")
        """,
    )
    check_kernels(query, 7)


@pytest.mark.parametrize("version", [None, *test_python_stacks.VERSIONS])
def test_interleaved_tasks_keep_their_own_ranges(node, version):
    query = traced(
        node,
        """
        import asyncio
        shared = gpud.range("shared")

        @gpud.range("inner")
        async def inner(name):
            await asyncio.sleep(0)
            launch(f"all/main/{name}/shared/inner")

        async def work(name, turns):
            with gpud.range(name), shared:
                gpud.mark(name)
                for _ in range(turns):
                    await inner(name)
                    launch(f"all/main/{name}/shared")
                gpud.mark(name)

        async def without_range():
            for _ in range(3):
                await asyncio.sleep(0)
                launch("all")

        async def main():
            with gpud.range("main"):
                await asyncio.gather(work("a", 1), work("b", 3), work("c", 2), without_range())
                launch("all/main")

        with gpud.range("all"):
            asyncio.run(main())
        """,
        program=test_python_stacks.python(version) if version else PYTHON,
    )
    check_kernels(query, 16)
    events = query(
        """SELECT name, start_ns FROM ranges WHERE length(name) = 1
        UNION ALL SELECT upper(name), end_ns FROM ranges WHERE length(name) = 1
        UNION ALL SELECT '.', time_ns FROM marks ORDER BY 2"""
    )
    assert "".join(name for name, _ in events) == "a.b.c..A.C.B"
    late = "ranges r JOIN ranges p ON p.id = r.parent_id WHERE r.end_ns > p.end_ns"
    assert not query(f"SELECT r.name FROM {late}")


def test_thousands_of_tasks_are_told_apart_when_cancelled_or_failing(node):
    query = traced(
        node,
        """
        import asyncio

        async def work(name, future):
            with gpud.range(name):
                try:
                    await future
                finally:
                    launch(name)

        async def main():
            futures = [asyncio.Future() for _ in range(5000)]
            tasks = [asyncio.create_task(work(f"t{i}", f)) for i, f in enumerate(futures)]
            await asyncio.sleep(0)
            for task, future in zip(tasks[::2], futures[1::2]):
                task.cancel()
                future.set_exception(KeyError)
            await asyncio.gather(*tasks, return_exceptions=True)
            launch("none")

        asyncio.run(main())
        """,
    )
    check_kernels(query, 5001)


def test_a_decorated_generator_keeps_its_ranges_from_its_consumer(node):
    query = traced(
        node,
        """
        import inspect, weakref

        @gpud.range("gen")
        def generate():
            with gpud.range("in"):
                assert (yield 1) == "sent"
                launch("first/gen/in")
                try:
                    yield set()
                except KeyError:
                    launch("first/gen/in")
            try:
                yield 3
            finally:
                launch("first/gen")
            return "result"

        assert inspect.isgeneratorfunction(generate)
        for closing in False, True:
            generator = generate()
            with gpud.range("first"):
                next(generator)
                launch("first")
            with gpud.range("second"):
                assert weakref.ref(generator.send("sent"))() is None
                launch("second")
            thread = threading.Thread(target=generator.throw, args=[KeyError])
            thread.start()
            thread.join()
            launch("none")
            try:
                generator.close() if closing else next(generator)
            except StopIteration as stop:
                assert stop.value == "result"
        """,
    )
    check_kernels(query, 12)
    assert query("SELECT count(*) FROM ranges WHERE name = 'gen'") == [(2,)]


def test_a_decorated_async_generator_does_so_across_awaits_and_at_shutdown(node):
    query = traced(
        node,
        """
        import asyncio, inspect
        abandoned = []

        @gpud.range("gen")
        async def generate(name):
            try:
                for item in range(2):
                    with gpud.range("in"):
                        await asyncio.sleep(0)
                        yield item
                        launch(f"{name}/gen/in")
            finally:
                await asyncio.sleep(0)
                launch(f"{name}/gen")

        async def consume(name):
            with gpud.range(name):
                async for _ in generate(name):
                    await asyncio.sleep(0)
                    launch(name)
                abandoned.append(generate(name))
                assert await anext(abandoned[-1]) == 0

        async def main():
            await asyncio.gather(consume("a"), consume("b"))

        assert inspect.isasyncgenfunction(generate)
        asyncio.run(main())
        """,
    )
    check_kernels(query, 12)


def test_other_threads_get_a_tasks_range_only_as_a_parent_or_for_its_backward_pass(node):
    query = traced(
        node,
        """
        import asyncio, ctypes

        def on_thread(kernel, name=b"worker"):
            def run():
                ctypes.CDLL(None).prctl(15, name)
                launch(kernel)
            thread = threading.Thread(target=run)
            thread.start()
            thread.join()

        async def work(name):
            with gpud.range(name):
                await asyncio.to_thread(gpud.range("thread")(launch), f"all/{name}/thread")
                on_thread(f"all/{name}", b"pt_autograd_0")
                on_thread("all")

        async def main():
            await asyncio.gather(work("a"), work("b"))

        with gpud.range("all"):
            on_thread("all")
            asyncio.run(main())
        on_thread("none")
        """,
    )
    check_kernels(query, 8)
    totals = "SELECT name, gpu_ns FROM range_totals WHERE length(name) = 1 ORDER BY 1"
    assert query(totals) == [("a", 2000), ("b", 2000)]


def test_ranges_may_end_out_of_order_elsewhere_or_after_their_thread(node):
    query = traced(
        node,
        """
        def on_thread(function, *arguments):
            thread = threading.Thread(target=function, args=arguments)
            thread.start()
            thread.join()

        def undecorated(name):
            with gpud.range(name):
                yield

        first, second, third = undecorated("a"), undecorated("b"), undecorated("c")
        next(first), next(second)
        first.close()
        launch("a/b")
        on_thread(second.close)
        launch("none")
        on_thread(next, third)
        on_thread(launch, "none")
        third.close()
        """,
    )
    check_kernels(query, 3)


@pytest.mark.parametrize("version", ["3.10", "3.11"])
def test_the_collector_may_close_a_generator_while_a_context_variable_is_set(node, version):
    traced(
        node,
        """
        import contextvars, gc
        launch("kernel")

        @gpud.range
        def batches():
            yield

        variable = contextvars.ContextVar("variable")
        for threshold in range(1, 200):
            gc.disable()
            cycle = [batches()]
            cycle.append(cycle)
            next(cycle[0])
            del cycle
            gc.set_threshold(gc.get_count()[0] + threshold)
            gc.enable()
            tokens = [variable.set(number) for number in range(200)]
        """,
        program=test_python_stacks.python(version),
        env={"PYTHONMALLOC": "debug"},
    )


def test_a_generators_ranges_are_its_own_if_recording_begins_in_its_turn(node):
    query = traced(
        node,
        """
        session = gpud.profile("trace.db")

        @gpud.range
        def generate():
            session.__enter__()
            with gpud.range("in"):
                yield
                launch("in")

        for _ in generate():
            launch("none")
        session.__exit__(None, None, None)
        """,
        by_itself=True,
    )
    check_kernels(query, 2)


def test_ranges_stay_sound_when_recording_pauses(node):
    query = traced(
        node,
        """
        again = gpud.range("a")
        pause, resume = driver().cuProfilerStop, driver().cuProfilerStart
        with gpud.profile("trace.db", profiler_range=True), again:
            resume()
            with again:
                pause()
                with again:
                    resume()
                launch("a")
                pause()
            resume()
            launch("none")
        """,
        by_itself=True,
    )
    check_kernels(query, 2)


def test_anything_awaitable_can_be_decorated_and_an_open_range_copied(node):
    query = traced(
        node,
        """
        import asyncio, copy, types

        @gpud.range("old")
        @types.coroutine
        def old():
            yield
            launch("a/old")

        class Handler:
            async def __call__(self):
                launch("a/object")

        async def main():
            await old()
            await gpud.range("object")(Handler())()

        with (a := gpud.range("a")):
            asyncio.run(main())
            with copy.deepcopy(a):
                launch("a/a")
        """,
    )
    check_kernels(query, 3)


def test_without_an_installed_tree_the_library_is_that_of_gpuctl_run(node):
    query = traced(node, "with gpud.range('a'): launch('a')", env={"GPUD_PREFIX": "", "PATH": ""})
    check_kernels(query, 1)


def test_any_name_or_value_is_kept_as_text_or_null(node):
    query = traced(
        node,
        r"""
        with gpud.range("nul\0 lone\udc80 \U0001f600"):
            gpud.mark("a\0b")
        launch("kernel")
        for value in 1, 0.25, None, 10**400:
            gpud.counter("loss", value)
        for wrong in 5, None, dict:
            try:
                gpud.range(wrong)
            except TypeError as error:
                gpud.mark(str(error))
        """,
    )
    assert query("SELECT name FROM ranges") == [("nul\\x00 lone\\udc80 \U0001f600",)]
    marks = [name for (name,) in query("SELECT name FROM marks ORDER BY time_ns")]
    assert marks[:2] == ["a\\x00b", "gpud.range takes a name or a function, and not 5"]
    assert len(marks) == 4
    values = query("SELECT value FROM counters ORDER BY time_ns")
    assert values == [(1,), (0.25,), (None,), (None,)]


def test_work_in_a_lost_range_does_not_pass_for_its_parents(node, daemon):
    python(
        node,
        f"""
        import signal
        driver()
        with gpud.profile("trace.db"), gpud.range("outer"):
            # This thread's chunk of the pool has room for the launch, but not for such a name.
            launch("outer")
            os.kill({daemon.pid}, signal.SIGSTOP)
            def fill():
                for number in range(4000):
                    gpud.mark(f"{{number:8000}}")
            thread = threading.Thread(target=fill)
            thread.start()
            thread.join()
            with gpud.range("a" * 8000), gpud.range("b" * 8000):
                driver().cuCtxSynchronize()
            driver().cuCtxSynchronize()
            os.kill({daemon.pid}, signal.SIGCONT)
        """,
    )
    calls = "SELECT range_name, attribution FROM api_calls WHERE name = 'cuCtxSynchronize'"
    assert node.sql(f"{calls} ORDER BY start_ns") == [(None, "range_lost"), ("outer", "thread")]


def test_another_copy_of_the_library_may_own_the_process(node):
    other = shutil.copy(node.build / "lib/libgpud.so.1", node.directory)
    query = traced(
        node,
        """
        with gpud.range("a"):
            launch("a")
        launch("none")
        try:
            gpud.profile().__enter__()
        except gpud.Error as error:
            assert "already in session" in str(error), error
        """,
        env={"LD_PRELOAD": str(other)},
    )
    check_kernels(query, 2)


@pytest.mark.parametrize("library", [True, False])
def test_marking_does_nothing_without_a_session_or_the_library(node, library):
    result = python(
        node,
        """
        class Loss:
            def __float__(self):
                os._exit(1)

        @gpud.range
        def generate():
            with gpud.range("a"):
                yield gpud.mark("m"), gpud.counter("c", Loss()), gpud.is_recording()

        print(*generate(), "torch" in sys.modules or "pandas" in sys.modules)
        """,
        env={} if library else {"GPUD_PREFIX": str(node.directory)},
    )
    assert (result.stdout, result.stderr) == ("(None, None, False) False\n", "")
