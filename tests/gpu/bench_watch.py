"""A benchmark, for a real GPU: what watch costs the launch-bound GPT-2 step, and how well it
estimates. 0.4% is far below a machine's drift, so windows are made frequent, and each one's cost is
the time lost around it, against the steps in the quiet seconds before and after."""

import bisect
import os
import statistics
import time

from harness import ROOT, wait_until
from jobs import launch, wait_for_release

WINDOWS = int(os.environ.get("GPUD_WINDOWS", "16"))
PERIOD_S = 10
# From before the daemon's sampler starts until after it has ended.
AROUND_S = (-3.2, 3.8)


class Steps:
    def __init__(self, ends_ns):
        self.ends_ns = ends_ns

    def done(self, time_ns):
        i = bisect.bisect(self.ends_ns, time_ns)
        return i + (time_ns - self.ends_ns[i - 1]) / (self.ends_ns[i] - self.ends_ns[i - 1])

    def between(self, origin_ns, since_s, until_s):
        return self.done(origin_ns + int(until_s * 1e9)) - self.done(origin_ns + int(since_s * 1e9))

    def quiet_step_s(self, window_ns):
        since_s, until_s = AROUND_S[1], PERIOD_S + AROUND_S[0]
        origins = (window_ns - PERIOD_S * 10**9, window_ns)
        return 2 * (until_s - since_s) / sum(self.between(at, since_s, until_s) for at in origins)

    def lost_s(self, window_ns, since_s, until_s):
        steps = self.between(window_ns, since_s, until_s)
        return until_s - since_s - steps * self.quiet_step_s(window_ns)


def mean_and_error(values):
    return statistics.mean(values), 2 * statistics.stdev(values) / len(values) ** 0.5


def shares(node, *words):
    return dict(
        node.sql(
            "SELECT name, 100.0 * sum(total_ns) / sum(sum(total_ns)) OVER () FROM kernel_totals "
            "GROUP BY 1 ORDER BY 2 DESC",
            *words,
        )
    )


def compare_shares(node, session, windows):
    top = list(shares(node, "--session", session).items())[:10]
    estimated = dict(node.sql("SELECT name, 100 * share FROM kernel_totals", "--history"))
    for name, share in top:
        print(f"{share:6.2f} {estimated[name]:6.2f}  {name[:70]}")
    alone = [shares(node, "--session", window["id"]) for window in windows]
    worst_alone = max(abs(own[name] - share) for own in alone for name, share in top)
    worst = max(abs(estimated[name] - share) for name, share in top)
    print(f"shares differ by at most {worst:.2f} points; from one window alone, {worst_alone:.2f}")
    assert worst <= 2


def test_cost_and_shares(node, torch):
    node.start_daemon()
    job = launch(node, "python3", ROOT / "tests/bench/torch_job.py", "--loop", node.directory)
    rule = ("watch", "add", "r", "--attach", "--command", node.directory)
    node.ctl(*rule)
    [watched] = wait_until(lambda: node.listing("watch", "jobs"), "it is watched")
    default_period_s = watched["period_ns"] / 1e9
    node.ctl(*rule, "--budget", f"{0.4 * default_period_s / PERIOD_S:f}%")
    time.sleep(PERIOD_S * (WINDOWS + 2))
    windows = node.sessions("window")[-WINDOWS - 1 : -1]
    print(node.ctl("watch").stdout, node.ctl("report", "--since", "2h", "--limit", 5).stdout)
    node.ctl("watch", "rm", "r")

    session = node.ctl("start", job.pid).stdout.strip()
    time.sleep(10)
    node.ctl("stop", "-q", job.pid)
    wait_for_release(node, job.pid)
    steps = Steps([int(word) for word in job.communicate(timeout=60)[0].split()])

    starts = [window["start_ns"] for window in windows]
    print(f"a quiet step: {statistics.mean(map(steps.quiet_step_s, starts)) * 1e3:.1f} ms")
    print(f"a window's store: {windows[-1]['size_bytes'] / 1e6:.1f} MB")
    for since_s, until_s in [
        (AROUND_S[0], 0),
        (0, 0.3),
        (0.3, 1.2),
        (1.2, 2.2),
        (2.2, AROUND_S[1]),
    ]:
        lost, error = mean_and_error([steps.lost_s(at, since_s, until_s) for at in starts])
        print(f"from {since_s:+.1f} to {until_s:+.1f} s: {lost * 1e3:.0f} +- {error * 1e3:.0f} ms")
    lost, error = mean_and_error([steps.lost_s(at, *AROUND_S) for at in starts])
    print(
        f"a window costs {lost * 1e3:.0f} +- {error * 1e3:.0f} ms, which every "
        f"{default_period_s:g} s is {100 * lost / default_period_s:.3f} "
        f"+- {100 * error / default_period_s:.3f}%"
    )
    compare_shares(node, session, windows)


def test_recorder_cost(node, torch):
    node.start_daemon()
    job = launch(node, "python3", ROOT / "tests/bench/torch_job.py", "--loop", node.directory)
    turns = []
    for _ in range(6):
        idle_ns = time.time_ns()
        time.sleep(3)
        node.ctl("watch", "add", "r", "--attach", "--command", node.directory, "--record", "1s")
        node.wait_for_recorder(job.pid)
        turns.append((idle_ns, time.time_ns()))
        time.sleep(4)
        node.ctl("watch", "rm", "r")
        wait_for_release(node, job.pid)
    node.ctl("watch", "add", "r", "--attach", "--command", node.directory, "--record", "10s")
    node.wait_for_recorder(job.pid)
    time.sleep(25)
    began = time.monotonic()
    node.ctl("snapshot")
    print(f"\na snapshot took {time.monotonic() - began:.1f} s\n{node.ctl('sessions').stdout}")
    assert node.sql("SELECT * FROM losses") == []

    steps = Steps([int(word) for word in job.communicate(timeout=60)[0].split()])
    ratios = [steps.between(idle, 0, 3) / 3 / (steps.between(on, 0, 4) / 4) for idle, on in turns]
    ratio, error = mean_and_error(ratios)
    print(f"recording costs {100 * (ratio - 1):+.1f} +- {100 * error:.1f}%")
