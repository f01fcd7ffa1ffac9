"""The result of a query."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas


class Rows(list[tuple[Any, ...]]):
    """A list of tuples, with the names of their `columns`."""

    def __init__(self, columns: Iterable[str], rows: Iterable[tuple[Any, ...]]) -> None:
        super().__init__(rows)
        self.columns = tuple(columns)

    def to_pandas(self) -> "pandas.DataFrame":
        """Integers that have NULLs among them become Int64, since a float cannot hold a time."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas: pip install pandas") from error

        frame = pandas.DataFrame.from_records(list(self), columns=range(len(self.columns)))
        for place in frame.select_dtypes("float").columns:
            if all(not isinstance(row[place], float) for row in self):
                frame[place] = pandas.array([row[place] for row in self], dtype="Int64")
        frame.columns = list(self.columns)
        return frame
