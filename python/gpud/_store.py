"""Reads a trace's file with Python's own SQLite, which spares a process and JSON."""

import contextlib
import struct
from pathlib import Path

from . import _parameters
from ._errors import Error
from ._rows import Rows

_NEWEST_FORMAT = 2
# Of an SQLite file: its mark, user_version and application_id.
_HEADER = struct.Struct(">16s44xi4x4s")


def check(path: Path) -> None:
    path.stat()
    header = b""
    # Opening a FIFO would wait for ever.
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
    if header.startswith(b"\x1f\x8b"):
        raise Error(f"{path} is compressed; gunzip it first")
    mark, version, application = _HEADER.unpack(header.ljust(_HEADER.size))
    if (mark, application) != (b"SQLite format 3\0", b"gpud"):
        raise Error(f"{path} is not a gpud trace")
    if version > _NEWEST_FORMAT:
        raise Error(
            f"{path} has trace format {version}, and this gpud reads up to {_NEWEST_FORMAT}; "
            "upgrade gpud"
        )


def query(path: Path, sql: str, parameters: _parameters.Parameters) -> Rows:
    try:
        import sqlite3
    except ImportError as error:
        raise Error("this Python was built without sqlite3") from error

    # 33 is SQLITE_RECURSIVE, which Python 3.10 has no name for.
    reading = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, 33)
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            # A read-only connection could still attach, and write, other files.
            db.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in reading else sqlite3.SQLITE_DENY
            )
            cursor = db.execute(sql, _parameters.values(parameters))
            return Rows([column[0] for column in cursor.description or ()], cursor)
    except (sqlite3.Error, sqlite3.Warning) as error:
        raise Error(f"SQL error: {error}") from None
