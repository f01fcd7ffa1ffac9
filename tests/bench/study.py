"""The measures of reports, exports and the web page."""

import contextlib
import importlib.util
import shutil
import statistics
import subprocess
import time

from browser import chromium, open_page
from figures import ask, finish, memory_mb, spread, table
from host import MILLION, discard_sessions, traced

ZOOM = """
    const done = arguments[0], frames = [];
    view.show(...view.whole);
    let last = performance.now();
    requestAnimationFrame(function next() {
        const start = performance.now();
        view.zoom(frames.length < 100 ? 0.88 : 1 / 0.88);
        view.draw();
        frames.push([performance.now() - start, start - last]);
        last = start;
        frames.length < 200 ? requestAnimationFrame(next) : done(frames.slice(1));
    });"""


def record(node, kernels, *manner):
    path = node.directory / "trace.db"
    job = traced(node, "feeder", 0, *manner, options=["-o", path])
    ask(job, kernels)
    finish(job)
    discard_sessions(node)
    assert node.value("SELECT sum(count) FROM kernel_totals", "--file", path) == kernels
    return path


def cost(node, *words):
    """Seconds, and the peak of resident memory in MB."""
    start, peak_mb = time.monotonic(), 0
    job = node.spawn(node.gpuctl, *words, stdout=subprocess.DEVNULL)
    while job.poll() is None:
        # A process that has just ended has no such figure.
        with contextlib.suppress(TypeError, OSError):
            peak_mb = memory_mb(job.pid)
        time.sleep(0.005)
    assert job.returncode == 0, job.stderr.read().decode()
    return time.monotonic() - start, peak_mb


def reports(node, scale):
    names = [row["name"] for row in node.listing("report", "--list")]
    traces = [(MILLION, ()), (10 * MILLION, ()), (10 * MILLION, ("syncing",))]
    rows = {name: [] for name in ["(the default)", *names, "(diff with itself)"]}
    heading = [""]
    for size, manner in traces:
        kernels = round(size * scale)
        heading.append(" ".join([f"{kernels:,}", *manner]))
        path = record(node, kernels, *manner)
        commands = [["report"], *(["report", name] for name in names), ["diff", path]]
        for row, words in zip(rows.values(), commands, strict=True):
            seconds, peaks = zip(*(cost(node, *words, path) for _ in range(3)), strict=True)
            row.append(f"{spread(seconds)} s, {max(peaks):.0f} MB")
    table("Reports, by kernels", heading, [[name, *row] for name, row in rows.items()])


def exports(node, scale):
    rows = {to: [] for to in ("perfetto", "kineto", "nsys", "pprof", "folded", "html")}
    sizes = [round(size * scale) for size in (MILLION, 10 * MILLION)]
    out = node.directory / "out"
    for kernels in sizes:
        path = record(node, kernels)
        for to, row in rows.items():
            seconds, peak_mb = cost(node, "export", "--to", to, "-o", out, path)
            row.append(f"{seconds:.1f} s, {peak_mb:.0f} MB, {out.stat().st_size / 1e6:.1f} MB")
            out.unlink()
    heading = ["", *(f"{kernels:,}" for kernels in sizes)]
    table("Exports: time, memory and size", heading, [[to, *row] for to, row in rows.items()])


def page(node, scale):
    driver = shutil.which("chromedriver")
    if not driver or not importlib.util.find_spec("selenium"):
        print("\npage: skipped, since it needs chromedriver and Selenium; see scripts/readers")
        return
    rows = []
    out = node.directory / "page.html"
    for kernels in (round(MILLION * scale), round(10 * MILLION * scale)):
        node.ctl("export", "--to", "html", "-o", out, record(node, kernels), timeout=600)
        opening, frames = [], []
        for _ in range(5 if scale >= 1 else 1):
            with chromium(driver) as browser:
                opening.append(open_page(browser, out) / 1000)
                frames += browser.execute_async_script(ZOOM)
        row = [f"{kernels:,}", spread(opening)]
        for times in zip(*frames, strict=True):
            p99 = statistics.quantiles(times, n=100)[98]
            row.append(f"{statistics.median(times):.1f}, {p99:.1f}")
        rows.append(row)
    heading = ["kernels", "s to open", "ms to draw: median, p99", "ms between frames: likewise"]
    table("The web page, zoomed from the whole trace to single kernels and back", heading, rows)
