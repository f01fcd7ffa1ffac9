"""These tests give exports to other people's programs, which scripts/readers installs. One that is
missing skips its tests, or fails them if GPUD_READERS lists it."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ROOT, SANITIZED

READERS = ROOT / "build/readers"


def require(name, *places):
    if SANITIZED:
        pytest.skip("an ordinary build writes the same files")
    for place in filter(None, places):
        if Path(place).exists():
            return Path(place)
    assert name not in os.environ.get("GPUD_READERS", "").split(), f"{name} is missing"
    pytest.skip(f"{name} is missing; scripts/readers installs it")


@pytest.fixture(scope="session")
def nsys():
    return require("nsys", os.environ.get("NSYS"), shutil.which("nsys"), READERS / "nsys").resolve()


@pytest.fixture(scope="session")
def python():
    return require("python", READERS / "python/installed").with_name("bin") / "python"


@pytest.fixture(scope="session")
def go():
    return require("go", shutil.which("go"))


@pytest.fixture(scope="session")
def chromedriver():
    return require("chromium", shutil.which("chromedriver"))
