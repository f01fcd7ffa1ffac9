"""A trace, and the questions that it answers."""

import csv
import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from . import _gpuctl, _parameters, _store, _text, _tree
from ._errors import Error
from ._gpuctl import StrPath
from ._rows import Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Filters(TypedDict, total=False):
    """gpuctl's filters, which narrow the views."""

    since: float | str
    until: float | str
    pid: int | Sequence[int]
    rank: int | Sequence[int]
    device: int | Sequence[int]
    host: str
    range: str
    step: str
    source: str


def _options(filters: Filters) -> list[str]:
    keywords = dict(filters)
    for name in "since", "until":
        # A larger number is a start_ns.
        if isinstance(time := keywords.get(name), int | float) and time < 1e9:
            keywords[name] = f"{time:.9f}s"
    return _gpuctl.options(keywords)


class Trace:
    """From gpud.open or gpud.profile. It holds nothing open, and any thread may use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        """The SQLite file, which gpud.profile writes when its block ends."""
        # gpuctl's options for the session, while that records.
        self._live: list[str] | None = None

    def __repr__(self) -> str:
        return f"<gpud.Trace {self.path}{' (recording)' if self._live else ''}>"

    def sql(
        self, query: str, parameters: _parameters.Parameters = (), **filters: "Unpack[Filters]"
    ) -> Rows:
        """Runs one read-only query, with all that `gpuctl sql` has. Parameters are ? or :name."""
        query = _text.encode(query).decode()
        if not self._live and not filters:
            try:
                return _store.query(self.path, query, parameters)
            except Error:
                # gpuctl has more functions and tables, and explains a mistake better.
                if not _tree.exists():
                    raise
        text = _parameters.write_into(query, parameters).encode()
        return self._rows("sql", *_options(filters), "-", text=text)

    def report(self, name: str = "advice", **filters: "Unpack[Filters]") -> Rows:
        """All the rows of one of the reports that `gpuctl report --list` names."""
        return self._rows("report", "--limit=all", *_options(filters), "--", name)

    def report_text(self, *names: str, **filters: "Unpack[Filters]") -> str:
        """What `gpuctl report` prints: those reports, or the advice and an overview."""
        return self._ask("report", *_options(filters), "--", *names)

    def export(self, to: str, path: StrPath, **filters: "Unpack[Filters]") -> None:
        """Writes it as html, perfetto, kineto, nsys, pprof or folded."""
        self._ask("export", f"--to={to}", _gpuctl.output_option(path), *_options(filters))

    def _ask(self, verb: str, *words: str, text: bytes = b"", quiet: bool = False) -> str:
        source = self._live or [f"--file={self.path}"]
        output, remarks = _gpuctl.run(verb, *source, *words, text=text)
        if not quiet:
            print(remarks, end="", file=sys.stderr)
        return output

    def _rows(self, verb: str, *words: str, text: bytes = b"") -> Rows:
        # As pairs, since two columns can have one name.
        rows = json.loads(
            self._ask(verb, "--format=json", *words, text=text), object_pairs_hook=list
        )
        if rows:
            columns = [name for name, _ in rows[0]]
        else:
            heading = self._ask(verb, "--format=csv", *words, text=text, quiet=True)
            columns = next(csv.reader(io.StringIO(heading)), [])
        return Rows(columns, (tuple([value for _, value in row]) for row in rows))


def open(path: StrPath) -> Trace:
    """Opens a trace that gpuctl or gpud.profile has saved.

    Raises OSError if the file cannot be read, and gpud.Error if it is no trace, or too new a one.
    """
    absolute = Path(path).absolute()
    _store.check(absolute)
    trace = Trace(absolute)
    # A file that is cut off shows here, and not at some later query.
    trace.sql("SELECT count(*) FROM session")
    return trace
