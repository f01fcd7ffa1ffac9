"""The .deb and the tarball, made from the existing build and used away from it."""

import os
import re
import shutil

import pytest
from applications import SELF_TRACING, assert_traces_itself, compile_program, unsanitized
from harness import BUILD
from programs import find_program
from puppet import Puppet, count

pytestmark = [unsanitized, pytest.mark.long]

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(gpud 0.1 REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE gpud::gpud)
"""


def cpack(node, generator, *words, **options):
    # With Ninja named, it does not run make in a build that other tests are using.
    settings = ("--config", BUILD / "CPackConfig.cmake", "-D", "CPACK_CMAKE_GENERATOR=Ninja")
    return node.run("cpack", "-G", generator, *settings, "-B", "packages", *words, **options)


def package(node, generator):
    cpack(node, generator)
    [made] = (node.directory / "packages").glob("gpud-profiler*")
    return made


def assert_does_the_main_job(node, prefix):
    node.build = prefix
    puppet = BUILD / "workloads/puppet"
    node.ctl("run", "-o", "t.db", "--", puppet, "init;push step;repeat 7 kernel 100 gemm", "sync")
    kernels = "SELECT name, range_name, count(*) FROM kernels"
    assert node.sql(kernels, "--file", "t.db") == [("gemm", "step", 7)]
    assert "gemm" in node.ctl("report", "t.db").stdout

    node.start_daemon()
    running = Puppet(node, "init;background kernel 100 late;sync", run=None, path=puppet)
    node.ctl("start", running.pid)
    running.do("kernel 100 late;sync")
    node.ctl("stop", running.pid)
    assert count(node, "kernels", "name = 'late'")


def assert_programs_build_against(node, prefix):
    env = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = node.run("pkg-config", "--cflags", "--libs", "gpud", env=env).stdout.split()
    program = compile_program(node, SELF_TRACING, *flags, f"-Wl,-rpath,{prefix}/lib")
    assert_traces_itself(node, program)

    (node.directory / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    # As /lib leads to /usr/lib.
    (linked := node.directory / "linked").mkdir()
    (linked / "lib").symlink_to(prefix / "lib")
    node.run("cmake", "-S", ".", "-B", "user", f"-DCMAKE_PREFIX_PATH={linked}")
    node.run("cmake", "--build", "user")
    assert_traces_itself(node, node.directory / "user/program")


def programs_of_units(prefix):
    units = (prefix / "lib/systemd").glob("*/*.service")
    return {re.search(r'^ExecStart="(.*)"', unit.read_text(), re.M)[1] for unit in units}


def test_the_tarball_works_wherever_it_is_moved(node):
    node.run("tar", "xf", package(node, "TGZ"))
    shutil.rmtree(node.directory / "packages")
    [unpacked] = node.directory.glob("gpud-profiler-*")
    prefix = unpacked.rename(node.directory / "moved")
    assert_does_the_main_job(node, prefix)
    assert_programs_build_against(node, prefix)

    home = "/opt/gpud-profiler"
    assert programs_of_units(prefix) == {f"{home}/bin/gpud", f"{home}/lib/gpud-attach"}
    notices = (prefix / "share/doc/gpud-profiler/copyright").read_text()
    assert all(f"==== {name}-dev" in notices for name in ("libsqlite3", "libseccomp", "libxxhash"))
    assert (prefix / "share/doc/gpud-profiler/licences/LGPL-2.1").exists()
    assert (prefix / "share/doc/gpud-profiler/tests/workloads/slow_loop.py").exists()


def test_the_deb_is_installed_upgraded_removed_and_purged(node):
    for tool in ("dpkg-shlibdeps", "file", "deb-systemd-helper"):
        find_program("dpkg", shutil.which(tool))
    deb = package(node, "DEB")
    root = node.directory / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)

    def dpkg(*words):
        """The root has no shell and no libc. Its scripts are told of it by DPKG_ROOT."""
        forced = "--force-depends,not-root,script-chrootless"
        env = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        return node.run("dpkg", f"--root={root}", f"--log={root}/log", forced, *words, env=env)

    def enabled():
        return {link.name for link in root.glob("etc/systemd/system/*.wants/*")}

    dpkg("--install", deb)
    assert re.fullmatch(r"libc6 \(>= [\d.]+\)\n", node.run("dpkg-deb", "-f", deb, "Depends").stdout)
    assert enabled() == {"gpud-profiler.service", "gpud-profiler.socket"}
    assert programs_of_units(root / "usr") == {"/usr/bin/gpud", "/usr/lib/gpud-attach"}
    assert ".symtab" not in node.run("readelf", "--sections", root / "usr/bin/gpud").stdout
    assert (root / "usr/share/man/man1/gpuctl.1.gz").exists()
    assert_does_the_main_job(node, root / "usr")
    assert_programs_build_against(node, root / "usr")
    node.stop_daemon()

    config = root / "etc/gpud-profiler/gpud.conf"
    node.run(node.gpud, "--check", "--config", config)
    config.write_text(changed := "[storage]\nmax_age = 30d\n")
    (root / "etc/systemd/system/multi-user.target.wants/gpud-profiler.service").unlink()
    state = node.state.rename(root / "var/lib/gpud-profiler")
    dpkg("--install", deb)
    assert config.read_text() == changed and enabled() == {"gpud-profiler.socket"}

    dpkg("--remove", "gpud-profiler")
    assert config.read_text() == changed and not (root / "usr/bin/gpud").exists()
    assert "are kept in /var/lib/gpud-profiler" in dpkg("--purge", "gpud-profiler").stdout
    assert not config.exists() and not enabled() and (state / "session-1.db").exists()


def test_packaging_fails_if_the_library_needs_too_new_a_glibc(node):
    result = cpack(node, "TGZ", "-D", "CPACK_GPUD_OLDEST_GLIBC=2.17", status=1)
    assert "GLIBC_2.27: memfd_create" in result.stderr
    assert not list(node.directory.glob("packages/gpud-profiler*"))
