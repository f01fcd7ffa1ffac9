"""The build's library in programs that run on a real glibc 2.28."""

import pytest
from applications import SELF_TRACING, assert_traces_itself, compile_program, unsanitized
from harness import BUILD, ROOT, read_line
from programs import READERS, find_program

pytestmark = unsanitized

LIBRARY = BUILD / "lib/libgpud.so.1"

# For each line of its input, it makes a mark if it has the library, and answers with its glibc.
MARKING = """
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>
int main(int argc, char **argv) {
    for (char line[80]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        void *library = dlopen(argv[1], RTLD_NOW | (argc > 2 ? RTLD_NOLOAD : 0));
        void (*mark)(const char *name) = NULL;
        if (library)
            *(void **)&mark = dlsym(library, "gpud_mark");
        if (mark)
            mark("old");
        puts(gnu_get_libc_version());
    }
}
"""


@pytest.fixture
def old_flags():
    root = find_program("glibc", READERS / "glibc/x86_64-conda-linux-gnu/sysroot")
    return [
        f"--sysroot={root}",
        *(f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"),
        f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2",
        # RPATH, and not RUNPATH, so that it holds for what the library needs too.
        f"-Wl,--disable-new-dtags,-rpath,{root}/lib64:{LIBRARY.parent}",
    ]


def test_a_program_links_with_the_library_and_traces_itself(node, daemon, old_flags):
    flags = (f"-I{ROOT}/client/include", LIBRARY, *old_flags)
    assert_traces_itself(node, compile_program(node, SELF_TRACING, *flags))


def test_a_program_without_libpthread_loads_the_library(node, old_flags):
    """Its loader then comes to libc first, and insists on the file of each version."""
    program = compile_program(node, MARKING, *old_flags, "-ldl")
    assert node.ctl("run", "--", program, LIBRARY, input="\n").stdout == "2.28\n"
    assert node.value("SELECT name FROM marks") == "old"


def test_a_running_program_is_attached_to(node, daemon, old_flags):
    program = compile_program(node, MARKING, *old_flags, "-ldl", "-Wl,--no-as-needed", "-lpthread")
    process = node.spawn(program, LIBRARY.name, "only if it is loaded")
    for verb in ("start", "stop"):
        process.stdin.write(b"\n")
        assert read_line(process) == "2.28"
        node.ctl(verb, process.pid)
    assert node.value("SELECT name FROM marks") == "old"


def test_the_check_names_each_need_that_is_too_new(node):
    source = "int gettid(void), compress(void); int both(void) { return gettid() + compress(); }"
    library = compile_program(node, source, "-shared", "-fPIC", "-lz")
    settings = (f"-DLIBRARY={library}", "-DOLDEST=2.28", "-DSEVERITY=FATAL_ERROR")
    said = node.run("cmake", *settings, "-P", ROOT / "cmake/CheckGlibc.cmake", status=1).stderr
    assert "GLIBC_2.30: gettid" in said and "libz.so.1" in said
