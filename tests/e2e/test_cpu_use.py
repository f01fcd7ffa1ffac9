"""The daemon's samples of threads' CPU time."""

import os
import re
from pathlib import Path

import pytest
from harness import wait_until
from puppet import Puppet, program

SUMS = "SELECT total(duration_ns), total(running_ns), total(throttled_ns) FROM cpu_use"


def sums_after(node, puppet, script, seconds):
    """Runs the script until that much more time has been sampled."""
    [before] = node.sql(SUMS)

    def enough():
        puppet.do(script)
        return node.sql(SUMS)[0][0] - before[0] > seconds * 1e9

    wait_until(enough, "CPU time is sampled")
    return [now - then for now, then in zip(node.sql(SUMS)[0], before, strict=True)]


@pytest.mark.parametrize("prefix", [[], ["unshare", "--user", "--pid", "--fork", "--kill-child"]])
def test_a_threads_time_is_that_of_the_kernel(node, daemon, prefix):
    if prefix and node.run(*prefix, "true", status=None).returncode:
        pytest.skip("no namespaces can be made here")
    first, *rest = [*prefix, program(node)]
    puppet = Puppet(node, "init;kernel k", run=(), path=first, arguments=rest)
    _, running, _ = sums_after(node, puppet, "repeat 3000 query", 0.3)
    assert running > 0
    duration, running, _ = sums_after(node, puppet, "sleep 400", 1)
    assert running < duration / 4
    [(pid, tid)] = node.sql("SELECT DISTINCT pid, tid FROM cpu_use")
    assert tid == (1 if prefix else pid)
    assert node.sql(SUMS)[0][1] <= int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    puppet.finish()


def test_throttling_is_seen_from_a_cgroup_below_the_quota(node, daemon):
    own = re.search(
        r"^\d+:(?:\w+,)*cpu(?:,\w+)*:(.*)$", Path("/proc/self/cgroup").read_text(), re.M
    )
    job = Path(f"/sys/fs/cgroup/cpu{own[1]}") / node.directory.name if own else None
    if not job or not os.access(job.parent, os.W_OK):
        pytest.skip("no cgroup v1 with a CPU quota can be made here")
    puppet = Puppet(node)
    (job / "step").mkdir(parents=True)
    try:
        (job / "step/cgroup.procs").write_text(str(puppet.pid))
        node.ctl("start", puppet.pid)
        (job / "cpu.cfs_quota_us").write_text("5000")
        assert sums_after(node, puppet, "repeat 10000 kernel k", 0.5)[2] > 0
    finally:
        (job / "cpu.cfs_quota_us").write_text("-1")
        puppet.finish()
        (job / "step").rmdir()
        job.rmdir()
