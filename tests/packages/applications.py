"""Small applications, built outside the build as a user would."""

import pytest
from harness import SANITIZED

unsanitized = pytest.mark.skipif(SANITIZED, reason="a sanitized build needs its runtime")

# It uses all of the first release's gpud.h, and starts its own session.
SELF_TRACING = """
#include <errno.h>
#include <gpud.h>
int main(void) {
    struct gpud_options options = {sizeof(options), GPUD_ARGUMENTS, 600000};
    if (gpud_start(&options) != 0 || gpud_start(NULL) != -EALREADY)
        return 1;
    gpud_range_push("pushed");
    gpud_range_end(gpud_range_start("started"));
    gpud_mark("marked");
    gpud_counter("counted", 2.5);
    gpud_range_pop();
    return gpud_stop();
}
"""


def compile_program(node, source, *flags):
    (node.directory / "program.c").write_text(source)
    node.run("cc", "-std=c99", "-Werror", "-pedantic", "-o", "program", "program.c", *flags)
    return node.directory / "program"


def assert_traces_itself(node, program):
    """For a build of SELF_TRACING, with a daemon running."""
    node.run(program, "--argument")
    assert node.sql("SELECT name FROM ranges ORDER BY 1") == [("pushed",), ("started",)]
    events = "SELECT m.name AS mark, c.name, value FROM marks m, counters c"
    assert node.sql(events) == [("marked", "counted", 2.5)]
    assert node.value("SELECT command FROM processes").endswith(" --argument")
