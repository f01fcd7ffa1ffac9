"""generate.py RELEASE PROGRAMS OUTPUT writes the manual's pages under OUTPUT/manN.

Each is a template of this folder, whose @NAME@ is replaced by what the programs, gpud.h or the
configuration's template say of themselves."""

import os
import re
import shutil
import sys
import textwrap
import time
from pathlib import Path

import roff
from gpuctl_help import REPORT_LISTS, Option, output, read_reports, read_verb, read_verbs

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
FUNCTION = r"^\w[\w *]*\b(gpud_\w+)\("


def describe_option(option: Option) -> str:
    tag = f"{roff.bold('-' + option.letter)}, " if option.letter else ""
    tag += roff.bold(f"--{option.name}") + (f" {roff.italic(option.value)}" if option.value else "")
    return roff.item([tag], option.help)


def describe_verbs(gpuctl: Path) -> str:
    text = ""
    for verb in read_verbs(gpuctl):
        text += roff.heading(f"gpuctl {verb.name} {verb.arguments}") + roff.prose(verb.summary)
        text += "".join(describe_option(each) for each in verb.options if each.name != "help")
    return text


def describe_reports(gpuctl: Path) -> str:
    text = ""
    for verb in REPORT_LISTS:
        text += roff.heading(f"gpuctl {verb}")
        for name, title in read_reports(gpuctl, verb).items():
            text += roff.item([roff.bold(name)], title)
    return text


def describe_daemon(gpud: Path) -> dict[str, str]:
    usage, purpose, options = output(gpud, "--help").split("\n\n")
    items = ""
    for entry in re.split(r"\n(?=  --)", options):
        spelling, *meaning = re.split(r"\s{2,}", entry.strip())
        items += roff.item([roff.bold(spelling)], " ".join(meaning) or "print that, and exit")
    return {
        "DAEMON_USAGE": roff.prose(usage.removeprefix("Usage: gpud")),
        "DAEMON_PURPOSE": roff.prose(purpose),
        "DAEMON_OPTIONS": items,
    }


def describe_settings(template: str) -> str:
    """A comment is about the settings that follow it."""
    text = ""
    for section, body in re.findall(r"^(\[\w+\])\n((?:.+\n)+)", template, re.M):
        text += roff.heading(section)
        for comment, lines in re.findall(r"((?:^# .*\n)*)((?:^#\w.*\n)+)", body, re.M):
            tags = [roff.bold(line[1:]) for line in lines.splitlines()]
            text += roff.item(tags, re.sub(r"^#", "", comment, flags=re.M))
    return text


def describe_rule(gpuctl: Path) -> str:
    """Its settings are the options that watch has beyond those of any listing."""
    common = read_verb(gpuctl, "ps").options
    return "".join(
        roff.item([f"{roff.bold(each.name)} = {roff.italic(each.value or 'yes|no')}"], each.help)
        for each in read_verb(gpuctl, "watch").options
        if each not in common
    )


def comment_paragraphs(comment: str) -> list[str]:
    text = re.sub(r"^(/\*| \*(?!/)) ?| ?\*/", "", comment, flags=re.M)
    return [part for part in textwrap.dedent(text).split("\n\n") if part.strip()]


def describe_header(header: str) -> dict[str, str]:
    """Its first comment is about all of it, and any other about the lines that follow."""
    opening, rest = header.split("*/\n", 1)
    entries = ""
    for comment, lines in re.findall(r"(^/\*(?s:.*?)\*/\n)?((?:^(?!/\*).+\n)+)", rest, re.M):
        # The others are include guards, and the compilers' attributes.
        if re.search(r"gpud_\w|#define GPUD_\w+ +\d", lines):
            entries += roff.code(lines.replace("GPUD_DIRECT ", "").rstrip())
            entries += "".join(f".IP\n{roff.prose(part)}" for part in comment_paragraphs(comment))
    purpose, *notes = comment_paragraphs(opening)
    purpose = purpose.removeprefix("gpud: ")
    return {
        "FUNCTIONS": ", ".join(re.findall(FUNCTION, header, re.M)),
        "HEADER_PURPOSE": roff.prose(purpose[0].upper() + purpose[1:])
        + "".join(map(roff.paragraph, notes)),
        "DECLARATIONS": entries.removeprefix(".PP\n"),
    }


def write_page(manual: Path, name: str, text: str) -> None:
    folder = manual / f"man{name[-1]}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")


def main(release: str, programs: Path, manual: Path) -> None:
    header = (ROOT / "client/include/gpud.h").read_text(encoding="utf-8")
    built = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    parts = {
        "RELEASE": release,
        "DATE": time.strftime("%Y-%m-%d", built),
        "VERBS": describe_verbs(programs / "gpuctl"),
        "REPORTS": describe_reports(programs / "gpuctl"),
        "RULE": describe_rule(programs / "gpuctl"),
        "SETTINGS": describe_settings((ROOT / "systemd/gpud.conf").read_text(encoding="utf-8")),
        **describe_daemon(programs / "gpud"),
        **describe_header(header),
    }
    shutil.rmtree(manual, ignore_errors=True)
    for template in HERE.glob("*.in"):
        text = template.read_text(encoding="utf-8")
        filled = re.sub(r"@([A-Z_]+)@", lambda name: parts[name[1]].rstrip("\n"), text)
        write_page(manual, template.stem, filled)
    for function in re.findall(FUNCTION, header, re.M):
        write_page(manual, f"{function}.3", ".so man3/gpud.h.3\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
