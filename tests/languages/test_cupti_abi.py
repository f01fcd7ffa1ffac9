"""gpud is built with one release's headers and loads whichever CUPTI a job has. This holds what its
code reads and writes against the real headers of other releases."""

import re
import shutil

import pytest
from abi import Headers, differences, find_uses
from harness import ROOT
from programs import LANGUAGES, find_program

RELEASES = {"12.9": 28, "13.0": 130001, "13.5": 130501}
pytestmark = pytest.mark.long

# Changes that a release could make: a header, a pattern, its replacement, and what must be named.
CHANGES = [
    (
        "activity",
        r" gridY;(.*?) gridZ;",
        r" gridZ;\1 gridY;",
        "CUpti_ActivityKernel9.gridY CUpti_ActivityKernel9.gridZ",
    ),
    ("activity", r"uint32_t (localMemoryPerThread;)", r"float \1", ""),
    ("activity", r"uint32_t (value;)", r"int32_t \1", "CUpti_ActivityMemset4.value"),
    ("activity", r"(KIND_MEMORY2 *=) 49", r"\1 490", "CUPTI_ACTIVITY_KIND_MEMORY2"),
    ("activity", r"(KIND_PINNED *=) 2", r"\1 20", "CUPTI_ACTIVITY_MEMORY_KIND_PINNED"),
    ("activity", r"(FlushAll\()uint32_t", r"\1uint64_t", "cuptiActivityFlushAll"),
    ("pcsampling", r"uint32_t samples;", r"\g<0> int more;", "CUpti_PCSamplingStallReason"),
    ("pcsampling", r"(STRING_SIZE +)128", r"\g<1>256", "CUPTI_STALL_REASON_STRING_SIZE"),
    (
        "pmsampling",
        r"uint8_t (overflow;)",
        r"int \1",
        "CUpti_PmSampling_DecodeData_Params.overflow",
    ),
    ("cuda_meta", r"struct cuStreamWaitEvent_params_st \{", r"\g<0> int more;", ""),
]


def includes_of(release):
    folder = LANGUAGES / f"cupti-{release}"
    find_program("cupti", folder / "unpacked", installer="scripts/languages")
    return list(folder.glob("nvidia/*/include"))


def number_in(source, name):
    return int(re.search(rf"#define {name} (\d+)", (ROOT / source).read_text())[1])


def misread_parameters(ours, theirs):
    """Several calls' parameters are read through the struct of one."""
    source = (ROOT / "client/cupti/calls.c").read_text()
    readers = dict(re.findall(r"CUstream (\w+)\(.*\n.*\(const (\w+) \*\)parameters", source))
    families = re.findall(r'\{"(cu\w+)", CALL_.*?(stream_of_\w+)?\}', source)
    assert {reader for _, reader in families} == {"", *readers}
    for name in filter(lambda name: name.endswith("_params"), theirs.types):
        reader = next((reader for prefix, reader in families if name.startswith(prefix)), "")
        # A first version, with 32-bit addresses, fails in a 64-bit process, and is then not read.
        if reader and name.replace("_params", "_v2_params") not in theirs.types:
            mine, real = ours.fields(readers[reader]), theirs.fields(name)
            if any(real.get(path) != mine.get(path) for path in (".hStream", ".config")):
                yield name
        # As client/inspect/launched.c reads them.
        if re.fullmatch("cuLaunch(Cooperative)?Kernel(_ptsz)?_params", name):
            mine = ours.fields("cuLaunchKernel_params")
            if not theirs.fields(name).items() <= mine.items():
                yield name


# One test, since each of pytest's workers would otherwise preprocess the sources again.
def test_each_release_lays_out_what_we_use_as_we_expect_and_a_change_would_show(tmp_path):
    includes = {release: includes_of(release) for release in RELEASES}
    uses = find_uses()
    ours = Headers(uses, [], tmp_path)
    for release, version in RELEASES.items():
        theirs = Headers(uses, includes[release], tmp_path)
        assert theirs.version == version
        assert sorted(differences(uses.words, ours, theirs)) == [], release
        assert list(misread_parameters(ours, theirs)) == [], release
        ids = (theirs.constants[f"CUPTI_{api}_TRACE_CBID_SIZE"] for api in ("DRIVER", "RUNTIME"))
        assert max(ids) <= number_in("client/cupti/calls.c", "MAX_CALLBACK_IDS")
    assert version // 100 == number_in("client/cupti/library.c", "NEWEST_CHECKED_VERSION") // 100
    assert theirs.delivered("CUpti_ActivityKernel9", uses.words) == "CUpti_ActivityKernel13"

    spoilt = Headers(uses, [spoil(*includes[release], tmp_path / "spoilt")], tmp_path)
    assert culprits(uses.words, ours, spoilt) == {
        name for *_, names in CHANGES for name in names.split()
    }
    newly_read = culprits(uses.words | {"localMemoryPerThread"}, ours, spoilt)
    assert "CUpti_ActivityKernel9.localMemoryPerThread" in newly_read
    assert list(misread_parameters(ours, spoilt)) == ["cuStreamWaitEvent_params"]


def culprits(words, ours, theirs):
    return {difference.split()[0] for difference in differences(words, ours, theirs)}


def spoil(include, copy):
    shutil.copytree(include, copy)
    for name, old, new, _ in CHANGES:
        [header] = copy.glob(f"*_{name}.h")
        text, count = re.subn(old, new, header.read_text(), flags=re.S)
        assert count, old
        header.write_text(text)
    return copy
