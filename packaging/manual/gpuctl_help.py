"""Reads gpuctl's tables of verbs, options and reports, through what it prints of them."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

REPORT_LISTS = ("report", "report --history", "fleet report")


@dataclass(frozen=True)
class Option:
    letter: str  # this and the value may be empty
    name: str
    value: str
    help: str


@dataclass(frozen=True)
class Verb:
    name: str
    arguments: str
    summary: str
    options: list[Option]


def output(program: Path, words: str) -> str:
    return subprocess.check_output([str(program), *words.split()], encoding="utf-8")


def read_option(line: str) -> Option:
    match = re.fullmatch(r" +(?:-(\w), )?--(\S+) (\S*) +(.+)", line)
    if not match:
        raise ValueError(f"this line of gpuctl's help is no option: {line}")
    return Option(*match.groups(""))


def read_verb(gpuctl: Path, name: str) -> Verb:
    usage, summary, options = output(gpuctl, f"{name} --help").split("\n\n")
    arguments = usage.removeprefix(f"Usage: gpuctl {name} ")
    return Verb(name, arguments, summary, [read_option(line) for line in options.splitlines()])


def read_verbs(gpuctl: Path) -> list[Verb]:
    names = re.findall(r"^  ([a-z -]+?) +[A-Z]", output(gpuctl, "--help").split("\n\n")[2], re.M)
    return [read_verb(gpuctl, name) for name in names]


def read_reports(gpuctl: Path, verb: str) -> dict[str, str]:
    rows = json.loads(output(gpuctl, f"{verb} --list --format json"))
    return {row["name"]: row["shows"] for row in rows}
