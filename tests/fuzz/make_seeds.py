"""Writes the first inputs of fuzz targets: make_seeds.py DIRECTORY TARGET...

Each target gets DIRECTORY/TARGET. The programs that recordings refer to go under DIRECTORY/sysroot.
Seeds are small, so that a change of a few bytes is likely to hit something that is read.
"""
import os
import pathlib
import re
import shutil
import random
import struct
import subprocess
import sys
import tempfile

import zstandard

import profile_file
from profile_file import Sample, table

HERE = pathlib.Path(__file__).resolve().parent
WORKLOADS = HERE.parent / "workloads"
OUT = pathlib.Path(sys.argv[1]).resolve()
# No code but ours, and no padding.
BARE = ["-O2", "-nostdlib", "-Wl,-e,main,-z,noseparate-code,-z,max-page-size=16,-z,norelro,-z,noexecstack",
        "-Wl,--unresolved-symbols=ignore-all", "-fno-stack-protector"]
ARM, ARM64 = "arm-linux-gnueabihf-gcc", "aarch64-linux-gnu-gcc"
ARENA = 0x10000


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout


def read(path):
    return pathlib.Path(path).read_bytes()


def program(compiler, source, *flags):
    run(compiler, *BARE, source, "-o", "program", *flags)
    return read("program")


def with_own_split_file(source, version):
    """A program that holds its .dwo sections itself, and names itself as the target has it open."""
    text = run("clang", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-S", source, "-o", "-").decode()
    text = re.sub(r'(\.asciz\s+)".*\.dwo"', r'\1"/proc/self/fd/99"', text)
    # The linker drops sections of these names.
    pathlib.Path("split.s").write_text(text.replace('.dwo,"e', '.DWO,"').replace(".dwo", ".DWO"))
    return program("clang", "split.s", "-Qunused-arguments").replace(b".DWO", b".dwo")


def seeds_elf():
    spin, inlines = WORKLOADS / "inlined_spin.c", WORKLOADS / "inlines.cpp"
    for compiler, flags in [("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-4 -m32"), ("gcc", "-g -gdwarf64"), ("gcc", "-g -gz"),
                            ("gcc", "-g -gz=zlib-gnu"), ("gcc", "-g -Wl,--compress-debug-sections=zstd"),
                            ("gcc", "-g -flto"), ("clang", "-g -ffunction-sections"), ("gcc", "-g -c"),
                            (ARM, "-g -c"), (ARM64, "-g")]:
        yield program(compiler, spin, "-w", *flags.split())
    for version in (4, 5):
        yield with_own_split_file(spin, version)
    yield program("g++", inlines, "-g1", "-ffunction-sections", "-Wl,--gc-sections")
    for compiler in ("gcc", ARM, ARM64):
        yield program(compiler, WORKLOADS / "shares.c", "-shared", "-fPIC", "-s")
    with_symbols = program("gcc", spin)
    yield zstandard.compress(with_symbols)
    pathlib.Path("mini.xz").write_bytes(run("xz", "-0", "-c", "program"))
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "--add-gnu-debuglink=mini.xz", "program")
    yield read("program")


def seeds_interpreters():
    """For each runtime, memory that is mostly pointers."""
    chance = random.Random(1)
    for choice in range(256):
        words = [bytes([chance.choice(b"\2\3\4\4\5\5"), chance.randrange(12)]) for _ in range(400)]
        yield bytes([choice]) + b"".join(words)


def seeds_dwp():
    for version, packer in (4, "dwp"), (5, "llvm-dwp"):
        run("clang", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-c", WORKLOADS / "inlined_spin.c", "-o", "split.o")
        image = program("clang", "split.o", "-Qunused-arguments")
        run(packer, "split.dwo", "-o", "package")
        yield struct.pack("<I", len(image)) + image + read("package")


def seeds_objdump():
    for compiler in ("gcc", ARM, ARM64):
        program(compiler, WORKLOADS / "shares.c", "-static", "-Wl,-Ttext=0x1000")
        for tool in (compiler.replace("gcc", "objdump"), "llvm-objdump"):
            yield run(tool, "-d", "--no-show-raw-insn", "program")[:3000]


def seeds_cfi():
    for flags in ([], ["-Wl,--no-eh-frame-hdr"]):
        yield program("gcc", HERE / "seeds" / "rules.S", "-static", "-s", *flags)
    for compiler, flags in [("gcc", "-s"), ("gcc", "-s -m32"), (ARM64, "-s -mbranch-protection=pac-ret"),
                            ("gcc", "-g1 -fno-asynchronous-unwind-tables"), (ARM, "-g1")]:
        yield program(compiler, WORKLOADS / "inlined_spin.c", "-static", *flags.split())


def seeds_exidx():
    for flags in ("-mthumb", "-marm", "-marm -O0", "-mthumb -O0 -fexceptions"):
        for source in ("shares.c", "deep.c"):
            yield program(ARM, WORKLOADS / source, "-static", "-s", "-funwind-tables", *flags.split())


def seeds_gopclntab():
    for version in (16, 18, 20):
        yield program("gcc", HERE / "seeds" / "go_table.S", "-static", "-s", f"-DGO={version}")
    pathlib.Path("merged.S").write_text((HERE / "seeds" / "go_table.S").read_text().replace(
        '.section .gopclntab, "a"', '.section .go.buildinfo, "aw"; .byte 0; .section .data.rel.ro, "aw"'))
    yield program("gcc", "merged.S", "-static", "-DGO=20")


def seeds_perf_map():
    yield b"10000 40 py::outer:calls.py\n10020 100 JS:*hot calls.js:4:1\n0x10030 0x8 int Hot.spin(int)\n"
    yield b"\xef\xbb\xbf# a comment\r\n10100\t20\tname\r\nffffffffffffff00 ff top\r\n10200 10 cut"


def seeds_jitdump():
    def record(kind, time, body):
        return struct.pack("<IIQ", kind, len(body) + 16, time) + body

    def load(time, start, name):
        return record(0, time, struct.pack("<IIQQQQ", 7, 7, start, start, 32, time) + name + b"\0" + bytes(32))

    program("gcc", HERE / "seeds" / "rules.S", "-static")
    run("objcopy", "-O", "binary", "-j", ".eh_frame", "program", "eh_frame")
    rules = record(4, 1, struct.pack("<QQQ", len(read("eh_frame")) + 20, 20, 0) + read("eh_frame") + bytes(20))
    for mark, bias in ((0, 0), (0xdeadbeef, 0x40)):
        lines = struct.pack("<QQQII", ARENA, 2, ARENA + bias, 4, 0) + b"calls.js\0"
        lines += struct.pack("<QII", ARENA + bias + 8, 5, 0) + b"\xff\0"
        move = struct.pack("<IIQQQQQ", 7, 7, 0, ARENA, ARENA + 64, 32, 1)
        yield (struct.pack("<6IQQ", 0x4a695444, 1, 40, 62, mark, 7, 0, 0) + record(2, 1, lines) + rules +
               load(2, ARENA, b"JS:*hot") + record(1, 3, move) + load(4, ARENA + 16, b"JS:^outer"))


def seeds_hsperfdata():
    entries = b""
    for name, kind, value in [(b"sun.rt.javaCommand", b"B", b"Hot 100\0"), (b"sun.os.hrt.ticks", b"J", bytes(8))]:
        name = name.ljust(20, b"\0")
        entries += struct.pack("<III4sI", 40 + len(value), 20, len(value), kind, 40) + name + value
    yield b"\xca\xfe\xc0\xc0\1\2\0\1" + struct.pack("<IIQII", 32 + len(entries), 0, 0, 32, 2) + entries


def seeds_hotspot():
    sample, in_method, in_interpreter, in_stub = 7, 5, 6, 7
    steps = b"".join(struct.pack("<BBHI", sample, where, from_call, offset) for where, from_call, offset in [
        (in_method, 0, 13), (in_method, 0, 1), (in_method, 1, 120), (in_interpreter, 0, 4), (in_stub, 0, 4)])
    for choice in (0, 1, 2, 4, 8, 16, 32, 64, 129):
        yield bytes([choice]) + steps
    for stub in range(7):
        yield bytes([stub % 2]) + struct.pack("<BBHI", 6, stub, 0, 0) + struct.pack(
            "<BBHI", sample, in_interpreter, 0, 150) + steps


def seeds_proc_text():
    own = b"".join(line for line in read("/proc/self/maps").splitlines(True)[::12])
    yield b"m" + own + b"1000-2000 r-xp 00000000 00:01 5 /a\\012b (deleted)\n"
    yield from (b"u" + read("/proc/self/status"), b"s" + read("/proc/self/stat"), b"l0-3,8\n")
    yield (b"o25 1 0:22 / /sys/fs/c\\040group rw shared:4 - cgroup2 cgroup2 rw\n"
           b"26 1 0:23 /a /perf rw - cgroup cgroup rw,perf_event\n")
    yield b"y7 0x1 0x2 0x3 0x4 0x5 0x6 0x7ffc0000 0x401000"
    yield (b"c0::/system.slice/docker-" + b"ab" * 32 + b".scope/locus-record-1\n2:cpu:/lxc/one\n"
           b"1:pids:/systemd-nspawn@two.service/machine-three\n")
    yield (b"kffffffff81000000 T _stext\nffffffff81000000 T _text\nffffffff81000080 t schedule\n"
           b"ffffffff81000100 T _etext\nffffffff81000200 t work\t[module]\nffffffff81000300 d data\n")


def seeds_perf_data():
    program("gcc", WORKLOADS / "inlined_spin.c", "-g", "-static", "-Wl,-z,max-page-size=4096")
    kept = OUT / "sysroot" / os.path.abspath("program").lstrip("/")
    kept.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("program", kept)
    for flags in ("-g", "--call-graph dwarf,64", "-z -k mono --buildid-mmap", "-e task-clock:u --sample-cpu -s",
                  "--switch-events -W -d"):
        # Having no start-up code, the program ends by a signal.
        command = ["perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "99", *flags.split()]
        for out in ("perf.data", "-"):
            done = subprocess.run([*command, "-o", out, "--", "./program"], capture_output=True, check=False)
            data = done.stdout or read(out)
            if not data.startswith(b"PERFILE2"):
                raise SystemExit(f"perf cannot record here:\n{done.stderr.decode()}")
            yield data


def seeds_profile():
    samples = [Sample(["main", "outer", "half"], time=1000), Sample(["main", "outer"], pid=8, time=2000, event=1),
               Sample(["main", "main", "half"], time=3000, end="truncated"), Sample([], time=4000)]
    tables = profile_file.made_up_tables(samples, events=("cpu-clock", "page-faults"), counters=(1, 2, 3, 4, 5))
    tables += b"".join([
        table(1, 1, ["perf"], *[[]] * 8, [10**18], [1, "key", "value"], ["series"], [1], [10**9]),
        table(3, 1, [0], ["a note"]), table(8, 1, [0], [0], [0x800000], [0x10000], [0], [0], [0]),
        table(9, 1, [0], [9000]), table(13, 1, [2], [2], [2], [0, 2], [2, 0], [4, 2], [1, 2]),
        table(16, 1, [0], [32], ["code"], [], [], [1, "text"], [1], [0], [0], [0], [2]), table(17, 1, [2], [0]),
        table(18, 1, [0], ["app.c"], [], [1], [2], ["int main() {"])])
    for choice in [*range(16), *range(18, 256, 32)]:
        yield bytes([choice]) + tables
    profile_file.write_chunks("whole", [(1, zstandard.compress(tables)), (9, b"?"), (2, struct.pack("<Q", 4))])
    yield b"\0" + read("whole")


def main():
    for target in sys.argv[2:]:
        (OUT / target).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            for number, seed in enumerate(globals()[f"seeds_{target}"]()):
                (OUT / target / str(number)).write_bytes(seed)
    (OUT / "sysroot").mkdir(exist_ok=True)


if __name__ == "__main__":
    main()
