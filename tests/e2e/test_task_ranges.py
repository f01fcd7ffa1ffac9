"""Tasks' ranges, by way of the Python package, among the ranges that belong to a thread."""

from test_python import check_kernels, pytestmark, python, traced  # noqa: F401

MIXED = """
    import asyncio, ctypes
    c = ctypes.CDLL("libgpud.so.1")
    c.gpud_range_start.restype = ctypes.c_uint64

    @contextlib.contextmanager
    def pushed(name):
        c.gpud_range_push(name.encode())
        yield
        c.gpud_range_pop()

    @contextlib.contextmanager
    def started(name):
        handle = c.gpud_range_start(name.encode())
        yield
        c.gpud_range_end(ctypes.c_uint64(handle))

    def launch_twice(name):
        launch(name)
        helper = threading.Thread(target=launch, args=(name,))
        helper.start()
        helper.join()
"""


def test_a_generator_keeps_its_work_from_its_consumers_later_ranges(node):
    script = """
    @gpud.range("g")
    def generate(kind):
        while True:
            launch_twice("g")
            with kind("own"):
                with gpud.range("x"):
                    launch("g/own/x")
                launch_twice("g/own")
            with gpud.range("x"):
                launch("g/x")
            yield

    for kind in (pushed, started):
        next(generator := generate(kind))
        with kind("c"):
            next(generator)
            launch("c")
        with gpud.range("p"), kind("c"):
            next(generator)
            launch_twice("p/c")
        generator.close()
    """
    check_kernels(traced(node, MIXED + script), 42)


def test_a_task_keeps_its_work_from_another_tasks_push(node):
    script = """
    async def first():
        with gpud.range("a"):
            await asyncio.sleep(0)
            launch("a")

    async def second():
        with gpud.range("b"), pushed("c"):
            await asyncio.sleep(0)
            launch("b/c")

    async def main():
        await asyncio.gather(first(), second())

    asyncio.run(main())
    """
    check_kernels(traced(node, MIXED + script), 2)


def test_each_task_finds_its_own_started_range_among_the_others(node):
    script = """
    async def task(name):
        with gpud.range(name):
            await asyncio.sleep(0)
            with started("s"):
                await asyncio.sleep(0)
                launch(f"{name}/s")
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(task("a"), task("b"))

    asyncio.run(main())
    """
    check_kernels(traced(node, MIXED + script), 2)


def test_a_range_may_outlast_the_tasks_range_that_it_began_in(node):
    script = """
    for kind in (pushed, started):
        with gpud.range("a"), contextlib.ExitStack() as later:
            with gpud.range("b"):
                later.enter_context(kind("c"))
            launch_twice("a/b/c")
    """
    check_kernels(traced(node, MIXED + script), 4)


def test_nothing_is_said_to_record_outside_the_profiler_range(node):
    script = """
    launch("first")
    for call in (int, driver().cuProfilerStart, driver().cuProfilerStop):
        call()
        print(gpud.is_recording())
    """
    result = python(node, script, (node.gpuctl, "run", "--profiler-range", "--"))
    assert result.stdout.split() == ["False", "True", "False"]
