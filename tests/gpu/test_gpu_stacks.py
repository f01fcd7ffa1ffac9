"""Call stacks through the real driver, runtime and PyTorch."""

import bisect
import re

import pytest
from harness import ROOT, query_file, wait_until
from jobs import keep, launch

WORKLOADS = ROOT / "tests/workloads"
WORK_WITH_LINES = """
    SELECT launch_ns, duration_ns, l.file, stack_id IN (
        SELECT stack_id FROM stacks WHERE file GLOB '*/modeling_gpt2.py' AND line) AS in_model
    FROM gpu_work LEFT JOIN launch_stacks USING (process_id, correlation_id)
    LEFT JOIN stack_lines l USING (stack_id) WHERE launch_ns"""


def test_an_unannotated_model_gets_its_lines(node, torch):
    node.start_daemon()
    job = launch(node, "python3", WORKLOADS / "plain_gpt2.py")
    node.ctl("start", "--stacks", job.pid)
    wait_until(lambda: node.value("SELECT count(*) FROM syncs") >= 8, "it has taken some steps")
    node.ctl("stop", "-q", job.pid, "-o", path := node.directory / "stacks-h100.db")
    output, errors = job.communicate(timeout=60)
    assert job.returncode == 0, errors
    edges = [int(word) for word in output.split()]

    work = node.sql(WORK_WITH_LINES)
    forward = [row for row in work if bisect.bisect(edges, row[0]) % 2]
    total = sum(row[1] for row in forward)
    in_model = sum(row[1] for row in forward if row[3]) / total
    shown = sum(row[1] for row in forward if "/transformers/" in (row[2] or "")) / total
    with_line = sum(row[1] for row in work if row[2]) / sum(row[1] for row in work)
    print(f"\nof {total / 1e6:.0f} ms of forward: {in_model:.2%} under modeling_gpt2.py,", end=" ")
    print(f"{shown:.2%} shown on a line of transformers; of all work, {with_line:.2%} has a line")
    print(node.ctl("report", "lines", "waits", "--limit", 12).stdout, node.diagnostics())
    assert min(in_model, shown, with_line) >= 0.95
    assert query_file(path, "SELECT * FROM losses") == []
    assert "no names" not in node.diagnostics()
    assert node.value("SELECT count(*) FROM stacks WHERE kind = 'cut'") == 0
    assert node.value("SELECT count(*) FROM stacks WHERE function GLOB 'at::native::*'") > 0
    keep(path)


@pytest.mark.parametrize("flags", ["-O0 -g", "-O3 -g", "-O3"])
def test_a_kernel_is_put_on_the_line_that_launched_it(node, flags):
    source = WORKLOADS / "launch_lines.cu"
    node.run("nvcc", *flags.split(), "-arch=native", "-o", "lines", source)
    node.ctl("run", "--stacks", "--", "./lines")
    found = node.sql("SELECT name, function, line FROM line_work WHERE name IS NOT NULL ORDER BY 1")
    expected = [
        (
            name[1],
            "main" if name[1] == "plain" else "model::forward",
            "-g" in flags and number or None,
        )
        for number, text in enumerate(source.read_text().splitlines(), 1)
        if (name := re.search(r"; +// (\w+)$", text))
    ]
    frames = "SELECT stack_id, depth, function, file, line, module FROM stacks"
    assert found == sorted(expected), node.sql(frames)
