"""Functions, lines and inlined calls, from every form that symbols and debug data come in."""
import contextlib
import functools
import http.server
import os
import pathlib
import random
import shutil
import socket
import subprocess
import threading

import pytest

from binutils import build_id, chains, function_vmas, lines_of, llvm_chains, offset_rows, resolve
from harness import (LOCUS, WORKLOADS, background, build, functions, leaf, locus, missing, need, not_on, record, run,
                     samples, share, symbol_range, with_user_stack)

pytestmark = pytest.mark.usefixtures("work")

RUN = "shapes::Mixer<int>::run(int) const"


def build_inlines(*flags, cc="g++", out=None):
    """The program, and the addresses of its own code."""
    program = build("inlines.cpp", "-Wl,--build-id", *flags, cc=cc, out=out)
    return program, function_vmas(program, "Mixer|^main")


def functions_only(found):
    return [chain[-1][0] for chain in found]


@pytest.mark.parametrize("cc,flags", [
    *((cc, [f"-gdwarf-{version}", *more]) for cc in ("g++", "clang++") for version in (4, 5)
      for more in ([], ["-gsplit-dwarf"])),
    ("g++", ["-gdwarf-2"]), ("g++", ["-gdwarf64"]), ("clang++", ["-gline-tables-only"]), ("g++", ["-flto"]),
    ("g++", ["-fdebug-types-section", "-gsplit-dwarf"]), ("i686-linux-gnu-g++", []), ("aarch64-linux-gnu-g++", []),
], ids=lambda value: value if isinstance(value, str) else "".join(value))
def test_lines_and_inlined_calls_are_those_of_llvm_symbolizer(cc, flags):
    program, vmas = build_inlines(*flags, cc=cc)
    found = chains(program, vmas)
    assert max(len(chain) for chain in found) == 3
    # LLVM 14 does not find a split unit that follows type units.
    truth = build_inlines(out="plain")[0] if "-fdebug-types-section" in flags else program
    assert found == llvm_chains(truth, vmas)


def test_libc_from_its_debug_package():
    libc = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    identity = build_id(libc)
    debug_file = f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    if not os.path.exists(debug_file):
        missing("libc6-dbg")
    vmas = random.Random(3).sample(function_vmas(debug_file, "malloc|printf|getaddrinfo|regex|strtod|qsort"), 1500)
    found, expected = chains(libc, vmas), llvm_chains(libc, vmas)
    # libc's functions have many aliases, so the outermost name may differ, and internal names do.
    for ours, theirs in zip(found, expected, strict=True):
        assert [frame[1:] for frame in ours] == [frame[1:] for frame in theirs]
        assert all(our[0] == their[0] or their[0].startswith("__GI_") for our, their in zip(ours[:-1], theirs))
    exported = [symbol_range(debug_file, name).start for name in ("__libc_malloc", "__libc_free", "__libc_read")]
    assert functions_only(chains(libc, exported)) == ["malloc", "free", "read"]
    assert not [name for chain in found for name, _, _ in chain if name.startswith("__GI_")]
    everywhere = chains(libc, function_vmas(debug_file, ".")[::50])
    # Nothing tells the two plain names of one function from those of two.
    assert {name for chain in everywhere for name, _, _ in chain if "[folded]" in name} <= {
        "getutmp | getutmpx [folded]"}


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_discarded_code_lends_no_names(linker):
    need(f"ld.{linker}")
    program, vmas = build_inlines("-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}")
    found = chains(program, [*vmas, *function_vmas(program, "^_start$")])
    assert set(functions_only(found)) == {RUN, "main", "_start"}
    assert found[-1] == [("_start", "", 0)]
    assert not any(36 <= line <= 40 for chain in found for _, name, line in chain if name == "inlines.cpp")


@pytest.mark.parametrize("compression", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(compression):
    program, vmas = build_inlines()
    expected = llvm_chains(program, vmas)
    run("objcopy", f"--compress-debug-sections={compression}", program, "small")
    assert os.path.getsize("small") < program.stat().st_size
    assert chains("small", vmas) == expected


LARGE_UNIT = """
    .section .note.GNU-stack, "", @progbits
    .section .debug_abbrev
    table: .byte 1, 0x11, 0, 0, 0, 0
    .section .debug_info
    .long end - start
    start: .short 4; .long table; .byte 8, 1
    .fill 20000000, 1, 0
    end:
"""


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_a_compressed_section_too_large_to_hold(cc):
    need(cc)
    pathlib.Path("large.s").write_text(LARGE_UNIT)
    run("as", "large.s", "-o", "large.o")
    run(cc, "-O2", "-g", "large.o", WORKLOADS / "inlines.cpp", "-Wl,--compress-debug-sections=zlib", "-o", "app")
    vmas = function_vmas("app", "Mixer|^main")
    assert chains("app", vmas) == llvm_chains("app", vmas)


def build_with_large_unit(source, seed):
    """Its own unit comes after 20 MB that hardly compress, and it always has one build ID."""
    pathlib.Path("filler").write_bytes(bytes(random.Random(seed).choices(range(1, 9), k=1_000_000)))
    pathlib.Path("large.s").write_text(LARGE_UNIT.replace(".fill 20000000, 1, 0", '.rept 20; .incbin "filler"; .endr'))
    run("as", "large.s", "-o", "large.o")
    run("g++", "-O2", "-g", f"-I{WORKLOADS}", "large.o", source, "-Wl,--compress-debug-sections=zlib",
        "-Wl,--build-id=0x0123456789abcdef", "-o", "app")
    return function_vmas("app", "Mixer|^main")


def test_the_cache_gives_the_same_names_and_never_those_of_another_file(monkeypatch):
    monkeypatch.setenv("LOCUS_CACHE_DIR", "cache")
    vmas = build_with_large_unit(WORKLOADS / "inlines.cpp", 1)
    expected = llvm_chains("app", vmas)
    assert chains("app", vmas) == expected
    entries = sorted(pathlib.Path("cache").iterdir(), key=lambda entry: entry.stat().st_size)
    assert len(entries) >= 2 and not any(path.stat().st_mode & 0o77 for path in [*entries, entries[0].parent])
    assert chains("app", vmas) == expected
    # With only the largest left, the unit is read from a checkpoint in the compressed stream.
    for entry in entries[:-1]:
        entry.write_bytes(entry.read_bytes()[:-1])
    assert chains("app", vmas) == expected

    pathlib.Path("moved.cpp").write_text("\n" * 7 + (WORKLOADS / "inlines.cpp").read_text())
    vmas = build_with_large_unit("moved.cpp", 2)
    assert chains("app", vmas) == llvm_chains("app", vmas) != expected


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]], ids=["gnu", "standard"])
def test_dwz(flags):
    need("dwz")
    program, vmas = build_inlines()
    expected = llvm_chains(program, vmas)
    shutil.copy(program, "twin")
    run("dwz", *flags, "-m", "common.debug", program, "twin")
    assert chains(program, vmas) == expected
    os.remove("common.debug")
    assert "common.debug is missing" in resolve(program, vmas, "--vma")[1]
    hot = function_vmas(program, "Mixer.*i$")
    assert set(functions_only(chains(program, hot))) == {RUN}


@pytest.mark.parametrize("cc,version,packer", [("g++", 4, "dwp"), ("clang++", 5, "llvm-dwp")])
def test_split_dwarf_packaged_moved_and_lost(cc, version, packer):
    need(packer, cc)
    for source in ("exports.c", "inlines.cpp"):
        run(cc, "-x", "c++", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", WORKLOADS / source)
    run(cc, "exports.o", "inlines.o", "-o", "app")
    vmas = function_vmas("app", "Mixer.*i$")
    expected = llvm_chains("app", vmas)
    run(packer, "exports.dwo", "inlines.dwo", "-o", "package")
    os.mkdir("moved")
    shutil.move("inlines.dwo", "moved")
    assert chains("app", vmas, "--debug-dir", "moved") == expected

    shutil.copy("exports.dwo", "inlines.dwo")  # of another unit
    assert set(map(len, chains("app", vmas))) == {1} and set(functions_only(chains("app", vmas))) == {RUN}
    assert resolve("app", vmas, "--vma")[1].count("inlines.dwo is missing or of another build") == 1
    os.rename("package", "app.dwp")
    assert chains("app", vmas) == expected


def split_off_debug_file(program, path):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, path)
    run("strip", program)


def by_build_id(program):
    identity = build_id(program)
    return f"debug/.build-id/{identity[:2]}/{identity[2:]}.debug"


@pytest.mark.parametrize("way", ["build ID", "link", "link without build ID", "link to .debug"])
def test_a_separate_debug_file_is_used_and_another_build_refused(way):
    flags = ["-Wl,--build-id=none"] if "without" in way else []
    program, vmas = build_inlines(*flags)
    expected = llvm_chains(program, vmas)
    path = by_build_id(program) if way == "build ID" else ".debug/side" if ".debug" in way else "side"
    os.mkdir("debug")
    split_off_debug_file(program, path)
    if way != "build ID":
        run("objcopy", f"--add-gnu-debuglink={path}", program)
    assert chains(program, vmas, "--debug-dir", "debug") == expected

    split_off_debug_file(build_inlines("-O1", *flags, out="other")[0], path)
    answers, messages = resolve(program, vmas, "--vma", "--debug-dir", "debug")
    assert messages.count("of another build") == 1
    assert all(frame["function"].startswith("inlines+0x") for answer in answers for frame in answer["frames"])


def test_mini_debug_info():
    need("xz")
    program = build("shares.c")
    vmas = [symbol_range(program, name).start for name in ("half", "main")]
    split_off_debug_file(program, "mini")
    run("strip", "--strip-debug", "mini")
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", program)
    assert functions_only(chains(program, vmas)) == ["half", "main"]


@contextlib.contextmanager
def file_server(directory):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def with_debuginfod(port, **more):
    return {**os.environ, "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1",
            "DEBUGINFOD_CACHE_PATH": os.path.abspath("cache"), **more}


def test_debuginfod():
    program, _ = build_inlines()
    split_off_debug_file(program, f"served/buildid/{build_id(program)}/debuginfo")
    with file_server("served") as port:
        found = record("-F", "4000", "--", program, env=with_debuginfod(port))
    assert share(with_user_stack(found), lambda sample: RUN in functions(sample)) > 0.8
    assert "shapes::step(unsigned int)" in map(leaf, found)


def test_a_debuginfod_that_never_answers_is_given_up():
    program = build("shares.c", "-s", "-Wl,--build-id")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = with_debuginfod(silent.getsockname()[1], LOCUS_DEBUGINFOD_WAIT="100ms")
        done = locus("record", "-F", "4000", "--", program, "5", env=environment)
    assert done.stderr.count("gave up waiting for debuginfod") == 1
    assert share(with_user_stack(samples()), lambda sample: (leaf(sample) or "").startswith("shares+0x")) > 0.8
    # An empty file in the cache would tell every client that no server has it.
    assert not list(pathlib.Path("cache").rglob("debuginfo"))


@pytest.mark.parametrize("path", ["debug/a/b/release-7.sym", "debug/unrelated"])
def test_a_debug_file_is_found_under_any_name(path):
    program, vmas = build_inlines()
    expected = llvm_chains(program, vmas)
    split_off_debug_file(program, path)
    assert chains(program, vmas, "--debug-dir", "debug") == expected


@pytest.mark.parametrize("option", ["--debug-dir", "--sysroot"])
def test_names_are_added_to_a_profile_later(option):
    program = build("shares.c", "-Wl,--build-id")
    os.makedirs(f"root{program.parent}")
    shutil.copy(program, f"root{program}")
    split_off_debug_file(program, by_build_id(program))
    assert "half" not in map(leaf, record("-F", "4000", "--", program, "5"))
    program.unlink()
    folder = "debug" if option == "--debug-dir" else "root"
    named = with_user_stack(samples("profile.locus", option, folder))
    assert share(named, lambda sample: functions(sample)[1:3] == ["outer", "main"]) > 0.8

    other = build("shares.c", "-O1", "-Wl,--build-id", out="other")
    for path in [*pathlib.Path("debug").rglob("*.debug"), f"root{program}"]:
        shutil.copy(other, path)
    assert "half" not in map(leaf, samples("profile.locus", option, folder))


@pytest.mark.parametrize("flags", [["-ldflags=-s -w"], ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"]],
                         ids=["plain", "external linker"])
def test_a_stripped_go_program(flags):
    need("go")
    run("go", "build", *flags, "-o", "spinner", WORKLOADS / "spinner.go")
    found = with_user_stack(record("-F", "2000", "--", "./spinner"))
    hot = [sample for sample in found if leaf(sample) in ("main.step", "main.outer")]
    assert len(hot) > 0.7 * len(found)
    assert share(hot, lambda sample: "main.outer main.main runtime.main" in " ".join(functions(sample))) > 0.98
    step = next(sample["frames"] for sample in hot if sample["frames"][0]["function"] == "main.step")
    assert [(frame["line"], frame["inlined"]) for frame in step[:2]] == [(6, True), (12, False)]
    assert step[0]["file"] == str(WORKLOADS / "spinner.go")


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_a_rust_program(flags):
    need("rustc")
    run("rustc", "-O", "-g", "-Cprefer-dynamic", "-Crpath", *flags, WORKLOADS / "spinner.rs")
    found = with_user_stack(record("-F", "2000", "--", "./spinner"))
    chain = {"spinner::work::spin", "spinner::main", "_start"}
    assert share(found, lambda sample: chain <= set(functions(sample))) > 0.8


def test_damage_anywhere_never_crashes_or_hangs():
    program, vmas = build_inlines()
    sound = program.read_bytes()
    generator = random.Random(7)
    for _ in range(120):
        content = bytearray(sound)
        start = generator.choice([0, len(sound) - 2500, generator.randrange(len(sound) - 14000, len(sound))])
        for _ in range(generator.choice([1, 4, 32])):
            content[min(start + generator.randrange(2500), len(sound) - 1)] = generator.choice([0, 1, 0x7f, 0x80, 0xff])
        pathlib.Path("damaged").write_bytes(content[:generator.choice([None, None, None, start])])
        done = locus("resolve", "damaged", "--vma", input=lines_of([*vmas, 0x1030]), status=None, timeout=60)
        assert done.returncode in (0, 1)


def test_damaged_debug_data_costs_only_its_own_names():
    program = build("shares.c")
    pathlib.Path("noise").write_bytes(random.Random(1).randbytes(3000))
    run("objcopy", "--update-section", ".debug_info=noise", program)
    assert f"{program} has damaged debug entries" in locus("record", "-F", "4000", "--", program, "5").stderr
    assert share(with_user_stack(samples()), lambda sample: functions(sample)[1:3] == ["outer", "main"]) > 0.8


@pytest.mark.parametrize("replacement", ["/dev/null", "other"])
def test_a_file_that_is_overwritten_in_place_gives_no_wrong_names(replacement):
    program = build("shares.c")
    build("deep.c", out="other")
    vma = symbol_range(program, "half").start
    with background(LOCUS, "resolve", program, "--vma", "--format", "tsv", stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as resolver:
        assert resolver.stdout.readline().startswith("offset")
        program.write_bytes(pathlib.Path(replacement).read_bytes())
        answer, messages = resolver.communicate(f"{vma:x}\n")
        assert resolver.returncode == 0
    assert answer.split("\t")[4] == "" and "overwritten while in use" in messages


def test_kernel_frames_are_those_of_kallsyms_and_join_user_frames():
    not_on("ptrace", because="has no kernel frames")
    listed = [line.split() for line in pathlib.Path("/proc/kallsyms").read_text().splitlines()]
    if os.geteuid() != 0 or not any(int(row[0], 16) for row in listed):
        pytest.skip("needs root, and visible kernel addresses")
    found = record("-F", "4000", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=600")
    addresses = {}
    for address, _, name, *_ in listed:
        addresses.setdefault(name, []).append(int(address, 16))
    text = addresses["_text"][0]
    starts = sorted(int(row[0], 16) for row in listed)
    frames = {frame["offset"]: frame for sample in found for frame in sample["frames"][:1]
              if frame["image"] == "[kernel]" and frame["vma"] is None}
    for offset, frame in list(frames.items())[:20]:
        assert max(start for start in starts if start <= text + int(offset, 16)) in addresses[frame["function"]]
    assert share(with_user_stack(found), lambda sample: sample["frames"][0]["kind"] == "kernel"
                 and {"vfs_read", "read"} <= {frame["function"] for frame in sample["frames"]}) > 0.6
    assert "[kernel]" in {row["image"] for row in offset_rows()}


def test_a_vmlinux_of_another_build_is_refused():
    done = locus("record", "--vmlinux", build("shares.c"), "--", "true", status=1)
    assert "another build" in done.stderr or "no _text" in done.stderr


@pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc", "aarch64-linux-gnu-gcc"])
def test_a_module_has_section_relative_vmas_and_relocated_lines(cc):
    need("xz")
    module = build("shares.c", "-c", cc=cc, out="shares.ko")
    half = symbol_range(module, "half")
    run("xz", module)
    [answer], _ = resolve("shares.ko.xz", [half.start + 8], "--vma", "--section", ".text")
    assert answer["frames"] == [{"function": "half", "file": str(WORKLOADS / "shares.c"), "line": 7, "inlined": False}]
    both, _ = resolve("shares.ko.xz", [0], "--vma")
    assert [(each["section"], each["frames"][0]["function"]) for each in both[:2]] == [
        (".text", "half"), (".text.startup", "main")]
    assert resolve("shares.ko.xz", [int(both[1]["offset"], 16)])[0] == both[1:2]
