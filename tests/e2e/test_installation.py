"""The installed tree, and the daemon under systemd."""

import os
import re
import socket

import pytest
from harness import BUILD, PATIENCE_S, ROOT, SANITIZED, wait_until
from puppet import trace

unsanitized = pytest.mark.skipif(SANITIZED, reason="a sanitized build needs its runtime")


@pytest.fixture
def prefix(node):
    node.run("cmake", "--install", BUILD, "--prefix", node.directory / "prefix")
    return node.directory / "prefix"


@unsanitized
def test_the_library_needs_only_glibc_and_exports_only_its_interface(node):
    library = BUILD / "lib/libgpud.so"
    dynamic = node.run("readelf", "--dynamic", library).stdout
    glibc = r"lib(c|m|dl|pthread)\.so|ld-linux"
    assert all(re.match(glibc, name) for name in re.findall(r"Shared library: \[(.*)\]", dynamic))
    assert "NODELETE" in dynamic and "STATIC_TLS" not in dynamic

    versions = node.run("readelf", "--version-info", library).stdout
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", versions)) <= 28

    symbols = node.run("nm", "--dynamic", "--defined-only", library).stdout
    header = (ROOT / "client/include/gpud.h").read_text()
    injection = {"InitializeInjection" + end for end in ("", "Nvtx2", "NvtxExtension")}
    declared = set(re.findall(r"^\w[\w ]* (gpud_\w+)\(", header, flags=re.M))
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared | injection | {
        "gpud_attach",
        "gpud_connect",
    }


@pytest.mark.parametrize("scope", ["system", "user"])
def test_systemd_accepts_the_units(node, prefix, scope):
    if not os.path.exists("/lib/systemd/system/basic.target"):
        pytest.skip("verifying needs systemd's own units, installed in their place")
    units = sorted((prefix / "lib/systemd" / scope).iterdir())
    assert len(units) == (5 if scope == "system" else 2)
    result = node.run("systemd-analyze", f"--{scope}", "--man=no", "verify", *units)
    assert "gpud-profiler" not in result.stderr + result.stdout


def test_the_attach_service_has_no_setting_that_brings_a_seccomp_filter():
    unit = (ROOT / "systemd/gpud-profiler-attach@.service.in").read_text()
    filtering = "SystemCall|Restrict|ProtectKernel|ProtectClock|ProtectHostname|PrivateDevices|Lock"
    assert not re.findall(rf"^({filtering}|MemoryDeny)", unit, flags=re.M)


def test_the_daemon_is_socket_activated_and_keeps_systemd_informed(node):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(node.directory / "notify"))
        manager.settimeout(PATIENCE_S)
        node.daemon = node.spawn(
            "systemd-socket-activate",
            f"--listen={node.socket}",
            f"--setenv=NOTIFY_SOCKET={node.directory / 'notify'}",
            "--setenv=WATCHDOG_USEC=300000",
            "--setenv=LD_LIBRARY_PATH",
            *[node.gpud, "--config", os.devnull, "--state-dir", node.state],
        )
        wait_until(node.socket.exists, "the socket is there")
        node.wait_for_daemon()
        trace(node, "mark m")
        assert node.store(1).exists()
        assert [manager.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]

        node.daemon.terminate()
        wait_until(lambda: manager.recv(100) == b"STOPPING=1", "it says that it is stopping")
        node.stop_daemon(exiting=True)
    assert node.socket.exists(), "the socket is systemd's, and must stay"
