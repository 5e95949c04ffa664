"""`locus record --alloc`, against what the workloads are known to allocate."""
import json
import os
import pathlib
import signal
import subprocess

import pytest

from harness import (LOCUS, attached, background, build, functions, info, locus, need, need_engine, not_on,
                     run, samples, unprivileged_locus, wait_until, weight)

pytestmark = pytest.mark.usefixtures("work")
MIB = 2**20
WAYS = ["malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "new", "aligned_new", "mmap"]


def of(event, *arguments, path="profile.locus"):
    return samples(path, "-e", event, *arguments)


def build_allocators(*flags):
    return build("allocators.cpp", "-pthread", "-fno-optimize-sibling-calls", *flags, cc="g++")


def under(function):
    return lambda sample: function in functions(sample)


def section(event, *arguments):
    [only] = json.loads(locus("report", "--format", "json", "-e", event, *arguments).stdout)["events"]
    return only


def check_allocs(printed, is_whole=True):
    truth = dict(zip(printed.split()[::2], map(int, printed.split()[1::2])))
    leaked = truth.pop("leaked")
    found = of("alloc")
    assert weight(found) == pytest.approx(sum(truth.values()), rel=0.08)
    assert not is_whole or weight(found, lambda each: each["stack"] == "complete") >= 0.99 * weight(found)
    for site, size in truth.items():
        assert weight(found, under(site)) / weight(found) == pytest.approx(size / sum(truth.values()), abs=0.04)
    assert section("alloc")["allocations"] == pytest.approx(400000 * 21, rel=0.12)
    # Twice the printed error, so that chance never fails this.
    for event, size in (("live", leaked), ("peak", leaked + 16 * MIB)):
        shown = section(event)
        assert abs(shown["weight"] - size) < 2 * shown["error"] < size / 2
    assert weight(of("live"), under("leaky_site")) > 0.98 * weight(of("live"))
    assert info()["lost"] == info()["lost_frees"] == 0


@pytest.mark.parametrize("engine", ["bpf", "perf", "ptrace"])
def test_shares_leak_and_peak(engine):
    need_engine(engine)
    check_allocs(locus("record", "--engine", engine, "--alloc", "--", build("allocs.c")).stdout)


def test_an_ordinary_user_where_perf_events_are_denied():
    need_engine("ptrace")
    done = run(build("deny_perf.c"), "/usr/bin/env", *unprivileged_locus(), "record", "--engine", "auto", "--alloc",
               "--", build("allocs.c"))
    assert info()["engine"] == "ptrace"
    check_allocs(done.stdout)


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_every_way_to_allocate(allocator):
    program = build_allocators(*(["-Wl,--no-as-needed", f"-l:{allocator}"] if allocator else []))
    assert locus("record", "--alloc=4KiB", "--", program).stdout.endswith("done\n")
    taken, live = of("alloc"), of("live")
    for way in WAYS:
        assert weight(taken, under(f"by_{way}")) == pytest.approx(1000 * 2**16, rel=0.02), way
        assert weight(live, under(f"by_{way}")) == pytest.approx(250 * 2**16, rel=0.02), way
    assert {row["function"] for row in section("live")["rows"][:len(WAYS)]} == {f"by_{way}" for way in WAYS}


def test_threads_signals_forks_and_dlopen():
    done = locus("record", "--alloc", "--", build_allocators(), "storm")
    assert done.stdout == "done\n" and "not seen" not in done.stderr
    found = of("alloc")
    assert weight(found, under("by_malloc")) == pytest.approx(85000 * 2**16, rel=0.06)
    assert len({sample["pid"] for sample in found}) > 40
    assert not [sample for sample in of("live") if {"by_malloc", "by_mmap"} & set(functions(sample))]


def test_a_cxx_plugin_of_a_c_program_can_throw_and_dlerror_is_kept():
    pathlib.Path("plugin.cpp").write_text("""#include <new>
        extern "C" int run(unsigned long size) {
          try { return operator new(size) != nullptr; } catch (const std::bad_alloc&) { return 2; } }""")
    run("g++", "-shared", "-fPIC", "plugin.cpp", "-o", "plugin.so")
    pathlib.Path("host.c").write_text("""#include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          int (*run)(unsigned long) = dlsym(dlopen("./plugin.so", RTLD_NOW), "run");
          dlopen("missing.so", RTLD_NOW);
          void* volatile block = valloc(8);
          printf("%d ", run(1 << 24) && block && dlerror());
          printf("%d", run(1UL << 60));
        }""")
    assert locus("record", "--alloc", "--", build(os.path.abspath("host.c"))).stdout == "1 2"
    assert weight(of("live"), under("run")) == 1 << 24


def test_musl():
    check_allocs(locus("record", "--alloc", "--", build("allocs.c", cc="musl-gcc")).stdout, is_whole=False)


def test_rust():
    need("rustc")
    pathlib.Path("keep.rs").write_text("""#[inline(never)] fn keeps(n: usize) -> usize { vec![1u8; n].leak().len() }
        fn main() { println!("{}", (0..20).map(|i| keeps((4 << 20) + i)).sum::<usize>()); }""")
    run("rustc", "-g", "keep.rs")
    locus("record", "--alloc", "--", "./keep")
    top = section("live")["rows"][0]
    assert top["function"] == "keep::keeps" and top["self_weight"] == pytest.approx(80 * MIB, rel=0.06)


SCRIPTS = {
    "numpy": ("/usr/bin/python3", "py", "import numpy\ndef make():\n    return numpy.ones(1 << 20)\n"
                                        "kept = [make() for _ in range(10)]\n"),
    "python": ("/usr/bin/python3", "py", "\ndef make():\n    return bytearray(8 << 20)\n"
                                         "kept = [make() for _ in range(10)]\n"),
    "ruby": ("ruby", "rb", "\ndef make\n  'x' * (8 << 20)\nend\n$kept = (1..10).map { make }\n"),
    "php": ("php", "php", "<?php\nfunction make($i) {\n  return str_repeat(\"$i\", 8 << 20);\n}\n"
                          "for ($i = 0; $i < 10; $i++) $kept[] = make($i);\n"),
    "node": ("node", "js", "const kept = [];\nfunction make() {\n  return Buffer.alloc(8 << 20);\n}\n"
                           "for (let i = 0; i < 10; i++) kept.push(make());\nsetTimeout(() => {}, 1000);\n"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_scripts_memory_is_charged_to_its_line(name):
    program, suffix, source = SCRIPTS[name]
    need(program)
    pathlib.Path(f"script.{suffix}").write_text(source)
    done = locus("record", "--alloc", "--", program, f"script.{suffix}")
    # OpenBLAS maps buffers of its own.
    top = next(row for row in section("peak", "--by", "line")["rows"] if "blas" not in row["image"])
    assert top["function"].endswith("make") and top["line"] == 3
    assert top["self_weight"] == pytest.approx(80 * MIB, rel=0.15)
    assert "pool" in done.stderr or "of its own" in done.stderr


@pytest.mark.parametrize("rotation", [[], ["--rotate", "700ms"]], ids=["one file", "rotating"])
def test_live_and_peak_over_time(rotation):
    locus("record", "--alloc=64K", *rotation, "-o", "out", "--", build("phases.c"))
    taken = of("alloc", path="out")
    first, second = (max(each["time_ns"] for each in taken if under(site)(each)) / 1e9
                     for site in ("keeps_for_ever", "keeps_for_a_while"))
    last = min(each["time_ns"] for each in taken if under("keeps_to_the_end")(each)) / 1e9
    locus("merge", "out", "-o", "merged")
    for path in ("out", "merged"):
        def mebibytes(event, *arguments):
            return round(section(event, path, *arguments)["weight"] / MIB)
        assert [mebibytes("live", "--to", time) for time in (first + 0.3, second + 0.3, last - 0.1)] == [40, 120, 40]
        assert (mebibytes("alloc"), mebibytes("live"), mebibytes("peak")) == (140, 60, 120)
        assert mebibytes("peak", "--from", last - 0.1) == 60
    assert max(each["period"] for each in of("rss", path="out")) == pytest.approx(125 * MIB, rel=0.08)
    if rotation:
        newest = max(pathlib.Path("out").glob("*.locus"))
        assert round(section("live", newest)["weight"] / MIB) == 60


def test_a_merge_with_a_filter_keeps_the_frees():
    locus("record", "--alloc", "--", build("allocs.c"), 40000)
    locus("merge", "profile.locus", "--focus", "small_site", "-o", "small.locus")
    assert "No sampled block is live" in locus("report", "small.locus", "-e", "live").stdout


def test_the_gate_catches_a_new_leak():
    locus("record", "--alloc", "-o", "before.locus", "--", build("allocs.c"), 4)
    locus("record", "--alloc", "-o", "after.locus", "--", "./allocs")
    assert "take" in locus("diff", "-e", "live", "--fail-above", 10, "before.locus", "after.locus", status=3).stderr
    locus("diff", "-e", "live", "--fail-above", 10, "after.locus", "before.locus")
    locus("record", "--alloc", "-o", "empty.locus", "--", build("relay.c"))
    shown = locus("diff", "-e", "live", "empty.locus", "after.locus").stdout
    assert "from 0 samples" in shown and "[unknown]" not in shown and "nan" not in shown
    assert "drift" not in shown
    freed = locus("report", "after.locus", "-e", "live", "--to", "1us", "--callers", "take")
    assert "No sampled block is live" in freed.stdout


def test_pprof_has_the_heap_types_of_go():
    need("go")
    locus("record", "--alloc=64K", "--", build_allocators())
    locus("export", "--format", "pprof", "-o", "heap.pb.gz")
    for kind, expected in (("alloc_space", 8000 * 2**16), ("inuse_space", 2000 * 2**16), ("alloc_objects", 8000),
                           ("inuse_objects", 2000)):
        text = run("go", "tool", "pprof", "-top", "-unit=B", "-focus=^by_", "-nodefraction=0", f"-{kind}",
                   "heap.pb.gz").stdout
        total = float(text.split("accounting for ")[1].split(",")[0].rstrip("B"))
        assert expected * 0.88 < total < expected * (1.12 if "space" in kind else 10), kind


@pytest.mark.parametrize("kind, cause", [("static", "dynamically linked"), ("go", "Go program"),
                                         ("built in", "allocator built in")])
def test_an_allocator_that_cannot_be_seen_is_never_taken_for_no_leak(kind, cause):
    if kind == "go":
        need("go")
        pathlib.Path("main.go").write_text('package main\nimport "C"\nfunc main() {}\n')
        run("go", "build", "-o", "allocs", "main.go")
    else:
        pathlib.Path("own.c").write_text("""static char pool[1 << 26], *next = pool;
            void* malloc(unsigned long size) { return (next += size + 16) - size; }
            void* calloc(unsigned long count, unsigned long size) { return malloc(count * size); }
            void* realloc(void* old, unsigned long size) { return __builtin_memmove(malloc(size), old ?: pool, size); }
            void free(void* block) {}""")
        build("allocs.c", "-static" if kind == "static" else "own.c")
    assert cause in locus("record", "--alloc", "--", "./allocs", 40).stderr
    shown = locus("report", "-e", "live", status=None)
    assert (cause in shown.stdout or "nothing is known" in shown.stderr) and "No sampled block" not in shown.stdout
    assert cause in locus("report").stdout


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_program_runs_on_if_locus_ends(how):
    not_on("ptrace", because="is tested for that with its own tests")
    script = f"echo started; read go; {build('allocs.c')} 2000000; /usr/bin/python3 -c 'print(len(bytes(1 << 24)))'"
    with background(LOCUS, "record", "--alloc", "--", "sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE, text=True) as recorder:
        assert recorder.stdout.readline() == "started\n"
        print(file=recorder.stdin, flush=True)
        wait_until(lambda: '"alloc"' in locus("export", "--format", "jsonl", status=None).stdout, "an allocation")
        recorder.send_signal(how)
        output, errors = recorder.communicate(timeout=120)
    assert output.split()[-2:] == ["512000000", str(1 << 24)] and "ld.so" not in errors


def test_lost_frees_are_counted():
    not_on("ptrace", because="holds the command while it is stopped")
    script = f"echo started; read go; {build('allocs.c')} 40000; echo ended; read go"
    with background(LOCUS, "record", "--alloc=8K", "--", "sh", "-c", script, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as recorder:
        assert recorder.stdout.readline() == "started\n"
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        while recorder.stdout.readline() != "ended\n":
            pass
        recorder.send_signal(signal.SIGCONT)
        assert "frees were lost" in recorder.communicate("\n", timeout=120)[1]
    assert info()["lost_frees"] > 0 and info()["lost"] > 0


def test_nothing_is_preloaded_unasked():
    assert "LD_PRELOAD" not in locus("record", "--", "env").stdout
    environment = locus("record", "--alloc", "--", "env", env={**os.environ, "LD_PRELOAD": "libz.so.1"}).stdout
    [library, own] = next(line for line in environment.splitlines() if line.startswith("LD_PRELOAD="))[11:].split(":")
    assert own == "libz.so.1"
    assert [line.split()[-1] for line in run("readelf", "-d", library).stdout.splitlines()
            if "NEEDED" in line and "ld-linux" not in line] == ["[libc.so.6]"]


def test_a_running_process_shows_what_makes_it_grow():
    need_engine("perf")
    with background(build("phases.c"), "touch") as target:
        with attached("--engine", "perf", "--alloc", "-p", target.pid):
            wait_until(lambda: locus("export", "--format", "jsonl").stdout.count('"growth"') > 10, "it to grow")
    found = of("growth")
    assert weight(found, under("grows")) > 0.9 * weight(found)
    assert any("launch it under" in note for note in info()["notes"])
    assert "nothing is known" in locus("report", "-e", "live", status=1).stderr
    if os.geteuid() == 0:
        assert {round(each["period"] / MIB) for each in of("mmap") if under("grows")(each)} == {4}


@pytest.mark.parametrize("mean", ["0", "lots", "2G"])
def test_a_bad_mean_is_refused(mean):
    assert "--alloc" in locus("record", f"--alloc={mean}", "--", "true", status=2).stderr
