"""Other people's programs, which scripts/readers and scripts/languages install. One that is
missing skips its tests, or fails them if GPUD_READERS lists it."""

import os
from pathlib import Path

import pytest
from harness import ROOT

READERS = ROOT / "build/readers"
LANGUAGES = ROOT / "build/languages"


def find_program(name, *places, installer="scripts/readers"):
    for place in filter(None, places):
        if Path(place).exists():
            return Path(place)
    assert name not in os.environ.get("GPUD_READERS", "").split(), f"{name} is missing"
    pytest.skip(f"{name} is missing; {installer} installs it")
