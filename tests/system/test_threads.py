"""Every thread of locus under ThreadSanitizer. scripts/test-threads builds that locus, and runs these."""
import os
import pathlib

import pytest

from harness import LOCUS, build, leaf, locus, need_engine, run, samples


@pytest.fixture(autouse=True)
def sanitized(work, monkeypatch):
    assert "__tsan_init" in run("nm", LOCUS).stdout
    monkeypatch.setenv("TSAN_OPTIONS", "halt_on_error=1 exitcode=66")
    build("shares.c")
    build("inlines.cpp", cc="g++")


def watched(*arguments):
    done = locus(*arguments)
    assert "ThreadSanitizer" not in done.stderr
    return done


# New images keep coming, so that the naming thread works while the main thread opens and releases files.
JOB = ["sh", "-c", "for round in 1 2 3; do cp shares copy-$round; ./copy-$round 15 & ./inlines 150; wait; done"]


@pytest.mark.parametrize("engine", ["perf", "bpf", "ptrace"])
@pytest.mark.parametrize("options", [["--embed"], ["--embed", "--rotate", "200ms"]], ids=["file", "series"])
def test_recording(engine, options):
    need_engine(engine)
    watched("record", "--engine", engine, "-F", 199, *options, "-o", "out", "--", *JOB)
    assert "half" in {leaf(sample) for sample in samples("out")}
    assert os.path.isfile("out") or len(list(pathlib.Path("out").iterdir())) > 1


def test_waits_and_memory():
    script = "[bytes(9**6) for _ in range(999)]"
    watched("record", "--wall", "--alloc", "-o", "out", "--", "/usr/bin/python3", "-c", script)
    assert "alloc" in {sample["event"] for sample in samples("out")}


def test_a_low_rate():
    watched("record", "-F", 19, "--rotate", "200ms", "--keep", "1G", "-o", "out", "--", *JOB)
    assert samples("out")


def test_top():
    assert "half" in watched("top", "-F", 199, "--max-tables", "64K", "--", "./shares", 200).stdout
