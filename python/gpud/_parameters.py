"""A query's parameters, as values for SQLite or written into the query for gpuctl."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence

from . import _text
from ._errors import Error

Parameters = Sequence[object] | Mapping[str, object]
Value = None | int | float | str | bytes

# What is in quotes or comments, and names, which may hold a $, are matched to be passed over.
_TOKENS = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?(?:\*/|\Z)|\w[\w$]*"""
    r"|\?(?P<number>\d*)|[:@$](?P<name>\w+)",
    re.DOTALL,
)


def _value(given: object) -> Value:
    if given is None or isinstance(given, bytes):
        return given
    if isinstance(given, str):
        # As a name is recorded, so that the two are equal.
        return _text.encode(given).decode()
    # NumPy's numbers are among these.
    if isinstance(given, numbers.Integral):
        if not -(2**63) <= int(given) < 2**63:
            raise Error(f"the parameter {given} does not fit in 64 bits")
        return int(given)
    if isinstance(given, numbers.Real):
        return None if math.isnan(given) else float(given)
    raise Error(f"a parameter cannot be of type {type(given).__name__}")


def values(parameters: Parameters) -> list[Value] | dict[str, Value]:
    if isinstance(parameters, Mapping):
        return {name: _value(given) for name, given in parameters.items()}
    if isinstance(parameters, str | bytes):
        raise Error("parameters go in a list, a tuple or a dict")
    return [_value(given) for given in parameters]


def _literal(value: Value) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    # The coalesce keeps a number from naming a column, as it would in ORDER BY.
    return "NULL" if value is None else f"coalesce({repr(value).replace('inf', '9e999')}, 0)"


def write_into(query: str, parameters: Parameters) -> str:
    given = values(parameters)
    highest = 0

    def replace(token: re.Match[str]) -> str:
        nonlocal highest
        if token["name"] is not None:
            if isinstance(given, dict) and token["name"] in given:
                return f" {_literal(given[token['name']])} "
        elif token["number"] is not None:
            number = int(token["number"] or highest + 1)
            highest = max(highest, number)
            if isinstance(given, list) and 0 < number <= len(given):
                return f" {_literal(given[number - 1])} "
        else:
            return token[0]
        raise Error(f"no value is given for the parameter {token[0]}")

    written = _TOKENS.sub(replace, query)
    if isinstance(given, list) and highest != len(given):
        raise Error(f"the query has {highest} parameters, but {len(given)} are given")
    return written
