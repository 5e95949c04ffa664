"""Offsets and VMAs are those of binutils, whatever the linker did, and go round trip through `locus resolve`."""
import os
import pathlib
import re

import pytest

from binutils import addr2line_functions, build_id, instructions, offset_rows, resolve
from harness import (WORKLOADS, build, functions, leaf, locus, need, record, run, share, symbol_range, user_frames,
                     with_user_stack)

pytestmark = pytest.mark.usefixtures("work")

KINDS = {"pie": ["-fPIE", "-pie"], "fixed": ["-no-pie"], "static": ["-static"], "library": ["-fPIC", "-shared"]}
PAGES = {"separate": "-Wl,-z,separate-code", "shared": "-Wl,-z,noseparate-code", "64k": "-Wl,-z,max-page-size=65536"}


def record_quickly(*command):
    return with_user_stack(record("-F", "5000", "--", *command))


def check_places(image, found, expected):
    """Every sample in the image has the function of addr2line, and an offset with objdump's instruction."""
    leaves = {frame["vma"]: frame for sample in found for frame in user_frames(sample)[:1]
              if frame["image"] == str(image) and frame["function"] in expected}
    assert {frame["function"] for frame in leaves.values()} == expected
    vmas = [int(vma, 16) for vma in leaves]
    assert addr2line_functions(image, vmas) == [frame["function"] for frame in leaves.values()]
    code = instructions(image, f"--start-address={min(vmas)}", f"--stop-address={max(vmas) + 16}")
    content = image.read_bytes()
    for vma, frame in zip(vmas, leaves.values()):
        assert vma in symbol_range(image, frame["function"])
        assert content.startswith(code[vma][1], int(frame["offset"], 16))
    check_round_trip(image, [row for row in offset_rows() if row["image"] == str(image)])


def check_round_trip(image, rows, *options):
    assert rows
    pairs = [(row["offset"], row["vma"] or None) for row in rows]
    there, _ = resolve(image, [int(offset, 16) for offset, _ in pairs], *options)
    assert [(answer["offset"], answer["vma"]) for answer in there] == pairs
    if pairs[0][1]:
        back, _ = resolve(image, [int(vma, 16) for _, vma in pairs], "--vma", *options)
        assert back == there
    return there


@pytest.mark.parametrize("pages", PAGES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_every_linker_layout(linker, kind, pages):
    need(f"ld.{linker}")
    image = program = build("shares.c", f"-fuse-ld={linker}", *KINDS[kind], PAGES[pages])
    if kind == "library":
        program = pathlib.Path("host").absolute()
        run("gcc", image, "-o", program)
    check_places(image, record_quickly(program, "3"), {"half", "third", "fifth"})


def test_a_low_base_is_counted_once():
    if int(pathlib.Path("/proc/sys/vm/mmap_min_addr").read_text()) > 0x10000:
        pytest.skip("vm.mmap_min_addr forbids this address")
    pathlib.Path("padding.s").write_text('.text\n.fill 0x30000, 1, 0x90\n.section .note.GNU-stack,"",@progbits\n')
    run("gcc", "-O2", "-g", "-no-pie", "-Wl,-Ttext-segment=0x10000", "padding.s", WORKLOADS / "shares.c", "-o", "low")
    program = pathlib.Path("low").absolute()
    check_places(program, record_quickly(program, "3"), {"half", "third", "fifth"})


@pytest.mark.parametrize("taken", [False, True], ids=["at its base", "elsewhere"])
def test_a_library_with_a_base_of_its_own(taken):
    base = "-Wl,-Ttext-segment=0x20000000"
    library = build("exports.c", "-fPIC", "-shared", base, out="libexports.so")
    host = build("exports_host.c", library, "-no-pie", *([base] if taken else []))
    check_places(library, record_quickly(host, "15"), {"hidden_first", "hidden_last"})


def test_stripped_code_is_grouped_by_unwind_range():
    library = build("exports.c", "-fPIC", "-shared", "-fno-toplevel-reorder", out="libexports.so")
    hidden = [symbol_range(library, name) for name in ("hidden_first", "hidden_last")]
    assert hidden[0].start < symbol_range(library, "exported").start < hidden[1].start
    run("strip", library)
    found = record_quickly(build("exports_host.c", library), "25")
    for vmas in hidden:
        inside = [sample for sample in found if user_frames(sample)[0]["image"] == str(library)
                  and int(user_frames(sample)[0]["vma"], 16) in vmas]
        assert {tuple(functions(sample)[:3]) for sample in inside} == {
            (f"libexports.so+{vmas.start:#x}", "exported", "main")}


PLT_STYLES = {"lazy": [], "now": ["-Wl,-z,now"], "ibt": ["-fcf-protection", "-Wl,-z,ibtplt"], "lld": ["-fuse-ld=lld"],
              "mold": ["-fuse-ld=mold"]}


@pytest.mark.parametrize("style", PLT_STYLES)
def test_a_hot_plt_stub_is_under_its_caller(style):
    need("ld.lld", "ld.mold")
    host = build("exports_host.c", build("exports.c", "-fPIC", "-shared", out="libexports.so"), *PLT_STYLES[style])
    found = record("-F", "10000", "--", host, "60", "tiny")
    in_host = [sample for sample in with_user_stack(found) if user_frames(sample)[0]["image"] == str(host)]
    in_stub = [sample for sample in in_host if leaf(sample) == "tiny@plt"]
    assert share(in_host, lambda sample: leaf(sample) in ("call_tiny", "tiny@plt"), at_least=20) > 0.9
    assert {tuple(functions(sample)[:3]) for sample in in_stub} == {("tiny@plt", "call_tiny", "main")}


@pytest.mark.parametrize("triple,flags", [
    ("x86_64-linux-gnu", []), ("x86_64-linux-gnu", ["-fcf-protection", "-Wl,-z,ibtplt"]),
    ("i686-linux-gnu", []), ("i686-linux-gnu", ["-no-pie", "-fno-pie"]), ("i686-linux-gnu", ["-Wl,-z,ibtplt"]),
    ("aarch64-linux-gnu", []), ("aarch64-linux-gnu", ["-no-pie", "-Wl,-z,force-bti,-z,pac-plt"]),
    ("arm-linux-gnueabihf", ["-mthumb"]), ("arm-linux-gnueabihf", ["-marm", "-Wl,--long-plt"]),
], ids=lambda value: value if isinstance(value, str) else "".join(value))
def test_stubs_and_symbols_of_each_architecture_are_those_of_objdump(triple, flags):
    program = build("exports_host.c", "-g0", "-Wl,--unresolved-symbols=ignore-all", *flags,
                    build("exports.c", "-fPIC", "-shared", cc=f"{triple}-gcc", out="libexports.so"), cc=f"{triple}-gcc")
    wanted = {"tiny@plt", "exported@plt", "call_tiny", "main"}
    code = instructions(program, objdump=f"{triple}-objdump")
    answers, _ = resolve(program, code, "--vma")
    names = {vma: answer["frames"][0]["function"] for vma, answer in zip(code, answers) if answer["frames"]}
    assert wanted <= set(names.values())
    for vma, (label, _) in code.items():
        is_first = min(other for other in code if code[other][0] == label) == vma
        if label in wanted and is_first or names.get(vma) in wanted and not re.match(r"\.plt|.*-0x", label):
            assert names.get(vma) == label
    assert not any(name.startswith("$") for name in names.values())


def test_a_file_with_no_section_headers_has_its_build_id_exports_and_stubs():
    library = build("exports.c", "-fPIC", "-shared", "-Wl,--build-id", out="libexports.so")
    host = build("exports_host.c", library)
    identity = build_id(library)
    stub = min(vma for vma, (label, _) in instructions(host).items() if label == "tiny@plt")
    for path in (library, host):
        content = bytearray(path.read_bytes())
        content[0x28:0x30] = bytes(8)  # e_shoff
        content[0x3c:0x40] = bytes(4)  # e_shnum and e_shstrndx
        path.write_bytes(content)
    assert share(record_quickly(host, "25"), lambda sample: "exported" in functions(sample)) > 0.8
    assert {row["build_id"] for row in offset_rows() if row["image"] == str(library)} == {identity}
    assert resolve(host, [stub], "--vma")[0][0]["frames"][0]["function"] == "tiny@plt"


def test_every_row_goes_round_trip_with_the_kernel_and_the_vdso():
    pathlib.Path("clock.c").write_text("""#include <time.h>
        #include <unistd.h>
        int main(void) { struct timespec now;
          for (int i = 0; i < 1000000; i++) { clock_gettime(CLOCK_MONOTONIC, &now); if (i % 4 == 0) getppid(); } }""")
    run("gcc", "-O1", "clock.c", "-o", "clock")
    record_quickly("./clock")
    rows = offset_rows()
    assert "[vdso]" in {row["image"] for row in rows}
    for image in {row["image"] for row in rows if re.match(r"/|\[vdso\]|\[kernel\]", row["image"])}:
        own = [row for row in rows if row["image"] == image]
        recorded = check_round_trip(image, own, "--profile", "profile.locus")
        if image != "[kernel]" or os.geteuid() == 0:
            assert check_round_trip(image, own) == recorded


def test_a_profile_stands_in_for_a_file_that_is_gone():
    program = build("shares.c", "-no-pie")
    record_quickly(program, "3")
    rows = [row for row in offset_rows() if row["image"] == str(program)]
    expected = addr2line_functions(program, [int(row["vma"], 16) for row in rows])
    program.unlink()
    answers = check_round_trip("shares", rows, "--profile", "profile.locus")
    assert [name for answer, name in zip(answers, expected) if answer["frames"][0]["function"] == name
            and name == "half"]


def test_resolve_shows_segment_section_symbol_and_line():
    program = build("shares.c", "-no-pie")
    vma = symbol_range(program, "half").start + 1
    line = run("addr2line", "-e", program, hex(vma)).stdout.split()[0]
    assert locus("resolve", program, "--vma", f"{vma:x}").stdout.splitlines() == [
        f"offset {vma - 0x400000:#x}  vma {vma:#x}  segment r-x (0x1000 at 0x401000)  section .text",
        f"  half + 0x1  {line}"]
    header, row = locus("resolve", program, "--format", "tsv", hex(vma - 0x400000)).stdout.splitlines()
    assert dict(zip(header.split("\t"), row.split("\t")))["symbol"] == "half"


def test_resolve_names_what_is_wrong():
    program = build("shares.c")
    outside = locus("resolve", program, "0x10", "0xffffff", status=1)
    assert "1 of the addresses lies outside" in outside.stderr and len(outside.stdout.splitlines()) == 2
    assert "not a hexadecimal number" in locus("resolve", program, "main", status=2).stderr
    assert "not a hexadecimal number" in locus("resolve", program, input="10 main", status=1).stderr
    assert "not an ELF file" in locus("resolve", WORKLOADS / "shares.c", "0", status=1).stderr
    assert "No such file" in locus("resolve", "absent", "0", status=1).stderr
    assert "not a module that is loaded" in locus("resolve", "[absent]", "0", status=1).stderr
