"""Recording and reading under ASan and UBSan. scripts/test-sanitizers builds that locus, and runs these."""
import pytest

from harness import LOCUS, build, leaf, locus, need_engine, run, samples

JOB = ["sh", "-c", "./shares 40 & ./inlines 150; sleep 0.2; wait"]


@pytest.fixture(autouse=True)
def sanitized(work, monkeypatch):
    assert "__asan_init" in run("nm", LOCUS).stdout
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=66")
    monkeypatch.setenv("UBSAN_OPTIONS", "halt_on_error=1 exitcode=66")
    build("shares.c")
    build("inlines.cpp", cc="g++")


@pytest.mark.parametrize("engine", ["perf", "bpf", "ptrace"])
def test_recording(engine):
    need_engine(engine)
    locus("record", "--engine", engine, "-F", 199, "--off-cpu", "--embed", "--rotate", "300ms", "-o", "out",
          "--", *JOB)
    assert "half" in {leaf(sample) for sample in samples("out")}


@pytest.mark.parametrize("engine", ["perf", "bpf", "ptrace"])
def test_waits_and_memory(engine):
    need_engine(engine)
    job = f"{build('locks.c', '-pthread')} 30; {build('allocs.c')} 40000"
    locus("record", "--engine", engine, "--wall", "--alloc", "--rotate", "200ms", "-o", "out", "--", "sh", "-c", job)
    for options in (["--by", "lock"], ["--critical-path"], ["--process-tree"], ["-e", "wall", "--tree"]):
        locus("report", "out", *options)
    assert "leaky_site" in locus("report", "out", "-e", "peak").stdout
    locus("view", "out", "-o", "out.html")


def test_reading():
    locus("record", "-F", 199, "--embed", "--", *JOB)
    twice = ["profile.locus", "profile.locus"]
    for command in (["report", *twice], ["report", "--tree", *twice], ["diff", *twice], ["annotate", "half"],
                    ["export", "--format", "folded", *twice], ["export", "--format", "firefox", "-o", "-"]):
        assert "half" in locus(*command).stdout
