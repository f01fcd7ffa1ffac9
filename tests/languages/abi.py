"""What gpud's code uses of NVIDIA's headers, and what a set of those headers says about it.

No field is listed by hand. The names come from the preprocessed sources, and the layouts from the
compiler's debug information.
"""

import json
import re
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from harness import BUILD, ROOT

WORD = re.compile(r"[A-Za-z_]\w*")
NVIDIAS = re.compile(r"CU|cu(pti)?[A-Z]")
RECORD = re.compile(r"CUpti_Activity\w")
TRANSPARENT = ("typedef", "const_type", "volatile_type")
STORED_ENUMS = [f"CUpti_Activity{n}" for n in ("MemcpyKind", "MemoryKind", "MemoryOperationType")]
AGGREGATES = ("structure_type", "union_type")


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@dataclass
class Uses:
    words: set = field(default_factory=set)  # each identifier, before and after preprocessing
    headers: dict = field(default_factory=dict)  # NVIDIA's that it includes, in order
    directories: dict = field(default_factory=dict)  # the build's, of system headers

    def add(self, preprocessed):
        parts = re.split(r'^# \d+ "(.*)"(.*)\n', preprocessed, flags=re.M)
        ours = False
        for path, flags, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if ours and flags.startswith(" 1 3") and re.match("cu(pti|da)", Path(path).name):
                self.headers[Path(path).name] = None
            if ours := path.startswith((f"{ROOT}/client/", f"{ROOT}/daemon/")):
                self.words.update(WORD.findall(text))
                if flags in ("", " 1"):
                    self.words.update(WORD.findall(Path(path).read_text()))


def find_uses():
    """In each source of the client and the daemon that the build saw include cuda.h."""
    uses = Uses()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        *command, _, target, _, source = shlex.split(entry["command"])
        if not source.startswith((f"{ROOT}/client/", f"{ROOT}/daemon/")):
            continue
        depends = Path(entry["directory"], f"{target}.d")
        if not depends.exists() or re.search(r"/(cuda|cupti\w*)\.h\b", depends.read_text()):
            uses.add(output_of(*command, "-E", source))
            uses.directories |= dict.fromkeys(re.findall(r"-isystem (\S+)", entry["command"]))
    return uses


@dataclass
class Entry:
    """One of DWARF's."""

    tag: str
    attributes: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    def number(self, name):
        return int(self.attributes.get(name, "0").split()[0], 0)

    @property
    def name(self):
        return self.attributes.get("name")


def read_dwarf(path):
    entries, parents = {}, {}
    pattern = r"^ <(\d+)><(\w+)>: .*\(DW_TAG_(\w+)\)|^ +<\w+> +DW_AT_(\w+) *: (?:\(.*\): )?(.*)"
    text = output_of("readelf", "--debug-dump=info", path)
    for depth, offset, tag, attribute, value in re.findall(pattern, text, re.M):
        if tag:
            entry = parents[int(depth)] = entries[f"<0x{offset}>"] = Entry(tag)
            parents.get(int(depth) - 1, Entry("")).children.append(entry)
        else:
            entry.attributes[attribute] = value
    return entries


class Headers:
    """One set of headers. `directories` come before the build's."""

    def __init__(self, uses, directories, scratch):
        self.options = [f"-isystem{each}" for each in (*directories, *uses.directories)]
        self.includes = "".join(f"#include <{header}>\n" for header in uses.headers)
        macros = self.compile("", "-E", "-dM")
        defined = set(re.findall(r"^#define (\w+) +\S", macros, re.M))
        self.version = int(re.search(r"CUPTI_API_VERSION (\d+)", macros)[1])
        self.activity_text = Path(
            re.search(r"\S+/cupti_activity\.h", self.compile("", "-M"))[0]
        ).read_text()

        # As enumerators, the macros get into the debug information too.
        wanted = sorted(word for word in uses.words & defined if word.startswith("CU"))
        numbers = "".join(f"enum {{ macro_{word} = (long)({word}) }};\n" for word in wanted)
        debug = ["-g", "-fno-eliminate-unused-debug-types", "-aux-info", scratch / "prototypes"]
        self.compile(numbers, "-c", "-o", scratch / "types.o", *debug)
        declared = re.findall(r"extern (\w+ (\w+) \(.*\));", (scratch / "prototypes").read_text())
        self.functions = {name: prototype for prototype, name in declared}
        self.entries = read_dwarf(scratch / "types.o")
        self.types = {e.name: e for e in self.entries.values() if e.tag == "typedef"}
        self.constants = {
            e.name.removeprefix("macro_"): e.number("const_value")
            for e in self.entries.values()
            if e.tag == "enumerator"
        }

    def compile(self, text, *options):
        return output_of("cc", *self.options, *options, "-xc", "-", input=self.includes + text)

    def target(self, entry):
        """None for void."""
        return self.entries.get(entry.attributes.get("type"))

    def plain(self, entry):
        while entry and entry.tag in TRANSPARENT:
            entry = self.target(entry)
        return entry

    def is_aggregate(self, name):
        entry = self.plain(self.types.get(name))
        return bool(entry) and entry.tag in AGGREGATES and bool(entry.children)

    def size(self, name):
        return self.plain(self.types[name]).number("byte_size")

    def shape(self, entry):
        """How its bytes are read."""
        entry = self.plain(entry)
        if entry.tag == "array_type":
            return (
                f"{self.shape(self.target(entry))}[{entry.children[0].number('upper_bound') + 1}]"
            )
        kinds = {"pointer_type": "pointer", "enumeration_type": "enum"}
        kind = kinds.get(entry.tag) or entry.attributes.get("encoding", entry.tag).split("(")[-1]
        return f"{entry.number('byte_size')}-byte {kind.rstrip(')')}"

    def fields(self, name):
        """Each innermost field's path, with its offset and shape."""
        return dict(self._walk(self.plain(self.types[name]), "", 0))

    def _walk(self, aggregate, prefix, base):
        for member in aggregate.children:
            path = f"{prefix}.{member.name}" if member.name else prefix
            offset = base + member.number("data_member_location")
            inner = self.plain(self.target(member))
            if inner.tag in AGGREGATES:
                yield from self._walk(inner, path, offset)
            elif "bit_size" in member.attributes:
                bits = member.number("data_bit_offset"), member.number("bit_size")
                yield path, (offset, f"bits {bits}")
            else:
                yield path, (offset, self.shape(inner))

    def reached_from(self, words):
        """NVIDIA's types of these names, and all that they contain or point to."""
        seen, waiting = {}, [self.types.get(word) for word in words if NVIDIAS.match(word)]
        while waiting:
            entry = waiting.pop()
            if entry and id(entry) not in seen:
                seen[id(entry)] = entry
                waiting += [self.target(entry), *entry.children]
        return seen.values()

    def delivered(self, name, words):
        """The struct that this release hands over where we read `name`. It may still declare older
        versions of a record, so this goes by what it says of the kinds that we enable."""
        if not RECORD.match(name):
            return name
        said = re.findall(
            r"/\*\*((?:(?!\*/).)*)\*/\s*(CUPTI_ACTIVITY_KIND_\w+)", self.activity_text, re.S
        )
        comments = " ".join(comment for comment, kind in said if kind in words)
        [version] = set(re.findall(rf"\b{name.rstrip('0123456789')}\d*\b", comments))
        return version


def is_shared(name):
    """Whether we and CUPTI may both step through an array of it, and so must agree on its size."""
    given_by_cupti = RECORD.match(name) or name.endswith(
        ("CallbackData", "ResourceData", "StateData")
    )
    return name.startswith("CUpti_") and not name.endswith("Params") and not given_by_cupti


def struct_differences(name, words, ours, theirs):
    """A field counts if we use its name anywhere. In parameters all do, since we fill those
    by position too, and give their size: CUPTI refuses one that is larger than it knows."""
    delivered = theirs.delivered(name, words)
    if delivered not in theirs.types:
        yield f"{name} is missing"
        return
    mine, real = ours.fields(name), theirs.fields(delivered)
    is_filled = name.endswith("Params") or is_shared(name)
    for path, layout in mine.items():
        is_read = set(path.split(".")[1:]) <= words
        if (is_filled or is_read) and real.get(path) != layout:
            yield f"{name}{path} is {layout}, but in {delivered} {real.get(path)}"
    if is_shared(name) and ours.size(name) != theirs.size(name):
        yield f"{name} has {ours.size(name)} bytes, but there {theirs.size(name)}"


def differences(words, ours, theirs):
    """How code that has these words, and was built with our headers, would misread theirs."""
    for table in ("constants", "functions"):
        mine, real = getattr(ours, table), getattr(theirs, table)
        for word in filter(NVIDIAS.match, words & mine.keys()):
            if real.get(word) != mine[word]:
                yield f"{word} is {mine[word]}, but there {real.get(word)}"
    for entry in ours.reached_from(words):
        if entry.tag == "typedef" and ours.is_aggregate(entry.name):
            yield from struct_differences(entry.name, words, ours, theirs)
    # These go into the trace as numbers, which the views turn into words.
    for entry in ours.reached_from(STORED_ENUMS):
        value = ours.constants.get(entry.name)
        if entry.tag == "enumerator" and theirs.constants.get(entry.name, value) != value:
            yield f"{entry.name} is {value}, but there {theirs.constants[entry.name]}"
