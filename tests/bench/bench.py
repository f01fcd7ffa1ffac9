"""Measures what gpud costs, and prints the tables of docs/performance.md."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import device
import fleet
import host
import study
from harness import Node

ON_THE_HOST = [host.ranges, host.ingest, host.answers, host.memory, host.crowd]
ON_THE_HOST += [study.reports, study.exports, study.page]
WHEN_NAMED = [fleet.fleet_reports, fleet.fleet_traffic]
ON_A_GPU = [device.launches, device.steps, device.stacks, device.flood]
MEASURES = {measure.__name__: measure for measure in ON_THE_HOST + ON_A_GPU + WHEN_NAMED}


def gpu_name():
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    result = shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True)
    return result.stdout.strip() if result and result.returncode == 0 else None


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="of the sizes and rounds, from 0.001 to 2; by default 1",
    )
    arguments = parser.parse_args()
    for name in set(arguments.measures) - set(MEASURES):
        parser.error(f"there is no measure '{name}'; choose from {', '.join(MEASURES)}")
    if not 0.001 <= arguments.scale <= 2:
        parser.error("--scale must be from 0.001 to 2")
    return arguments


def main():
    arguments = parse_arguments()
    gpu = gpu_name()
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    print(f"{len(os.sched_getaffinity(0))} cores of {processor}; {gpu or 'no GPU'}")
    for name in arguments.measures or [measure.__name__ for measure in ON_THE_HOST + ON_A_GPU]:
        if MEASURES[name] in ON_A_GPU and not gpu:
            print(f"\n{name}: skipped, since it needs a GPU")
            continue
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="gpud-bench-") as directory:
            node = Node(Path(directory))
            try:
                node.start_daemon()
                MEASURES[name](node, arguments.scale)
            finally:
                node.close()
        print(f"\n({name} took {time.monotonic() - start:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
