"""A flood of graph replays that the daemon is kept from reading. With --when-full wait, CUPTI's own
threads are then among those that wait."""

import signal

import pytest
from harness import is_silent, read_line, wait_until
from jobs import ask

KEPT = "SELECT total(count) FROM kernel_totals"


@pytest.fixture
def job(node, launch_job):
    node.start_daemon()
    job = node.spawn(node.gpuctl, "run", "--when-full", "wait", "--", launch_job)
    assert read_line(job) == "ready"
    return job


def flood_a_paused_daemon(node, job, seconds):
    """Returns how many kernels had run before."""
    earlier = ask(job, "flood 1")
    wait_until(lambda: node.value(KEPT) == earlier, "the first flood is stored")
    node.daemon.send_signal(signal.SIGSTOP)
    job.stdin.write(f"flood {seconds}\n".encode())
    return earlier


def summary_of(job):
    _, summary = job.communicate(timeout=60)
    assert job.returncode == 0, summary
    return summary.decode()


def test_a_flood_waits_for_the_daemon_and_loses_nothing(node, job):
    ran = flood_a_paused_daemon(node, job, 3)
    assert is_silent(job, 4), "the job did not wait"
    node.daemon.send_signal(signal.SIGCONT)
    ran += float(read_line(job))
    summary = summary_of(job)
    assert "threads waited" in summary and "nothing lost" in summary
    assert node.value(KEPT) == ran
    print(f"\nwaiting: {ran:,.0f} kernels ran and were kept")


def test_a_flood_lets_go_of_a_stalled_daemon_and_counts_its_losses(node, job):
    ran = flood_a_paused_daemon(node, job, 8) + float(read_line(job))
    node.daemon.send_signal(signal.SIGCONT)
    assert "pool_full" in summary_of(job)
    kept, lost = node.value(KEPT), node.lost("kernel")
    assert lost > 0 and kept + lost == ran
    print(
        f"\nletting go: of {ran:,.0f} kernels, {kept:,.0f} were kept and {lost:,} counted as lost"
    )


def test_a_waiting_flood_outlives_the_daemon(node, job):
    flood_a_paused_daemon(node, job, 3)
    assert is_silent(job, 4), "the job did not wait"
    node.kill_daemon()
    assert float(read_line(job)) > 0
    assert ask(job, "flood 1") > 0
    summary_of(job)
