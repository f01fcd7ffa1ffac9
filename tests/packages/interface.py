"""What a release promises, as sets of lines. A later one keeps the promise if it has them all."""

import importlib
import inspect
import os
import re
import sys
from unittest import mock

from google.protobuf import descriptor_pb2
from gpuctl_help import REPORT_LISTS, read_reports, read_verbs
from harness import ROOT

HEADER = ROOT / "client/include/gpud.h"
RUST_API = ROOT / "tests/workloads/rust/api.rs"
PROTOCOLS = (ROOT / "proto/gpud.proto", ROOT / "cli/fleet/fleet.proto")


def of_library(node):
    library = node.build / "lib/libgpud.so"
    dynamic = node.run("readelf", "--dynamic", library).stdout
    symbols = node.run("nm", "--dynamic", "--defined-only", library).stdout
    # Programs that are linked already do not care whether a version is still the default.
    exported = re.findall(r" [^A] (\w+)@+(\S+)", symbols)
    soname = re.search(r"soname: \[(.*)\]", dynamic)[1]
    return {f"soname {soname}"} | {f"symbol {version} {name}" for name, version in exported}


def of_gpuctl(node):
    lines = set()
    for verb in read_verbs(node.gpuctl):
        for option in verb.options:
            value = " VALUE" if option.value else ""
            lines.add(f"gpuctl {verb.name} --{option.name}{value}")
            if option.letter:
                lines.add(f"gpuctl {verb.name} -{option.letter}{value}")
    for verb in REPORT_LISTS:
        lines |= {f"gpuctl {verb} {name}" for name in read_reports(node.gpuctl, verb)}
    return lines


def of_daemon(node):
    flags = re.findall(r"^  (--[a-z-]+)", node.run(node.gpud, "--help").stdout, re.M)
    lines = {f"gpud {flag}" for flag in flags}
    settings = node.run(node.gpud, "--check", "--config", os.devnull).stdout
    for section, body in re.findall(r"^(\[\w+\])\n([^[]*)", settings, re.M):
        lines |= {f"setting {section} {key}" for key in re.findall(r"^\w+", body, re.M)}
    return lines


def of_sql(node):
    return {
        f"{kind} {row['name']}.{column}"
        for kind, words in (("column", ()), ("history", ("--history",)))
        for row in node.listing("sql", "--schema", *words)
        for column in row["columns"].split(", ")
    }


def of_function(name, function):
    """A later one may have more parameters, if they are optional and move none of these."""
    required = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        optional = each.default is not each.empty
        default = f" = {each.default!r}" if optional else ""
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes any {each.kind.description}"
            continue
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name} takes argument {place}{default}"
        if each.kind != each.POSITIONAL_ONLY:
            at = "" if each.kind == each.KEYWORD_ONLY else f" as argument {place}"
            yield f"{name} takes {each.name}{default}{at}"
        if not optional:
            required.append(str(place) if each.kind == each.POSITIONAL_ONLY else each.name)
    yield f"{name} requires ({', '.join(required)})"


def of_class(name, kind):
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__ if base.__name__[0] != "_")
    for member, value in vars(kind).items():
        if member[0] != "_" or member in ("__call__", "__enter__", "__exit__"):
            yield f"{name}.{member}"
            if inspect.isfunction(value):
                yield from of_function(f"{name}.{member}", value)
        elif member == "__init__":
            attributes = re.findall(r"self\.([a-z]\w*)(?::.*)? = ", inspect.getsource(value))
            yield from (f"{name}.{attribute}" for attribute in attributes)


def of_python():
    # Neither PyTorch nor the library need be there.
    absent = {"torch": mock.MagicMock(), "gpud._library": mock.MagicMock()}
    path = [str(ROOT / "python"), *sys.path]
    with mock.patch.dict(sys.modules, absent), mock.patch.object(sys, "path", path):
        gpud, torch = map(importlib.import_module, ("gpud", "gpud.torch"))
        lines = {f"filter {name}" for name in gpud._trace.Filters.__annotations__}
        for module, unlisted in ((gpud, ("open", "range")), (torch, ())):
            for name in (*module.__all__, *unlisted):
                describe = (
                    of_class if inspect.isclass(value := getattr(module, name)) else of_function
                )
                lines.update(describe(f"{module.__name__}.{name}", value))
    return {f"python {line}" for line in lines}


def of_build(node):
    return of_library(node) | of_gpuctl(node) | of_daemon(node) | of_sql(node) | of_python()


def of_header(node, header):
    """The functions' types, the constants, and the structs' members in their order."""
    node.run("gcc", "-fsyntax-only", "-aux-info", "functions", "-x", "c", header)
    functions = re.findall(r"extern (.*\bgpud_.*)", (node.directory / "functions").read_text())
    text = node.run("gcc", "-E", "-dD", "-P", "-x", "c", header).stdout
    lines = {*functions, *re.findall(r"^#define GPUD_\w+ \d\w*", text, re.M)}
    for name, body in re.findall(r"(struct gpud_\w+) \{(.*?)\}", text, re.S):
        members = enumerate(body.split(";")[:-1])
        lines |= {f"{name} {place} {' '.join(member.split())}" for place, member in members}
    return lines


def descriptors(node, protocols):
    folders = [f"-I{path.parent}" for path in protocols]
    node.run("protoc", "--descriptor_set_out=descriptors", *folders, *protocols)
    data = (node.directory / "descriptors").read_bytes()
    return descriptor_pb2.FileDescriptorSet.FromString(data).file


def of_scope(scope, messages, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        yield (name := f"{scope}.{message.name}")
        for field in message.field:
            kind = f"{field.Label.Name(field.label)} {field.Type.Name(field.type)}{field.type_name}"
            if field.HasField("oneof_index"):
                kind += f" in {message.oneof_decl[field.oneof_index].name}"
            yield f"{name}.{field.name} = {field.number}, {kind}"
        yield from of_scope(name, message.nested_type, message.enum_type)


def of_protocols(node, protocols):
    files = descriptors(node, protocols)
    return {line for f in files for line in of_scope(f.package, f.message_type, f.enum_type)}
