"""Each export of a real recording, read by another reader, has the samples that jsonl has."""
import collections
import csv
import io
import json
import lzma
import os
import pathlib
import re
import struct

import pytest

from harness import LOCUS, WORKLOADS, build, info, locus, need, run, samples, symbol_range
from profile_file import Reader, Sample, make_profile

pytestmark = pytest.mark.usefixtures("work")

Recording = collections.namedtuple("Recording", "path program samples")


@pytest.fixture(scope="module", name="recording")
def record_once(tmp_path_factory):
    """Over a second, so that the file has several chunks; with inlined calls, and code that has no symbols."""
    need("g++")
    folder = tmp_path_factory.mktemp("exports")
    program = build("shares.c", out=folder / "shares")
    path = folder / "profile.locus"
    locus("record", "-o", path, "--", "sh", "-c", 'timeout 0.6 "$0"; timeout 0.6 g++ -O2 -S -o /dev/null "$1"; true',
          program, WORKLOADS / "compile_me.cpp")
    return Recording(path, program, samples(path))


def with_function(found, name):
    count = sum(any(frame["function"] == name for frame in sample["frames"]) for sample in found)
    assert count > 0
    return count


def export(path, kind, out="out"):
    locus("export", path, "--format", kind, "-o", out)
    return pathlib.Path(out)


def test_a_reader_written_from_the_specification_agrees(recording):
    assert len(recording.samples) > 50
    assert list(Reader(recording.path).samples()) == [
        (*(sample[key] for key in ("time_ns", "pid", "tid", "comm", "event", "period", "stack")),
         [tuple(frame[key] for key in ("image", "offset", "function", "file", "line")) for frame in sample["frames"]])
        for sample in recording.samples]


def test_folded_offsets_and_merge(recording):
    lines = [line.rsplit(" ", 1) for line in export(recording.path, "folded").read_text().splitlines()]
    assert sum(int(count) for _, count in lines) == len(recording.samples) == info(recording.path)["samples"]
    assert sum(int(count) for stack, count in lines if "half" in stack.split(";")) == with_function(
        recording.samples, "half")
    rows = list(csv.DictReader(io.StringIO(export(recording.path, "offsets").read_text()), delimiter="\t"))
    leaves = [(sample["frames"] or [{}])[0] for sample in recording.samples]
    assert {(row["image"], row["offset"], row["vma"]): int(row["samples"]) for row in rows} == collections.Counter(
        tuple(leaf.get(key) or "" for key in ("image", "offset", "vma")) for leaf in leaves)
    assert sum(int(row["weight"]) for row in rows) == sum(sample["period"] for sample in recording.samples)
    locus("merge", recording.path)
    assert samples("merged.locus") == recording.samples


def test_pprof(recording):
    need("go")
    out = export(recording.path, "pprof")
    top = run("go", "tool", "pprof", "-top", "-nodefraction=0", "-sample_index=samples", out).stdout
    assert f" of {len(recording.samples)} total" in top
    assert int(re.search(r"(\d+) +\S+% +half\b", top)[1]) == with_function(recording.samples, "half")
    raw = run("go", "tool", "pprof", "-raw", out).stdout
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", recording.program).stdout)[1]
    assert f"{recording.program} {build_id}" in raw and "comm:[shares]" in raw
    assert re.search(r"half \S*shares.c:\d+", raw)


def callgrind_costs(path, *flags):
    """The samples of each function, and of the program."""
    need("callgrind_annotate")
    done = run("callgrind_annotate", "--auto=no", "--threshold=100", "--show-percs=no", *flags, path)
    assert done.stderr == ""
    found = re.findall(r"^ *[\d,]+ +([\d,]+) +(?:\S*:)?(.+?)(?: \[.*\])?$", done.stdout, re.MULTILINE)
    return [(name, int(count.replace(",", ""))) for count, name in found]


def test_callgrind(recording):
    out = export(recording.path, "callgrind")
    (title, total), *functions = callgrind_costs(out)
    assert title == "PROGRAM TOTALS" and total == sum(count for _, count in functions) == len(recording.samples)
    assert ("half", with_function(recording.samples, "half")) in callgrind_costs(out, "--inclusive=yes")


def test_callgrind_counts_recursion_once():
    path = make_profile([Sample(["main", "a", "b", "a", "b"]), Sample(["main", "a"])])
    assert dict(callgrind_costs(export(path, "callgrind"), "--inclusive=yes")) == {
        "PROGRAM TOTALS": 2, "main": 2, "a": 2, "b": 1}


def test_firefox(recording):
    profile = json.loads(export(recording.path, "firefox").read_text())
    found = []
    for thread in profile["threads"]:
        for name in ("samples", "stackTable", "frameTable", "funcTable", "resourceTable", "nativeSymbols", "markers"):
            assert {len(each) for each in thread[name].values() if isinstance(each, list)} == {thread[name]["length"]}
        stacks, frames = thread["stackTable"], thread["frameTable"]
        assert all(prefix is None or prefix < index for index, prefix in enumerate(stacks["prefix"]))
        for time, stack in zip(thread["samples"]["time"], thread["samples"]["stack"]):
            names = []
            while stack is not None:
                names.append(thread["stringArray"][thread["funcTable"]["name"][frames["func"][stacks["frame"][stack]]]])
                stack = stacks["prefix"][stack]
            found.append((round(time * 1e6), [name for name in names if not name.startswith("[")]))
    assert sorted(found) == sorted(
        (sample["time_ns"], [frame["function"] for frame in sample["frames"] if (frame["function"] or "[")[0] != "["])
        for sample in recording.samples)


def hpcrun_stacks(data):
    """Each sample count in an .hpcrun file, with its stack of load modules and addresses."""
    assert data.startswith(b"HPCRUN-profile____04.00b") and data.endswith(b"HPCRUNsm")
    _, _, at, map_end, tree, tree_end, _, _, _, _, values, values_end = struct.unpack(">12Q", data[-112:-16])
    modules, at = {0: None}, at + 4
    while at < map_end:
        module, size = struct.unpack_from(">HI", data, at)
        modules[module], at = data[at + 6:at + 6 + size].decode(), at + 14 + size
    nodes = {node: rest for node, *rest in struct.iter_unpack(">IIHQx", data[tree + 8:tree_end])}
    at = values + 2 + 18 * struct.unpack_from(">H", data, values)[0] + 12
    index = at + 10 * struct.unpack_from(">Q", data, at - 12)[0]
    for node, first in list(struct.iter_unpack(">IQ", data[index:values_end]))[:-1]:
        stack = []
        while node:
            node, module, address = nodes[node]
            stack.append((modules[module], address))
        yield struct.unpack_from(">Q", data, at + 10 * (first + 1))[0], stack


def test_hpctoolkit(recording):
    files = export(recording.path, "hpctoolkit").glob("*.hpcrun")
    stacks = [each for file in files for each in hpcrun_stacks(file.read_bytes())]
    assert sum(count for count, _ in stacks) == len(recording.samples)
    half = symbol_range(recording.program, "half")
    assert with_function(recording.samples, "half") == sum(
        count for count, stack in stacks if any(name == str(recording.program) and at in half for name, at in stack))
    assert "there already" in locus("export", recording.path, "--format", "hpctoolkit", "-o", "out", status=1).stderr
    assert os.listdir() == ["out"]


def test_hpctoolkit_gets_the_kernels_symbols():
    locus("record", "-F", "2000", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=600")
    leaves = [sample["frames"][0] for sample in samples() if sample["frames"]]
    expected = collections.Counter(frame["function"] for frame in leaves if frame["kind"] == "kernel")
    if not any(expected):
        pytest.skip("the kernel is not sampled or not named here")
    out = export("profile.locus", "hpctoolkit")
    symbols = {f"kernel_symbols/{path.name}": [(int(line.split()[0], 16), line.split()[2])
                                               for line in lzma.decompress(path.read_bytes()).decode().splitlines()]
               for path in (out / "kernel_symbols").iterdir()}
    found = collections.Counter()
    for count, stack in (each for file in out.glob("*.hpcrun") for each in hpcrun_stacks(file.read_bytes())):
        if stack and stack[0][0] in symbols:
            found[max(symbol for symbol in symbols[stack[0][0]] if symbol[0] <= stack[0][1])[1]] += count
    assert found == expected


def test_a_failed_export_leaves_the_old_file(recording):
    out = pathlib.Path("out")
    out.write_text("precious")
    locus("export", "/bin/sh", "--format", "jsonl", "-o", out, status=1)
    done = run("sh", "-c", 'trap "" XFSZ; ulimit -f 1; "$@"', "sh", LOCUS, "export", recording.path, "--format",
               "jsonl", "-o", out, status=1)
    assert "cannot write out" in done.stderr
    assert out.read_text() == "precious" and os.listdir() == ["out"]
    assert "No space" in locus("export", recording.path, "--format", "folded", "-o", "/dev/full", status=1).stderr
    done = locus("export", recording.path, "--format", "folded", "-o", recording.path, status=2)
    assert "also an input" in done.stderr


def test_a_perf_data_file_is_read_directly():
    need("perf")
    run("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-o", "perf.data", "timeout", "0.2",
        build("shares.c"), status=None)
    count = len(run("perf", "script", "-F", "tid").stdout.splitlines())
    assert info("perf.data")["samples"] == count > 0
    assert "half" in run("sh", "-c", 'cat perf.data | "$0" report -', LOCUS).stdout


def test_debug_files_name_a_profile_later():
    need("strip")
    os.mkdir("debug")
    run("strip", "-o", "stripped", build("shares.c", out="debug/stripped"))
    locus("record", "--", "timeout", "0.3", "./stripped", status=None)
    assert "half" not in locus("report").stdout
    assert "half" in locus("report", "--debug-dir", "debug").stdout
    locus("merge", "--debug-dir", "debug")
    assert "half" in locus("report", "merged.locus").stdout
