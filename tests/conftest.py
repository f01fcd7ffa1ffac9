import shutil
import signal
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest
from cluster import Cluster
from harness import Node, wait_until
from servers import ClickHouse

# A shell's background job ignores SIGINT, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    text = "of a test that has several cases, run only the first and the last"
    parser.addoption("--outer-cases", action="store_true", help=text)
    text = "skip the tests that have not started by this Unix time"
    parser.addoption("--start-by", type=float, default=float("inf"), help=text)


def pytest_runtest_setup(item):
    if time.time() > item.config.getoption("--start-by"):
        pytest.skip("there was no time left for it")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--outer-cases"):
        cases = defaultdict(list)
        for item in items:
            cases[item.nodeid.partition("[")[0]].append(item)
        kept = {item for group in cases.values() for item in (group[0], group[-1])}
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        items[:] = [item for item in items if item in kept]


def remove(directory):
    shutil.rmtree(directory, ignore_errors=True)
    return not directory.exists()


@pytest.fixture
def node():
    # Not tmp_path: a socket's path has to be short, and other users must be able to get in.
    directory = Path(tempfile.mkdtemp(prefix="gpud-test-"))
    directory.chmod(0o755)
    made = Node(directory)
    try:
        yield made
    finally:
        made.close()
        # The private daemon of a gpuctl that was just killed may still be sealing its session.
        wait_until(lambda: remove(directory), f"{directory} is removed")


@pytest.fixture
def cluster(node):
    made = Cluster(node)
    try:
        yield made
    finally:
        made.close()


@pytest.fixture
def clickhouse(node):
    with ClickHouse(node) as made:
        yield made
