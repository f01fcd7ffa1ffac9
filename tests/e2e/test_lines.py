"""What gpuctl makes of call stacks: report lines, its filters, and the exports."""

import sys

import pytest
from harness import ROOT, SANITIZED
from puppet import count, trace

SCRIPT = ROOT / "tests/workloads/python_shapes.py"
PROJECT = {
    "site-packages/torch/linear.py": "import python_shapes\ndef linear():\n"
    "    python_shapes.run_kernel(b'gemm', 3000)\n",
    "site-packages/models/net.py": "import torch.linear\ndef forward():\n"
    "    torch.linear.linear()\n",
    "job/train.py": "import models.net, torch.linear\nmodels.net.forward()\nmodels.net.forward()\n"
    "torch.linear.linear()\ntorch.linear.python_shapes.cuda.cuCtxSynchronize()\n",
}
TAKING_TURNS = """from shapes import cuda, run_kernel
for _ in range(3000):
    run_kernel(b"shared", 300)
    run_kernel(b"shared", 100)
    cuda.cuStreamSynchronize(None)
run_kernel(b"long", 50_000_000)
cuda.cuCtxSynchronize()
"""

unsanitized = pytest.mark.skipif(SANITIZED, reason="Python is not built with a sanitizer")


@pytest.fixture
def project(node):
    """A job, a package of models, and a framework whose innermost part is python_shapes."""
    framework = {"site-packages/torch/python_shapes.py": SCRIPT.read_text()}
    for name, text in (PROJECT | framework).items():
        (path := node.directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    packages = node.directory / "site-packages"
    env = {"PYTHONPATH": f"{packages}:{packages}/torch"}
    node.ctl("run", "--stacks", "-o", "a.db", sys.executable, "./job/../job/./train.py", env=env)
    return node


def lines(node, *words):
    rows = node.listing("report", "lines", *words)
    return [(row["line"], row["function"], row["count"], row["total_ns"]) for row in rows]


def folded(node, *words):
    rows = node.ctl("export", "--to", "folded", "-o", "-", *words).stdout.splitlines()
    return [(row.rpartition(" ")[0].split(";"), int(row.rpartition(" ")[2])) for row in rows]


@unsanitized
def test_work_goes_to_the_innermost_line_outside_frameworks_or_to_the_chosen_source(project):
    assert lines(project) == [
        ("models/net.py:3", "forward", 2, 6000),
        ("job/train.py:4", "<module>", 1, 3000),
    ]
    assert "GPU time by source line" in project.ctl("report").stdout
    for source in (
        "train.py",
        "job/",
        "*/tr*.py",
        "./job",
        "job/../job//",
        project.directory / "job",
    ):
        assert lines(project, "--source", source) == [
            (f"job/train.py:{line}", "<module>", 1, 3000) for line in (2, 3, 4)
        ]
    assert lines(project, "--source", "net.py")[1] == ("(not from --source)", None, 1, 3000)
    refusal = project.ctl("report", "lines", "--source", "nowhere.py", status=1).stderr
    assert "matches no file in a call stack; the trace has job/train.py, models/net.py" in refusal


@unsanitized
def test_exports_have_every_frame_and_the_page_only_the_users(project):
    stacks = folded(project)
    assert sorted(frames[:2] for frames, _ in stacks) == [
        ["<module> (train.py:2)", "forward (net.py:3)"],
        ["<module> (train.py:3)", "forward (net.py:3)"],
        ["<module> (train.py:4)", "linear (linear.py:3)"],
    ]
    assert all(
        frames[-1] == "gemm" and "ffi_call" in frames and ns == 3000 for frames, ns in stacks
    )
    page = project.ctl("export", "--to", "html", "-o", "-").stdout
    assert '(train.py:2)","forward (net.py:3)","gemm"]' in page


@unsanitized
def test_merged_traces_keep_their_own_stacks(project):
    trace(project, "init;kernel 1 other;sync", options=["--stacks", "-o", "b.db"])
    project.ctl("merge", "b=b.db", "a=a.db", "-o", "both.db")
    assert lines(project, "both.db", "--host", "a") == lines(project, "a.db")
    assert lines(project, "both.db") == lines(project, "a.db") + lines(project, "b.db")
    hosts = "SELECT DISTINCT host FROM stacks WHERE kind = 'python'"
    assert project.sql(hosts, "--file", "both.db") == [("a",)]


@unsanitized
def test_sampled_stacks_estimate_each_line_and_keep_the_total(node):
    """Its two lines take turns, so a fixed period would see only one of them."""
    framework = node.directory / "my-packages/site-packages/torch/shapes.py"
    framework.parent.mkdir(parents=True)
    framework.write_text(SCRIPT.read_text())
    (node.directory / "job.py").write_text(TAKING_TURNS)
    env = {"PYTHONPATH": str(framework.parent)}
    node.ctl("run", "--sample-stacks", 10, sys.executable, "job.py", env=env)
    assert 450 < count(node, "launch_stacks") < 750
    shares = {line.rpartition(":")[2]: ns for line, _, _, ns in lines(node)}
    assert shares["3"] + shares["4"] == pytest.approx(1_200_000, abs=1)
    assert 0.65 < shares["3"] / 1_200_000 < 0.85
    sampled = sum(row["sampled"] or 0 for row in node.listing("report", "lines"))
    assert sampled == count(node, "launch_stacks")
    shared = [ns for frames, ns in folded(node) if frames[-1] == "shared"]
    assert shared == [shares["3"], shares["4"]]

    waits = node.sql("SELECT name, sum(duration_ns) FROM syncs GROUP BY 1")
    assert node.sql("SELECT name, sum(total_ns) FROM line_waits GROUP BY 1") == waits
    assert "one call in 10, so lines and flame graphs are estimates" in node.ctl("report").stderr


def test_a_trace_without_stacks_says_how_to_get_them(node):
    for source in (ROOT / "tests/data/gpt2-h100.db", 1):
        trace(node, "init;kernel k;sync")
        assert (
            "has no call stacks; trace with --stacks" in node.ctl("report", "lines", source).stderr
        )
        assert "source line" not in node.ctl("report", source).stdout
    old_and_new = ["--file", ROOT / "tests/data/gpt2-h100.db", "--session", 1]
    assert count(node, "stacks", "1", *old_and_new) == 0


@pytest.mark.parametrize("value", ["0", "-1", "1000001", "10%", ""])
def test_a_bad_interval_is_refused(node, value):
    result = node.ctl("run", "--sample-stacks", value, "true", status=2)
    assert "a number from 1 to 1000000" in result.stderr
