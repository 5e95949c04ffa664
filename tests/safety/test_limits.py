"""The limits of docs/limits.md that a file can reach: each is a clear refusal or a stated degradation."""
import json
import os
import pathlib
import platform
import struct

import pytest
import zstandard

import harness as h
from profile_file import HEADER, Sample, made_up_tables, make_profile, table, tables_of, write_chunks

pytestmark = pytest.mark.usefixtures("work")
MIB = 2**20
# Every refusal must come before the memory is taken.
CAPPED = ["prlimit", f"--as={1024 * MIB}", "--cpu=60", h.LOCUS]
TEXT = 0x40  # of the code in made-up ELF files, as an offset and as an address
SYMTAB, STRTAB, NOTE, COMPRESSED = 2, 3, 7, 0x800


def section(name, data, kind=1, flags=0, link=0):
    return name, data, kind, flags, link


def elf(*sections, segments=1, repeat_last=0):
    """An x86-64 file with 64 bytes of code. The sections that are given have the numbers 2 and up."""
    sections = [section(".text", b"\x90" * 64, flags=6), *sections]
    names = b"\0" + b"".join(each[0].encode() + b"\0" for each in sections)
    body, headers = b"", [bytes(64)]
    for name, data, kind, flags, link in [*sections, section("", names, STRTAB)]:
        at = TEXT + len(body)
        headers.append(struct.pack("<IIQQQQIIQQ", names.find(name.encode() + b"\0"), kind, flags, at, at, len(data),
                                   link, 0, 1, 0))
        body += data
    headers += headers[-2:-1] * repeat_last
    headers[0] = struct.pack("<32xQ24x", len(headers))
    program = struct.pack("<IIQQQQQQ", 1, 5, 0, 0, 0, TEXT + 64, TEXT + 64, 1) * segments
    end = TEXT + len(body)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, 62, 1, 0, end, end + len(program), 0, 64, 56,
                         segments, 64, 0, len(sections) + 1)
    return header + body + program + b"".join(headers)


def symbols(name):
    entry = struct.pack("<IBBHQQ", 1, 0x12, 0, 1, TEXT, 64)
    return section(".symtab", entry, SYMTAB, link=3), section(".strtab", b"\0" + name + b"\0", STRTAB)


def resolve(content, status=0):
    pathlib.Path("image").write_bytes(content)
    return h.run(*CAPPED, "resolve", "image", hex(TEXT), status=status)


def dwarf(abbreviations, entries, *more):
    """One DWARF 4 unit that covers the code. Abbreviation 1 is its root's."""
    unit = struct.pack("<HIBBQQ", 4, 0, 8, 1, TEXT, TEXT + 64) + entries
    return elf(section(".debug_abbrev", bytes([1, 0x11, 1, 0x11, 1, 0x12, 1, 0, 0, *abbreviations, 0])),
               section(".debug_info", struct.pack("<I", len(unit)) + unit), *more)


def test_a_long_symbol_is_cut():
    assert f"  {'a' * 32768} + " in resolve(elf(*symbols(b"a" * 2 * MIB))).stdout.replace("\n", " + ")


def test_symbols_past_the_limit_are_ignored():
    content = bytearray(elf(*symbols(b"last")))
    entry = content[TEXT + 64:TEXT + 88]
    for count, is_read in ((2**24, True), (2**24 + 1, False)):
        # The table moves to the end of a sparse file.
        struct.pack_into("<QQ", content, len(content) - 3 * 64 + 24, len(content), count * 24)
        with open("image", "wb") as file:
            file.write(content)
            file.seek((count - 1) * 24, os.SEEK_CUR)
            file.write(entry)
        assert ("last" in h.locus("resolve", "image", hex(TEXT)).stdout) == is_read


def test_too_many_program_headers_are_refused():
    assert "main" in resolve(elf(*symbols(b"main"), segments=2048)).stdout
    assert "more than 2048 program headers" in resolve(elf(segments=2049), status=1).stderr


@pytest.mark.parametrize("size, copies", [(0, 2**18), (MIB, 20_000)])
def test_too_many_sections_or_many_over_the_same_bytes_are_not_used(size, copies):
    notes = section(".note", bytes(size), NOTE)
    assert resolve(elf(*symbols(b"main"), notes)).stderr == ""
    assert "section headers are damaged, cut off or too many" in resolve(elf(notes, repeat_last=copies)).stderr


@pytest.mark.parametrize("stored, claimed", [(1000, 2 * MIB), (4 * MIB, 2048 * MIB + 1)])
def test_a_section_that_would_expand_too_far_is_not_read(stored, claimed):
    packed = struct.pack("<QQQ", 2, claimed, 1) + bytes(stored)
    assert "it would expand to" in resolve(elf(section(".debug_info", packed, flags=COMPRESSED))).stderr


def zstd_zeros(size):
    """Blocks that each say "128 KiB of zeros" in four bytes."""
    return b"\x28\xb5\x2f\xfd\0\x38" + b"\2\0\x10\0" * (size >> 17) + b"\1\0\0"


def test_a_packed_file_that_would_expand_too_far_is_not_read():
    done = resolve(elf(section(".gnu_debugdata", zstd_zeros(1024 * MIB))))
    assert "MiniDebugInfo" in done.stderr and "its compressed data is longer than" in done.stderr


def test_inlined_calls_past_the_limit_count_as_part_of_their_caller():
    attributes = [3, 8, 0x11, 1, 0x12, 1, 0, 0]
    entries = b"".join(bytes([3 if depth else 2]) + b"f%d_\0" % depth + struct.pack("<QQ", TEXT, TEXT + 64)
                       for depth in range(300))
    shown = resolve(dwarf([2, 0x2e, 1, *attributes, 3, 0x1d, 1, *attributes], entries)).stdout
    assert [depth for depth in range(300) if f"f{depth}_" in shown] == list(range(257))


def test_debug_entries_that_all_name_one_long_list_are_given_up():
    empty_ranges = section(".debug_ranges", struct.pack("<QQ", 5, 5) * 200_000)
    done = resolve(dwarf([2, 0x2e, 0, 0x55, 0x17, 0, 0], b"\2\0\0\0\0" * 200_000, empty_ranges))
    assert "endlessly repeated debug data" in done.stderr


def read_profile(*chunks):
    write_chunks("profile.locus", [(1, zstandard.compress(made_up_tables([Sample(["main"])]))),
                                   *((1, chunk) for chunk in chunks), (2, struct.pack("<Q", 1))])
    done = h.run(*CAPPED, "info", "--format", "json")
    assert json.loads(done.stdout)["samples"] == 1
    return done.stderr


@pytest.mark.parametrize("tables, message", [
    (table(14, 1, [1], [16384], [1] * 16384), "more than 16384 frames in one stack"),
    (table(13, 1, [0], [], [1025]), "more than 1024 inlined calls at one address"),
    (table(15, 5_000_000), "far more data than a file of its size can hold")], ids=["stack", "inlined", "memory"])
def test_a_profile_is_read_up_to_what_exceeds_a_limit(tables, message):
    assert message in read_profile(zstandard.compress(tables))


def test_weights_stop_at_the_largest_number_and_say_so():
    make_profile([Sample([name], period=2**62, event=1) for name in "abcd"], events=("cpu-clock", "cycles"))
    assert "the periods of cycles add up to more than 64 bits hold" in h.locus("info").stdout
    picture = h.locus("export", "--format", "svg").stdout
    assert "inf" not in picture and "nan" not in picture


def test_a_chunk_that_expands_too_far_is_refused():
    assert "expands beyond the format's limit" in read_profile(zstd_zeros(4096 * MIB))


def test_a_chunk_that_is_too_large_is_refused():
    with open("profile.locus", "wb") as file:
        file.write(HEADER + struct.pack("<III", 1, 256 * MIB + 1, 0))
        file.truncate(300 * MIB)
    assert "is too large" in h.run(*CAPPED, "info", status=1).stderr


@pytest.mark.parametrize("command", ["report", "report --tree --format json", "report --callers main --format csv",
                                     "view -o page.html", "export --format svg", "export --format firefox",
                                     "export --format callgrind", "export --format hpctoolkit -o measured"])
def test_the_deepest_stack_can_be_shown(command):
    make_profile([Sample(["main", *["again"] * 16383])])
    assert h.run(*CAPPED, *command.split()).stderr.count("damaged") == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the workload generates x86-64 code")
def test_a_perf_map_of_too_many_functions_is_read_in_part():
    script = "seq 2200000 | sed 's/$/ 1 f/' >/tmp/perf-$$.map; echo $$; exec $0 none 4000"
    # Once its process has ended, only the lines that name a sample are kept.
    done = h.locus("record", "-F", "99", "--", "sh", "-c", script, h.build("reuse_code.c"))
    os.unlink(f"/tmp/perf-{done.stdout.split()[0]}.map")
    assert "it is too large, and only its first 22 MiB were read" in done.stderr


def test_a_perf_data_with_too_many_events_is_refused():
    for events, message in ((65535, "has no samples"), (65536, "damaged in its header")):
        with open("perf.data", "wb") as file:
            file.write(b"PERFILE2" + struct.pack("<12Q", 104, 80, 104, 80 * events, 104 + 80 * events, *[0] * 7))
            file.truncate(104 + 80 * events)
        assert message in h.locus("import", "perf.data", status=1).stderr


def test_a_long_command_line_is_cut():
    with h.background("sh", "-c", "while :; do :; done", "a" * 100_000) as target:
        h.wait_until(lambda: len(pathlib.Path(f"/proc/{target.pid}/cmdline").read_bytes()) > 100_000, "its exec")
        with h.attached("-p", target.pid):
            h.wait_until(lambda: h.locus("export", "--format", "folded", status=None).stdout, "a sample")
    commands = [columns[6].data for kind, _, columns in tables_of(pathlib.Path("profile.locus").read_bytes())
                if kind == 6]
    assert 32700 < commands[-1].count(b"a") < 32768


def test_too_few_descriptors_are_a_refusal_with_its_remedy():
    h.need_engine("perf")
    with h.background("/usr/bin/python3", "-c", "import threading, time\n"
                      "for _ in range(64): threading.Thread(target=time.sleep, args=[600]).start()") as target:
        h.wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) > 64, "its threads")
        # Without this capability, not even root can raise a hard limit.
        drop = ["setpriv", "--bounding-set=-sys_resource"] if os.geteuid() == 0 else []
        done = h.run("prlimit", "--nofile=64", *drop, h.LOCUS, "record", "--engine", "perf", "-d", "1", "-p",
                     target.pid, status=1)
    assert "too many open files" in done.stderr and "ulimit -Hn" in done.stderr
