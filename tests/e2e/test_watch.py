"""Rules, windows and the history."""

import os
import shutil
import time

import pytest
from harness import wait_until
from puppet import Puppet, assert_totals_agree, count, program

OFTEN = ("--window", "200ms", "--budget", "100%")
STEP = "push step;kernel 3000 big;kernel 1000 small;pop;sync"


def working(node, script=STEP, **settings):
    return Puppet(node, f"init;background {script}", **settings)


def watched(node, **options):
    jobs = node.listing("watch", "jobs", **options)
    return {int(pid): job["rule"] for job in jobs if job["pids"] for pid in job["pids"].split(",")}


def wait_for_watched(node, expected, **options):
    wait_until(lambda: watched(node, **options) == expected, f"{expected} are watched")


def wait_for_summaries(node, number, where="traced_ns > 0", **options):
    query = f"SELECT count(*) FROM summaries WHERE {where}"
    wait_until(lambda: node.value(query, "--history", **options) >= number, "there are summaries")


def test_nothing_is_watched_until_there_is_a_rule(node, daemon):
    puppet = working(node)
    assert "nothing is watched" in node.ctl("watch").stderr
    assert node.process(puppet.pid)["state"] == "idle"
    assert node.listing("sessions", "--all") == node.listing("report", "jobs") == []

    node.ctl("watch", "add")
    [job] = wait_until(lambda: node.listing("watch", "jobs"), "it is watched")
    assert (job["job"], job["rule"], job["period_ns"]) == (f"group-{puppet.pid}", "rule1", 150e9)
    assert node.process(puppet.pid)["state"] == "watched"


def test_windows_become_summaries_with_their_coverage(node, daemon):
    puppet = working(node, env={"SLURM_JOB_ID": "77"})
    node.ctl("watch", "add", "all", *OFTEN)
    wait_for_summaries(node, 4)
    node.ctl("watch", "rm", "all")
    wait_until(lambda: node.process(puppet.pid)["cupti"] == "off", "CUPTI is released")
    windows = node.sessions("window")
    wait_for_summaries(node, len(windows), "1")

    assert node.listing("sessions") == [] and {row["job"] for row in windows} == {"77"}
    assert_totals_agree(node.store(windows[0]["id"]))
    spans = node.sql("SELECT start_ns, end_ns, coverage FROM summaries ORDER BY 1", "--since", "2h")
    assert all(earlier[1] == later[0] for earlier, later in zip(spans, spans[1:], strict=False))
    *coverages, last = (coverage for *_, coverage in spans)
    # The rule's removal may have ended the last window before CUPTI was on.
    assert all(0 < coverage <= 1 for coverage in coverages) and 0 <= last <= 1

    big, small = node.listing("report", "kernels", "--since", "2h")
    assert (big["kernel"], big["median_ns"], small["p99_ns"]) == ("big", 3000000, 1000000)
    assert big["share_%"] == pytest.approx(75, abs=3)
    scaled = """SELECT sum(estimated_ns) / sum(total_ns / coverage) FROM kernel_summaries"""
    assert node.value(scaled, "--job", "7*") == pytest.approx(1, abs=0.05)
    assert [row["session"] for row in node.listing("report", "windows")][::-1] == [
        row["id"] for row in windows
    ]
    assert "Watched jobs" in node.ctl("report", "--since", time.strftime("%F 00:00")).stdout

    node.ctl("watch", "clear")
    assert node.listing("sessions", "--all") == node.listing("report", "jobs") == []
    puppet.finish()


def test_a_session_keeps_its_own_times_and_the_history_has_the_rest(node, daemon):
    puppet = working(node)
    node.ctl("watch", "add", *OFTEN)
    wait_for_summaries(node, 1)

    session = node.ctl("start", puppet.pid).stdout.strip()
    wait_until(lambda: count(node, "kernels") > 10, "the user's session has kernels")
    assert node.process(puppet.pid)["session"] == int(session)
    wait_until(lambda: "a user's session" in node.ctl("watch").stdout, "windows are skipped")
    puppet.do("sleep 1000")
    node.ctl("stop", puppet.pid)
    assert count(node, "losses") == 0
    node.wait_for_sessions("window", len(node.sessions("window")) + 1)

    assert count(node, "kernels", "1", "--since", "1ms") > 0
    both = ("report", "kernels", "--since", "1s")
    wait_until(lambda: "add --history" in node.ctl(*both).stderr, "the history is mentioned")
    assert count(node, "summaries", "1", "--since", "2h") > 0
    hours = [time.strftime("%H:%M", time.localtime(time.time() + s)) for s in (-300, 300)]
    assert count(node, "summaries", "1", "--since", hours[0], "--until", hours[1]) > 0
    assert count(node, "summaries", "1", "--since", "2h", "--until", "1ms") > 0
    assert "outside the trace" in node.ctl("report", session, "--since", "2h", status=1).stderr
    assert "no 'steps'" in node.ctl("report", "steps", "--since", "2h", status=2).stderr


def test_a_start_takes_over_in_the_middle_of_a_window(node, daemon):
    puppet = working(node)
    node.ctl("watch", "add", "--window", "1s", "--budget", "100%")
    wait_until(lambda: node.process(puppet.pid)["cupti"] == "on", "a window is open")
    window = node.listing("sessions", "--all")[0]
    refused = node.ctl("stop", "--session", window["id"], status=None)
    assert refused.returncode == 0 or "is watch's" in refused.stderr
    node.ctl("start", puppet.pid)
    puppet.do("push mine;kernel marked;pop;sync")
    node.ctl("stop", puppet.pid)
    assert count(node, "kernels", "range_name = 'mine'") == 1
    assert count(node, "losses") == 0
    puppet.finish()


def test_rules_choose_by_command_and_yield_to_ignore_and_the_opt_out(node, daemon):
    named = {name: Puppet(node, arguments=[f"mark {name}"]) for name in ("train", "eval", "serve")}
    Puppet(node, arguments=["mark train"], env={"GPUD_WATCH": "off"})
    node.ctl("watch", "add", "never", "--command", "mark s*e", "--ignore")
    node.ctl("watch", "add", "all", "--user", os.geteuid())
    node.ctl("watch", "add", "training", "--command", "train")
    node.ctl("watch", "add", "elsewhere", "--cgroup", "/no/such/cgroup")
    wait_for_watched(node, {named["train"].pid: "training", named["eval"].pid: "all"})

    assert "replaced" in node.ctl("watch", "add", "training", "--command", "eval").stderr
    wait_for_watched(node, {named["train"].pid: "all", named["eval"].pid: "training"})
    node.ctl("watch", "rm", "all")
    wait_for_watched(node, {named["eval"].pid: "training"})


def test_rules_survive_a_restart_beside_those_of_the_file(node):
    config = "[watch Site]\ncommand = 'no such'\nbudget = 0.1 %\n"
    node.start_daemon(config)
    puppet = Puppet(node)
    node.ctl("watch", "--command", "puppet", "--window", "2s")
    assert "only there" in node.ctl("watch", "rm", "Site", status=1).stderr
    node.kill_daemon()
    node.start_daemon(config)
    assert [tuple(row.values())[::2] for row in node.listing("watch", "rules")] == [
        ("Site", "command=no such budget=0.1 %"),
        ("rule1", "command=puppet window=2s"),
    ]
    wait_for_watched(node, {puppet.pid: "rule1"})


def test_only_a_rule_that_says_so_attaches(node, daemon):
    unprepared = {"run": None, "env": {"GPUD_SOCKET": "/nowhere"}}
    wanted = working(node, arguments=["mark wanted"], **unprepared)
    other = working(node, **unprepared)
    shy = working(node, arguments=["mark wanted"], run=None, env={"GPUD_WATCH": "no"})
    node.ctl("watch", "add", "all", *OFTEN)
    node.ctl("watch", "add", "some", "--attach", "--command", "wanted", *OFTEN)
    wait_for_summaries(node, 1)
    wait_until(lambda: "has GPUD_WATCH=off" in node.log.read_text(), "the opt-out is seen")
    assert watched(node) == {wanted.pid: "some"}
    for puppet in (other, shy):
        with open(f"/proc/{puppet.pid}/maps") as maps:
            assert "libgpud" not in maps.read()


def test_users_have_their_own_rules_jobs_and_history(node, users):
    node.start_daemon("[daemon]\nattach = root")
    alice, bob = users
    hers, his = working(node, user=alice), working(node, user=bob)
    node.ctl("watch", "add", "hers", *OFTEN, user=alice)
    for words, why in [
        (("add", "--user", alice), "only an administrator"),
        (("add", "hers"), "another user has a rule"),
        (("add", "--attach"), "attach = root"),
        (("rm", "hers"), "you have no rule"),
    ]:
        assert why in node.ctl("watch", *words, user=bob, status=1).stderr
    wait_for_summaries(node, 1, user=alice)
    assert watched(node) == {hers.pid: "hers"}
    for words in [("watch", "rules"), ("watch", "jobs"), ("report", "jobs"), ("sessions", "--all")]:
        assert node.listing(*words, user=bob) == []
    assert node.sql("SELECT * FROM raw_names", "--history", user=bob) == []

    node.ctl("watch", "add", "site", "--record", "5s")
    _, recorder = node.wait_for_recorder(his.pid, user=bob)
    assert "no flight recorder" in node.ctl("snapshot", his.pid, user=alice, status=1).stderr
    node.ctl("sql", "SELECT 1", "--session", recorder, user=alice, status=1)
    node.ctl("watch", "clear", user=bob)
    assert count(node, "summaries", f"uid = {alice}", "--history") > 0


def test_a_window_gives_way_to_the_programs_own_profiler(node, daemon):
    torch = shutil.copy(program(node, "librival.so"), node.directory / "libtorch_cpu.so")
    puppet = working(node, f"load {torch}|{STEP}")
    node.ctl("watch", "add", "--record", "5s")
    recorder = node.wait_for_recorder(puppet.pid)
    assert puppet.do(f"call {torch}") == 0
    wait_until(lambda: "gave way" in node.diagnostics(*recorder), "the trace says so")
    assert count(node, "losses", "reason = 'refused'", *recorder) == 1
    node.ctl("watch", "add", *OFTEN)
    window = node.wait_for_sessions("window", 2)[-1]["id"]
    assert "has left CUPTI to a profiler" in node.diagnostics("--session", window)
    puppet.finish()


def test_no_window_takes_the_last_of_a_gpus_memory(node, daemon):
    (node.directory / "gpus/full.0").touch()
    working(node, "kernel k;sync;sleep 5")
    node.ctl("watch", "add", *OFTEN)
    wait_until(lambda: "under 128M free" in node.ctl("watch").stdout, "a window is skipped")
    (node.directory / "gpus/full.0").unlink()
    node.wait_for_sessions("window", len(node.sessions("window")) + 1)


def test_diff_compares_two_times_or_two_jobs(node, daemon):
    puppet = working(node, env={"GPUD_JOB": "a"})
    working(node, "kernel 3000 big;kernel 2000 small;sync", env={"GPUD_JOB": "b"})
    began_ns = time.time_ns()
    node.ctl("watch", "add", *OFTEN)
    wait_for_summaries(node, 2, "job = 'a' AND traced_ns > 0")
    wait_for_summaries(node, 2, "job = 'b' AND traced_ns > 0")

    def changes(*words):
        rows = node.listing("diff", *words)
        return {(row["job"], row["kernel"]): (row["verdict"], row["change_%"]) for row in rows}

    assert changes("--history", "a", "b") == {
        ("b", "small"): ("slower", 100),
        ("b", "big"): ("same", 0),
    }
    node.ctl("diff", "--history", "a", "b", "--fail-above", "50%", status=1)
    node.ctl("diff", "--history", "b", "a", "--fail-above", "50%")
    assert "job c" in node.ctl("diff", "--history", "a", "c", status=1).stderr
    assert "no job has windows both" in node.ctl("diff", "--since", "2h", status=1).stderr

    middle_ns = time.time_ns()
    puppet.do("join;background kernel 3000 big;kernel 500 other;sync")
    wait_for_summaries(node, 2, f"job = 'a' AND start_ns > {middle_ns}")
    after = changes("--since", middle_ns, "--until", 3 * middle_ns - 2 * began_ns, "--job", "a")
    assert (after["a", "big"], after["a", "other"]) == (("same", 0), ("new", None))


@pytest.mark.parametrize(
    "words, why",
    [
        ("watch add --budget 0.4", "with its sign"),
        ("watch add --window 1h", "100ms to 60s"),
        ("watch add --overrun step=5s", "needs record"),
        ("watch add --record 5s --overrun step", "such as step=5s"),
        ("watch add --ignore --attach", "takes only"),
        ("watch add --user no-such-user", "one user"),
        ("watch add a/b", "letters"),
        ("watch 4242", "chooses processes by"),
        ("watch rm", "name"),
        ("report --history --pid 1", "no processes"),
        ("report --since 25:00", "by the clock"),
        ("report --since 2026-02-30", "by the clock"),
        ("sql --history --since 1h --until 2h 1", "two hours ago"),
        ("diff --history a", "two jobs"),
    ],
)
def test_wrong_usage_is_named(node, words, why):
    assert why in node.ctl(*words.split(), status=2).stderr
