"""locus import: recordings of the perf that is installed, of other perfs, and made-up ones."""
import collections
import csv
import os
import pathlib
import shutil
import struct
import subprocess

import pytest

import harness as h

pytestmark = pytest.mark.usefixtures("work")
CORPUS = h.ROOT.parent / "shared" / "perf-data"
DWARF = ["--call-graph", "dwarf"]


@pytest.fixture(autouse=True)
def own_home(work, monkeypatch):
    """perf keeps its build-ID cache in the home directory."""
    monkeypatch.setenv("HOME", str(work))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)


def perf_record(*arguments, out="perf.data", event="cpu-clock"):
    h.need("perf")
    if h.run("perf", "--version", status=None).returncode != 0:
        pytest.skip("perf is not installed for this kernel")
    command = ["perf", "record", "-q", "--no-bpf-event", "-e", event, "-F", "2000", "-o", out, *map(str, arguments)]
    if out != "-":
        h.run(*command)
        return
    with open("perf.data", "wb") as pipe:
        subprocess.run(command, stdout=pipe, check=True, timeout=300)


def perf_counts():
    lines = h.run("perf", "script", "-i", "perf.data", "-G", "-F", "event").stdout.split()
    return collections.Counter(line.removesuffix(":") for line in lines)


def imported(*arguments, path="perf.data"):
    h.locus("import", path, *arguments)
    return h.samples()


def is_whole(sample):
    return h.functions(sample)[1:3] == ["outer", "main"] and sample["stack"] == "complete"


def in_shares(found):
    return [sample for sample in found
            if any((frame["image"] or "").endswith("/shares") for frame in h.user_frames(sample)[:1])]


def test_recordings_of_other_perfs_have_their_known_counts():
    if not CORPUS.is_dir():
        pytest.skip(f"{CORPUS} is absent")
    rows = list(csv.DictReader((CORPUS / "INDEX.tsv").read_text().splitlines(), delimiter="\t"))
    counts = {}
    for row in rows:
        h.locus("import", CORPUS / row["file"])
        counts[row["file"]] = h.info()["samples"]
    assert counts == {row["file"]: int(row["samples"]) for row in rows}


@pytest.mark.parametrize("options, out", [([], "perf.data"), ([], "-"), (["-z"], "perf.data"), (["-B"], "perf.data"),
                                          (["--buildid-mmap"], "-")])
def test_stack_dumps_are_unwound(options, out):
    perf_record(*DWARF, *options, h.build("shares.c"), "10", out=out)
    found = imported()
    assert len(found) == perf_counts().total()
    assert h.share(in_shares(found), is_whole) > 0.98


def test_a_directory_of_several_threads_is_read_whole():
    perf_record(*DWARF, "--threads", h.build("shares.c"), "10")
    found = imported()
    assert len(found) == perf_counts().total()
    assert h.share(in_shares(found), is_whole) > 0.98
    os.mkdir("alone")
    assert "--threads" in h.locus("import", shutil.copy("perf.data/data", "alone"), status=1).stderr


def test_call_chains_give_the_callers():
    perf_record("-g", h.build("shares.c", "-O0", "-fno-omit-frame-pointer"), "5")
    assert h.share(in_shares(imported()), lambda sample: h.functions(sample)[1:3] == ["outer", "main"]) > 0.98


@pytest.mark.parametrize("event", ["cpu-clock,page-faults", "{cpu-clock,page-faults}", "{cpu-clock,task-clock}:S"])
def test_each_event_has_the_samples_that_perf_gives_it(event):
    perf_record(h.build("shares.c"), "5", event=event)
    assert collections.Counter(sample["event"] for sample in imported()) == perf_counts()


@pytest.mark.parametrize("out", ["perf.data", "-"])
def test_stdin_may_be_a_pipe(out):
    perf_record(*DWARF, h.build("shares.c"), "5", out=out)
    h.run("sh", "-c", "cat perf.data | $0 import - -o piped.locus", h.LOCUS)
    assert h.samples("piped.locus") == imported()


def test_reading_commands_take_a_perf_data():
    perf_record(h.build("shares.c"), "5")
    assert h.samples("perf.data") == imported()
    assert "half" in h.locus("report", "perf.data").stdout


@pytest.mark.parametrize("options", [["-N"], ["-B"]])
def test_another_file_at_the_path_gives_no_names_and_a_sysroot_does(work, options):
    program = h.build("shares.c")
    perf_record(*options, program, "5")
    kept = work / "root" / program.relative_to("/")
    kept.parent.mkdir(parents=True)
    shutil.copy(program, kept)
    # In place, so that not even the inode changes.
    program.write_bytes(h.build("shares.c", "-Dhalf=impostor", out="other").read_bytes())
    assert f"no names for code in {program}" in h.locus("import", "perf.data").stderr
    assert h.share(in_shares(imported()), lambda sample: h.leaf(sample) is None) == 1
    assert h.share(in_shares(imported("--sysroot", "root")), lambda sample: h.leaf(sample) == "half") > 0.3


def test_a_file_that_is_replaced_during_the_recording_is_not_named_from_its_successor(work):
    if os.major(work.stat().st_dev) == 0:
        pytest.skip("this file system does not show the devices that mappings have")
    h.build("shares.c")
    h.build("shares.c", "-Dhalf=impostor", out="other")
    perf_record("-N", "sh", "-c", "./shares 5; mv other shares")
    assert h.share(in_shares(imported()), lambda sample: h.leaf(sample) is None) == 1


def test_a_deleted_file_is_found_in_the_cache_of_perf():
    program = h.build("shares.c")
    perf_record(*DWARF, program, "5")
    program.unlink()
    assert h.share(in_shares(imported()), is_whole) > 0.98


def test_a_jitdump_needs_no_inject_step():
    if os.uname().machine != "x86_64":
        pytest.skip("the workload generates x86-64 code")
    perf_record(*DWARF, "-k", "mono", h.build("reuse_code.c"), "buffered", "100")
    found = h.with_user_stack(imported())
    for name in "code_a", "code_b":
        assert h.share(found, lambda sample, name=name: h.functions(sample)[:3] == [name, "run_code", "main"]) > 0.4


@pytest.mark.parametrize("out", ["perf.data", "-"])
def test_a_cut_file_gives_the_samples_before_the_cut(out):
    perf_record(*DWARF, h.build("shares.c"), "20", out=out)
    whole = imported()
    status = os.stat("perf.data")
    os.truncate("perf.data", status.st_size // 2)
    assert "is cut" in h.locus("import", "perf.data").stderr
    found = h.samples()
    assert len(found) == pytest.approx(len(whole) / 2, rel=0.2)
    assert h.share(in_shares(found), is_whole) > 0.95


def test_a_file_that_perf_did_not_close_gives_its_samples():
    perf_record(h.build("shares.c"), "5")
    count = perf_counts().total()
    data = bytearray(pathlib.Path("perf.data").read_bytes())
    start, size = struct.unpack_from("<QQ", data, 40)
    struct.pack_into("<Q", data, 48, 0)
    pathlib.Path("perf.data").write_bytes(data[:start + size])
    assert "not closed" in h.locus("import", "perf.data").stderr
    assert h.info()["samples"] == count


# Made-up recordings, in pipe mode, of one event whose samples have IP, TID and TIME.
IP_TID_TIME, CALLCHAIN, BRANCH_STACK = 7, 1 << 5, 1 << 11
KERNEL, USER = 1, 2


def record(kind, body, misc=USER):
    body += b"\0" * (-len(body) % 8)
    return struct.pack("<IHH", kind, misc, len(body) + 8) + body


def side_band(kind, pid, time, body, misc=USER):
    return record(kind, body + b"\0" * (-len(body) % 8) + struct.pack("<iiQ", pid, pid, time), misc)


def mapping(pid, time, path, start=0x10000, offset=0, misc=USER):
    return side_band(1, pid, time, struct.pack("<iiQQQ", pid, pid, start, 0x10000, offset) + path + b"\0", misc)


def fork(pid, parent, time):
    return side_band(7, pid, time, struct.pack("<iiiiQ", pid, parent, pid, parent, time))


def sample_at(pid, time, ip=0x10010, more=(), misc=USER):
    return record(9, struct.pack(f"<QiiQ{len(more)}Q", ip, pid, pid, time, *more), misc)


def made_up(*records, arch=b"x86_64", sample_type=IP_TID_TIME, branch_type=0):
    sample_id_all = 1 << 18
    attr = struct.pack("<IIQQQQQ24xQ", 1, 80, 0, 1000, sample_type, 0, sample_id_all, branch_type)
    feature = record(80, struct.pack("<QI", 6, 16) + arch.ljust(16, b"\0"))
    pathlib.Path("perf.data").write_bytes(b"PERFILE2" + struct.pack("<Q", 16) + record(64, attr) + feature
                                          + b"".join(records))


def places(sample):
    return [(frame["image"], frame["offset"]) for frame in sample["frames"]]


def test_forks_of_tasks_that_were_there_leave_their_own_mappings():
    made_up(mapping(10, 0, b"/parent"), mapping(20, 0, b"/child"), fork(20, 10, 0), fork(30, 10, 0), fork(40, 10, 5),
            sample_at(20, 10), sample_at(30, 11), sample_at(40, 12))
    assert [sample["frames"][0]["image"] for sample in imported()] == ["/child", None, "/parent"]


def test_records_are_taken_in_time_order_across_rounds():
    end_of_round = record(68, b"")
    made_up(mapping(1, 5, b"/first"), sample_at(1, 30), end_of_round,
            sample_at(1, 10), mapping(1, 20, b"/second"), end_of_round, sample_at(1, 40), end_of_round)
    assert [(sample["time_ns"], sample["frames"][0]["image"]) for sample in imported()] == [
        (5, "/first"), (25, "/second"), (35, "/second")]


def test_a_branch_call_stack_gives_the_callers():
    call_stack, hardware_index = 1 << 11, 1 << 17
    chain = [2, 2**64 - 512, 0x10010]
    branches = [2, 31, 0x10200, 0x10000, 0, 0x10400, 0x10180, 0]
    made_up(mapping(1, 1, b"/program"), sample_at(1, 2, more=chain + branches),
            sample_type=IP_TID_TIME | CALLCHAIN | BRANCH_STACK, branch_type=call_stack | hardware_index)
    assert places(imported()[0]) == [("/program", "0x10"), ("/program", "0x201"), ("/program", "0x401")]


def test_the_kernel_and_vdso_of_this_machine_are_not_taken_for_the_recorded_ones():
    text, module = 0xffffffff81000000, 0xffffffffc0000000
    made_up(mapping(-1, 0, b"[kernel.kallsyms]_text", text, text, KERNEL),
            mapping(-1, 0, b"/lib/modules/0/ext4.ko", module, 0, KERNEL), mapping(1, 1, b"[vdso]", 0x7f0000000000),
            sample_at(1, 2, text + 0x2000, misc=KERNEL), sample_at(1, 3, module + 0x20, misc=KERNEL),
            sample_at(1, 4, 0x7f0000000a00))
    found = imported()
    assert [places(sample) for sample in found] == [[("[kernel]", "0x2000")], [("[ext4]", "0x20")],
                                                    [("[vdso]", "0xa00")]]
    assert {sample["frames"][0]["function"] for sample in found} == {None}


def test_losses_are_counted():
    made_up(sample_at(1, 1), side_band(2, 1, 2, struct.pack("<QQ", 0, 7)), side_band(13, 1, 3, struct.pack("<Q", 4)))
    imported()
    assert h.info()["lost"] == 11


def test_an_unknown_architecture_gives_leaf_offsets_and_a_warning():
    made_up(mapping(1, 1, b"/program"), sample_at(1, 2), arch=b"riscv64")
    assert "architecture riscv64" in h.locus("import", "perf.data").stderr
    assert places(h.samples()[0]) == [("/program", "0x10")]


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"), (b"PERFFILE" + bytes(200), "version 1"), (b"2ELIFREP" + bytes(200), "byte order"),
    (b"#!/bin/sh\n" * 20, "not a perf.data"), (b"PERFILE2" + b"\xff" * 200, "damaged"),
    (b"PERFILE2\x68" + bytes(20), "cut"), (b"PERFILE2\x10" + bytes(7), "cut")])
def test_what_cannot_be_read_is_refused_with_the_cause_and_the_output_stays(content, cause):
    pathlib.Path("perf.data").write_bytes(content)
    pathlib.Path("profile.locus").write_text("earlier")
    assert cause in h.locus("import", "perf.data", status=1).stderr
    assert pathlib.Path("profile.locus").read_text() == "earlier"


def test_a_recording_without_samples_is_no_success():
    made_up(mapping(1, 1, b"/program"))
    assert "no samples" in h.locus("import", "perf.data", status=1).stderr
    assert not os.path.exists("profile.locus")


def test_the_vdso_is_named_when_build_ids_are_in_the_mappings():
    perf_record(*DWARF, "--buildid-mmap", h.build("stacks.c", "-pthread"), "clocks", 150)
    h.locus("import", "perf.data")
    found = [sample for sample in h.with_user_stack(h.samples()) if h.user_frames(sample)[0]["image"] == "[vdso]"]
    assert h.share(found, lambda sample: h.leaf(sample) and "clocks" in h.functions(sample)) > 0.99
