"""/metrics, for Prometheus."""

import http.client
import json
import os
import re
import shutil
import socket
import urllib.parse
from contextlib import ExitStack, closing

import pytest
from harness import PATIENCE_S, wait_until
from programs import READERS, find_program
from puppet import Puppet, trace


def serve(node, **options):
    node.start_daemon(flags=["--metrics-listen", "127.0.0.1:0"], **options)
    return int(re.search(r"http://127.0.0.1:(\d+)/metrics", node.log.read_text())[1])


def get(port, path="/metrics", method="GET"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(port):
    status, text = get(port)
    assert status == 200
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    series = {name: float(value) for name, _, value in lines}
    assert len(series) == len(lines)
    return series


def scrape_when(port, name, condition=bool):
    return wait_until(
        lambda: (series := scrape(port)) and condition(series.get(name)) and series,
        f"{name} changes",
    )


def need(program):
    unpacked = READERS / "servers/usr/bin" / program
    return find_program("prometheus", unpacked, shutil.which(program))


def test_devices_jobs_and_the_daemons_own_figures(node):
    port = serve(node)
    (node.directory / "gpus/throttle.2").write_text("4")
    (node.directory / "gpus/xid.2").write_text("48")
    scrape_when(port, 'gpud_gpu_last_xid{gpu="2"}')
    gpu = {"CUDA_VISIBLE_DEVICES": "2"}
    trace(node, "init;set drop 3;repeat 10 kernel 50000 tensor_gemm;sync", env=gpu)
    for _ in range(2):
        Puppet(node, env=gpu)
    job = f'{{gpu="2",uid="{node.directory.stat().st_uid}"'
    # This one grows with every sample. The first that arrives may be older than the work's end.
    steady = 'gpud_gpu_pcie_sent_bytes_total{gpu="2"}'
    for _ in range(3):
        before = scrape(port).get(steady)
        scrape_when(port, steady, lambda total, before=before: total != before)
    series = wait_until(
        lambda: (found := scrape(port))
        and [v for name, v in found.items() if name.startswith(f"gpud_job_processes{job}")] == [2]
        and found["gpud_kernels_stored_total"]
        and found,
        "both processes, and the work, show",
    )

    sm, tensor = (series[f'gpud_gpu_{u}_active_seconds_total{{gpu="2"}}'] for u in ("sm", "tensor"))
    # Each end of the work can be 50 ms off, or more if the monitor is held up as it reads.
    assert sm == pytest.approx(0.5, abs=0.15) and tensor == pytest.approx(0.9 * sm, rel=1e-3)
    assert series['gpud_gpu_tensor_active_seconds_total{gpu="3"}'] == 0
    assert [series[f'gpud_gpu_power_watts{{gpu="{i}"}}'] for i in range(8)] == [*range(100, 108)]
    assert series['gpud_gpu_throttled{gpu="2",reason="power_cap"}'] == 1
    assert series['gpud_gpu_xid_errors_total{gpu="2"}'] == 1
    assert series['gpud_gpu_last_xid{gpu="2"}'] == 48
    assert [v for name, v in series.items() if "job_gpu_memory" in name] == [1 << 30]
    assert not any("nvlink" in name or "memory_clock" in name for name in series)
    assert series["gpud_kernels_stored_total"] == 7
    assert series['gpud_records_lost_total{reason="cupti_dropped"}'] == 3
    assert series["process_cpu_seconds_total"] > 0 < series["gpud_children_cpu_seconds_total"]
    checked = node.run(need("promtool"), "check", "metrics", input=get(port)[1])
    assert checked.stdout + checked.stderr == ""


@pytest.mark.long
def test_a_real_prometheus_scrapes_it(node):
    prometheus = need("prometheus")
    target = {"job_name": "gpud", "static_configs": [{"targets": [f"127.0.0.1:{serve(node)}"]}]}
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [target]}
    (node.directory / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (node.directory / "prometheus.log").open("w") as log:
        server = node.spawn(
            prometheus,
            f"--web.listen-address=127.0.0.1:{port}",
            "--storage.tsdb.path=series",
            "--config.file=prometheus.yml",
            stderr=log,
        )

    def watts():
        assert server.poll() is None, (node.directory / "prometheus.log").read_text()
        query = urllib.parse.quote("sum(gpud_gpu_power_watts * on(gpu) gpud_gpu_info)")
        try:
            status, text = get(port, f"/api/v1/query?query={query}")
        except ConnectionError:
            return False
        return status == 200 and [row["value"][1] for row in json.loads(text)["data"]["result"]]

    wait_until(lambda: watts() == ["828"], "Prometheus has all eight GPUs")


def test_jobs_beyond_the_limit_are_one_series(node, users):
    port = serve(node)
    for uid in range(62000, 62035):
        process = node.spawn("sleep", 600, user=uid)
        (node.directory / f"gpus/{process.pid}.0").touch()
    other = 'gpud_job_processes{gpu="0",uid="other",slurm_job="",pod_uid="",container_id=""}'
    series = scrape_when(port, other, lambda value: value == 3)
    assert sum(name.startswith("gpud_job_processes") for name in series) == 33


@pytest.mark.long
def test_a_gpu_that_hangs_is_down_and_has_no_stale_figures(node):
    port = serve(node)
    scrape_when(port, 'gpud_gpu_up{gpu="4"}')
    (node.directory / "gpus/hang.4").touch()
    series = scrape_when(port, 'gpud_gpu_up{gpu="4"}', lambda value: value == 0)
    assert 'gpud_gpu_power_watts{gpu="4"}' not in series
    assert series['gpud_gpu_up{gpu="5"}'] == series["gpud_nvml_up"] == 1


def test_without_a_driver_the_daemons_own_figures_remain(node):
    series = scrape(serve(node, env={"DOUBLE_NO_DRIVER": "1"}))
    assert (series["gpud_nvml_up"], series["gpud_live_sessions"]) == (0, 0)


def test_bad_and_idle_visitors_keep_no_scrape_out(node):
    port = serve(node)
    assert get(port, "/")[0] == get(port, "/metrics" + "s" * 100)[0] == 404
    assert get(port, method="POST")[0] == 405
    assert get(port, "/metrics?a=b", "HEAD") == (200, "")
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE_S))

        for request, status in (b"\x16\x03\x01", b"400"), (b"GET /" + b"a" * 16380, b"413"):
            (visitor := connect()).sendall(request)
            assert visitor.recv(100).split()[1] == status
        idle = [connect() for _ in range(100)]
        assert "gpud_nvml_up" in scrape(port)
        assert idle[0].recv(1) == b""
        node.stop_daemon()


@pytest.mark.parametrize(
    "address", ["9411", ":9411", "::1:9411", "host:", "host:65536", "http://host:1"]
)
def test_a_bad_address_is_refused(node, address):
    assert "must be HOST:PORT" in node.run(node.gpud, "--metrics-listen", address, status=2).stderr


def test_a_port_that_is_taken_stops_the_daemon_but_no_private_one(node):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (config := node.directory / "xdg-config/gpud/gpud.conf").parent.mkdir(parents=True)
        config.write_text(f"[daemon]\nmetrics_listen = 127.0.0.1:{taken.getsockname()[1]}")
        failed = node.run(node.gpud, "--config", config, "--state-dir", node.state, status=1)
        assert "Address already in use" in failed.stderr and not node.socket.exists()
        assert "1 kernel" in trace(node, "init;kernel k;sync").stderr


def test_systemd_can_pass_the_port(node):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    node.daemon = node.spawn(
        *("systemd-socket-activate", f"--listen=127.0.0.1:{port}", f"--listen={node.socket}"),
        *("--setenv=LD_LIBRARY_PATH", node.gpud, "--config", os.devnull, "--state-dir", node.state),
    )
    wait_until(node.socket.exists, "the sockets are there")
    scrape_when(port, "gpud_nvml_up")
    node.ctl("status")
