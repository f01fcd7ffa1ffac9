"""Advice on fresh traces of the planted faults. With GPUD_KEEP=DIRECTORY, the traces go there."""

import contextlib
import gzip
import os
import sqlite3
from pathlib import Path

import pytest
from faults import FAULTS

WITHOUT_PATHS = """
    UPDATE raw_diagnostics SET message = substr(message, 1, instr(message, ' from /') - 1)
    WHERE message LIKE '% from /%';
    UPDATE raw_strings SET text = substr(text, 1, instr(text, ' from /') - 1)
    WHERE text LIKE '% from /%';
    VACUUM"""


def keep(path):
    if directory := os.environ.get("GPUD_KEEP"):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(WITHOUT_PATHS)
        Path(directory, f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


@pytest.mark.parametrize(("job", "rule"), FAULTS.items())
def test_the_first_advice_names_the_fault_and_its_cure_gets_none(node, faults, job, rule):
    found = []
    for words in ([job], [job, "mended"]):
        path = node.directory / f"{'-'.join(words)}.db"
        node.ctl("run", "-o", path, "--", faults, *words)
        found.append([(row["rule"], row["%"]) for row in node.listing("report", path)])
        keep(path)
    print(f"\n{job}: {found[0]}; mended: {found[1]}")
    assert found[0][0][0] == rule and found[1] == []
