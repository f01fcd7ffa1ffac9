"""Device samples and counters. The stand-ins' kernels named dram… and tensor… load that unit."""

import fcntl
import json
import os
import signal

import pytest
from harness import query_file, wait_until
from puppet import Puppet, count, trace
from sketch import GPT2, recorded

PHASES = (
    "push step;push load;kernel {0} dram_copy;sync;pop;push multiply;kernel {0} tensor_gemm;sync;"
    "pop;pop"
)
SAMPLED = "SELECT DISTINCT device FROM device_samples ORDER BY 1"


def knob(node, what, gpu):
    return node.directory / f"gpus/{what}.{gpu}"


def wait_for_samples(node, where="source = 'gpm'", *words, **options):
    query = f"SELECT count(*) FROM device_samples WHERE {where}"
    wait_until(lambda: node.value(query, *words, **options), f"samples with {where} show")


def report(node, name, key, *words):
    return {row[key]: row for row in node.listing("report", name, *words)}


def start(node, *options, script="init;kernel k;sync", **settings):
    puppet = Puppet(node, script, **settings)
    puppet.session = node.ctl(
        "start", *options, puppet.pid, user=settings.get("user")
    ).stdout.strip()
    return puppet


def test_every_session_samples_its_gpus_by_the_nodes_numbers(node, daemon):
    knob(node, "throttle", 5).write_text("0x1045")
    puppet = start(node, env={"CUDA_VISIBLE_DEVICES": "5,2,7"}, script="init;device 1")
    wait_for_samples(node, "source = 'gpm' AND device = 2")
    wait_for_samples(node, "source = 'gpm' AND device = 5")
    node.ctl("stop", puppet.pid)

    gauges = """SELECT DISTINCT device, watts, memory_bytes, sm_mhz, memory_mhz, celsius, throttle,
        sm_percent FROM device_samples WHERE source = 'nvml' ORDER BY 1"""
    assert query_file(node.store(1), gauges) == [
        (2, 102, 1 << 30, 1980, None, 40, "none", None),
        (5, 105, 1 << 30, 1980, None, 40, "power_cap,hw_thermal,other", None),
    ]
    activity = "SELECT DISTINCT sm_percent, pcie_rx_bytes_per_s, nvlink_rx_bytes_per_s, watts"
    assert node.sql(f"{activity} FROM device_samples WHERE source = 'gpm'") == [
        (0, 1049000, None, None)
    ]
    assert node.sql("SELECT DISTINCT pid, device, bytes FROM process_memory ORDER BY 2") == [
        (puppet.pid, gpu, 512 << 20) for gpu in (2, 5)
    ]
    assert count(node, "device_samples", "start_ns < (SELECT start_ns FROM session)") == 0
    gpus = report(node, "samples", "gpu")
    assert (gpus[2]["throttled_%"], gpus[5]["throttled_%"]) == (0, 100)
    assert sorted(gpus[5]["throttled_by"].split(",")) == ["hw_thermal", "other", "power_cap"]
    wait_until(lambda: not node.helpers("--driver-child"), "the daemon lets go of the GPUs")


@pytest.mark.parametrize(
    ("options", "kernel_us", "source", "error"),
    [([], 1_500_000, "gpm", 15), (["--counters", "2 kHz"], 30_000, "pm", 3)],
)
def test_phases_are_told_apart_by_range_and_kernel(node, daemon, options, kernel_us, source, error):
    puppet = start(node, *options)
    wait_for_samples(node, f"source = '{source}'")
    puppet.do(PHASES.format(kernel_us))
    if not options:
        ended = "(SELECT max(end_ns) FROM kernels WHERE name = 'tensor_gemm')"
        wait_for_samples(node, f"source = 'gpm' AND end_ns > {ended}")
    node.ctl("stop", puppet.pid)

    ranges = report(node, "counters-by-range", "range")
    rows = ranges | report(node, "counters-by-kernel", "kernel")
    expected = {"load": (0, 90), "dram_copy": (0, 90), "multiply": (90, 0), "tensor_gemm": (90, 0)}
    for name, percents in (expected | {"step": (45, 45)}).items():
        row = rows[name]
        assert (row["tensor_%"], row["dram_%"]) == pytest.approx(percents, abs=error)
        assert (row["source"], row["sampled_%"], row["nvlink_GB/s"]) == (source, 100, None)
        assert row["own_%"] > 60
    assert list(report(node, "counters-by-range", "range", "--range", "load")) == ["load"]
    assert node.sql("SELECT * FROM losses") == []


def test_an_h100s_phases_agree_with_a_join_of_its_samples_and_work(node):
    path = recorded(node, "phases-h100", "")
    joined = """SELECT range_name, sum(shared * tensor_percent) / sum(shared),
            sum(shared * dram_percent) / sum(shared)
        FROM (SELECT *, min(w.end_ns, s.end_ns) - max(w.start_ns, s.start_ns) AS shared
            FROM (SELECT * FROM gpu_work LIMIT -1) w,
                (SELECT * FROM device_samples WHERE source = 'pm' LIMIT -1) s
            WHERE s.start_ns < w.end_ns AND s.end_ns > w.start_ns)
        GROUP BY 1 ORDER BY 1"""
    table = "SELECT name, tensor_percent, dram_percent FROM range_counters ORDER BY 1"
    rows = node.sql(table, "--file", path)
    assert rows == [pytest.approx(row, abs=0.01) for row in query_file(path, joined)]
    (_, tensor, dram), (_, tensor_later, dram_later), _ = rows
    assert tensor < 1 < 80 < dram and dram_later < 30 < 80 < tensor_later


def test_a_short_kernel_in_a_long_sample_is_marked_as_blended(node, daemon):
    puppet = start(node, "--counters=10Hz")
    wait_for_samples(node, "source = 'pm'")
    puppet.do("kernel 1000 tensor_gemm;sync")
    node.ctl("stop", puppet.pid)
    row = report(node, "counters-by-kernel", "kernel")["tensor_gemm"]
    assert row["own_%"] <= 1 and row["tensor_%"] < 1
    assert "A low own_% means" in node.ctl("report", "counters-by-kernel").stdout


def test_samples_are_filtered_and_exported(node, daemon):
    puppet = start(node, "--counters=1kHz", script="init;device 1")
    puppet.do(f"device 0;kernel k;device 1;{PHASES.format(20_000)}")
    node.ctl("stop", puppet.pid)
    assert node.sql(SAMPLED, "--device", 1) == [(1,)]
    first_ns = node.value("SELECT min(start_ns) FROM kernels WHERE name = 'tensor_gemm'")
    earliest = "SELECT min(end_ns) FROM device_samples"
    assert node.value(earliest) < first_ns <= node.value(earliest, "--since", first_ns)

    stored = "SELECT tensor_percent FROM device_samples WHERE source = 'pm' AND device = 1"
    stored = [value for (value,) in node.sql(f"{stored} ORDER BY start_ns")]
    events = json.loads(node.ctl("export", "--to=kineto", "-o-").stdout)["traceEvents"]
    track = "GPU 1 tensor cores active, % (pm)"
    assert [event["args"]["value"] for event in events if event["name"] == track] == stored
    assert max(stored) == 90
    node.ctl("export", "--to=nsys", "-o", "nsys.db")
    metrics = """SELECT count(*), max(value) FROM GPU_METRICS JOIN TARGET_INFO_GPU_METRICS
        USING (typeId, metricId) WHERE typeName = 'GPU 1 (pm)' AND metricName GLOB 'tensor*'"""
    assert query_file(node.directory / "nsys.db", metrics) == [(len(stored), 90)]


def test_a_trace_without_samples_reads_as_having_none(node, daemon):
    assert query_file(GPT2, "SELECT * FROM sqlite_master WHERE name = 'device_samples'") == []
    assert count(node, "device_samples", "1", "--file", GPT2, "--device", 0) == 0
    assert "None." in node.ctl("report", "counters-by-range", GPT2).stdout
    puppet = start(node)
    wait_for_samples(node)
    node.ctl("stop", puppet.pid)
    assert node.sql("SELECT trace FROM device_samples", "--file", GPT2, "--file", GPT2) == []
    both = ["--file", GPT2, "--session", 1]
    assert node.sql("SELECT DISTINCT trace FROM device_samples", *both) == [(2,)]


def test_without_gpm_there_are_gauges_alone(node):
    node.start_daemon(env={"DOUBLE_NO_GPM": "1"})
    puppet = start(node)
    wait_until(lambda: count(node, "device_samples") > 2, "there are three readings")
    node.ctl("stop", puppet.pid)
    assert node.sql("SELECT DISTINCT source FROM device_samples") == [("nvml",)]
    assert report(node, "samples", "gpu")[0]["sm_%"] is None


def test_a_user_gets_only_the_gpus_that_nvml_sees_their_job_on(node, users):
    alice, bob = users
    node.start_daemon()
    hers = start(node, user=alice, env={"CUDA_VISIBLE_DEVICES": "1"})
    wait_for_samples(node, user=alice)
    # This one tells gpud that it works on GPU 1, and the driver does not see it there.
    his = Puppet(node, "init;device 1", user=bob, env={"CUDA_VISIBLE_DEVICES": "2,1"})
    knob(node, his.pid, 1).unlink()
    gpus = ["top", "processes", "--interval=500ms"]
    wait_until(lambda: [row["gpus"] for row in node.listing(*gpus)] == ["1", "2"], "NVML says so")
    node.ctl("start", "--counters=1kHz", his.pid, user=bob)
    his.do("kernel k;sync")
    wait_for_samples(node, "start_ns > (SELECT max(end_ns) + 5e8 FROM kernels)", user=bob)
    node.ctl("stop", his.pid, user=bob)
    node.ctl("stop", hers.pid, user=alice)

    assert node.sql("SELECT device FROM kernels", user=bob) == [(1,)]
    assert (node.sql(SAMPLED, user=bob), node.sql(SAMPLED, user=alice)) == ([(2,)], [(1,)])
    assert node.sql("SELECT DISTINCT pid FROM process_memory", user=alice) == [(hers.pid,)]


def test_counters_are_released_when_the_job_leaves_the_gpu(node, daemon):
    puppet = start(node, "--counters=1kHz")
    puppet.do("kernel k;sync")
    wait_until(lambda: count(node, "kernels"), "its work is known")
    knob(node, puppet.pid, 0).unlink()
    wait_until(lambda: not node.helpers("--driver-child", "counters"), "they are released")
    assert "nothing lost" in node.ctl("stop", puppet.pid).stderr


@pytest.mark.long
def test_a_user_gets_no_counters_of_a_gpu_that_hangs_in_nvml(node, users):
    alice, _ = users
    node.start_daemon()
    puppet = start(node, "--counters=1kHz", user=alice)
    knob(node, "hang", 0).touch()
    wait_until(lambda: "is not being sampled" in node.diagnostics("--session", 1), "it is told")
    assert "with losses" in node.ctl("stop", puppet.pid, user=alice).stderr
    beyond = "SELECT max(start_ns) - (SELECT max(time_ns) FROM process_memory) FROM device_samples"
    assert 1e9 < node.value(beyond, user=alice) <= 2e9


def test_the_rates_of_all_gpus_have_a_limit(node, daemon):
    puppet = start(node, "--counters=10kHz", script="init;device 1;device 2;device 3;device 4")
    assert node.ctl("stop", puppet.pid).stderr.count("may add up to 40 kHz") == 1


def test_a_daemon_that_sees_other_pids_trusts_only_those_who_could_ask_nvml(node, users):
    alice, _ = users
    node.start_daemon(env={"DOUBLE_OTHER_PIDS": "1"})
    hers = start(node, user=alice)
    hers.do("kernel k;sync")
    wait_until(lambda: node.value("SELECT count(*) FROM devices", user=alice), "the GPU is known")
    roots = start(node)
    roots.do("kernel k;sync")
    wait_until(lambda: count(node, "device_samples", "source = 'gpm'") > 6, "root has samples")
    assert "not in the host's PID namespace" in node.ctl("stop", hers.pid, user=alice).stderr
    assert node.sql(SAMPLED, user=alice) == []


def test_an_xid_error_reaches_the_sessions_on_that_gpu(node, daemon):
    spared = start(node, env={"CUDA_VISIBLE_DEVICES": "4"})
    struck = start(node, env={"CUDA_VISIBLE_DEVICES": "3"})
    wait_for_samples(node)
    knob(node, "xid", 3).write_text("79")
    wait_until(lambda: count(node, "device_errors"), "the error shows")
    assert "GPU 3 reported Xid error 79" in node.ctl("stop", struck.pid).stderr
    assert node.sql("SELECT device, xid FROM device_errors") == [(3, 79)]
    assert report(node, "samples", "gpu")[3]["xids"] == "79"
    assert "GPU 3 Xid error" in node.ctl("export", "--to=kineto", "-o-").stdout
    assert "Xid" not in node.ctl("stop", spared.pid).stderr


@pytest.mark.parametrize("fault", ["hang", "lost"])
def test_a_gpu_that_hangs_or_is_lost_is_named_and_the_others_go_on(node, daemon, fault):
    puppet = start(node, script="init;device 1")
    wait_for_samples(node, "device = 1")
    knob(node, fault, 1).touch()
    wait_until(lambda: "GPU 1 is not being sampled" in node.diagnostics(), "it is named")
    told = "(SELECT max(time_ns) FROM diagnostics)"
    wait_for_samples(node, f"device = 0 AND start_ns > {told}")
    knob(node, fault, 1).unlink()
    wait_for_samples(node, f"device = 1 AND start_ns > {told}")
    assert "GPU 0 is not" not in node.ctl("stop", puppet.pid).stderr
    assert count(node, "losses", "kind = 'device_sample' AND duration_ns > 4e9") == 1
    assert "gaps in its device samples" in node.ctl("report", "kernels").stderr


@pytest.mark.long
def test_a_driver_that_hangs_from_the_start_holds_up_no_trace_for_good(node, daemon):
    knob(node, "hang", 8).touch()
    summary = trace(node, "init;kernel k;sync", options=["--counters=1kHz"]).stderr
    assert "1 kernel" in summary and "cannot use NVML" in summary
    assert "counters were not sampled" in summary
    node.stop_daemon()


def test_a_monitor_that_is_killed_comes_back(node, daemon):
    start(node)
    wait_for_samples(node)
    [first] = node.helpers("--driver-child", "monitor")
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: "killed by signal 9" in node.diagnostics(), "the gap is told")
    wait_for_samples(node, "start_ns > (SELECT max(time_ns) FROM diagnostics)")


def assert_traced_without_counters(node, puppet, why, **options):
    puppet.do("kernel k;sync")
    summary = node.ctl("stop", puppet.pid, **options).stderr
    assert why in summary and "1 kernel" in summary
    assert node.sql("SELECT * FROM device_samples WHERE source = 'pm'", **options) == []


def test_counters_that_another_tool_has_are_named_and_released_after_use(node, daemon):
    with knob(node, "counters", 0).open("w") as counters:
        fcntl.flock(counters, fcntl.LOCK_EX)
        puppet = start(node, "--counters=1kHz")
        assert_traced_without_counters(node, puppet, "another tool has them, such as DCGM")
        fcntl.flock(counters, fcntl.LOCK_UN)

        node.ctl("start", "--counters=1kHz", puppet.pid)
        assert "at 1000 Hz from here on; it has none for NVLink" in wait_until(
            node.diagnostics, "the rate is told"
        )
        with pytest.raises(BlockingIOError):
            fcntl.flock(counters, fcntl.LOCK_EX | fcntl.LOCK_NB)
        node.ctl("stop", puppet.pid)
        fcntl.flock(counters, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize(
    ("config", "env", "why"),
    [
        ("", {"DOUBLE_ADMIN_ONLY": "1"}, "the driver keeps counters for administrators"),
        ("[daemon]\ncounters = root", {}, "counters = root in gpud.conf"),
    ],
)
def test_counters_without_privilege(node, users, config, env, why):
    alice, _ = users
    node.start_daemon(config, env=env)
    puppet = start(node, "--counters=1kHz", user=alice)
    assert_traced_without_counters(node, puppet, why, user=alice)
    node.ctl("start", "--counters=1kHz", puppet.pid)
    wait_for_samples(node, "source = 'pm'")


@pytest.mark.parametrize(
    ("config", "env", "why"),
    [
        ("[daemon]\ncounters = off", {}, "counters = off in gpud.conf"),
        ("", {"DOUBLE_DRIVER_VERSION": "12040"}, "is older than CUDA 12.6"),
        ("", {"DOUBLE_NO_DRIVER": "1"}, "counters were not sampled: NVML cannot start"),
    ],
)
def test_counters_that_the_node_cannot_give(node, config, env, why):
    node.start_daemon(config, env=env)
    assert_traced_without_counters(node, start(node, "--counters=1kHz"), why)


def test_one_users_sessions_share_counters_and_anothers_is_told(node, users):
    alice, bob = users
    node.start_daemon()
    first = start(node, "--counters=1kHz", user=alice)
    second = start(node, "--counters=5kHz", user=alice)
    third = start(node, "--counters=1kHz", user=bob)
    assert_traced_without_counters(node, third, "another user's session has them", user=bob)

    second.do("kernel 5000 tensor_gemm;sync")
    assert "at 1000 Hz from here on, the rate of another" in node.ctl("stop", second.pid).stderr
    assert (
        report(node, "counters-by-kernel", "kernel", second.session)["tensor_gemm"]["sampled_%"]
        == 100
    )
    end_ns = node.value("SELECT end_ns FROM session", "--session", second.session)
    wait_for_samples(node, f"source = 'pm' AND start_ns > {end_ns}", "--session", first.session)


def test_an_overflow_is_a_loss_and_sampling_resumes(node, daemon):
    puppet = start(node, "--counters=1kHz")
    wait_for_samples(node, "source = 'pm'")
    knob(node, "overflow", 0).touch()
    wait_for_samples(node, "source = 'pm' AND start_ns >= (SELECT max(end_ns) FROM losses)")
    node.ctl("stop", puppet.pid)
    [(kind, reason, lost_ns)] = node.sql("SELECT kind, reason, duration_ns FROM losses")
    assert (kind, reason) == ("device_sample", "cupti_dropped")
    missing = "SELECT max(end_ns) - min(start_ns) - sum(duration_ns) FROM device_samples"
    assert node.value(f"{missing} WHERE source = 'pm'") == pytest.approx(lost_ns, abs=1e6)


def test_counters_that_hang_do_not_hold_up_a_stop(node, daemon):
    puppet = start(node, "--counters=1kHz")
    wait_for_samples(node, "source = 'pm'")
    [sampler] = node.helpers("--driver-child", "counters")
    os.kill(sampler, signal.SIGSTOP)
    assert "their last samples did not come in time" in node.ctl("stop", puppet.pid).stderr
    wait_until(lambda: not node.helpers("--driver-child", "counters"), "the daemon has ended it")
    last = "(SELECT max(end_ns) FROM device_samples WHERE source = 'pm')"
    assert node.sql(f"SELECT reason, start_ns = {last} FROM losses") == [("cupti_failed", 1)]


@pytest.mark.parametrize("rate", ["", "9", "10001", "11kHz", "1MHz", "1ms", "-5", "nan", "1e3"])
def test_a_bad_rate_is_refused(node, rate):
    assert "from 10Hz to 10kHz" in node.ctl("start", f"--counters={rate}", 1, status=2).stderr
