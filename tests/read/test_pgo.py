"""Profiles for compilers, read by clang, llvm-profdata, pprof and Go themselves."""
import os
import re
import shutil

import pytest

from harness import WORKLOADS, build, conda_prefix, locus, need, run

pytestmark = pytest.mark.usefixtures("work")
FLAGS = ["-g0", "-gline-tables-only", "-fdebug-info-for-profiling"]
LINES = (WORKLOADS / "branches.cpp").read_text().splitlines()


def line_of(mark):
    return next(number for number, line in enumerate(LINES, 1) if line.endswith(f"// {mark}"))


def export(*arguments, **options):
    return locus("export", "--format", "llvm-sample", *arguments, **options)


def test_clang_finds_each_count_at_its_line():
    need("llvm-profdata")
    program = build("branches.cpp", *FLAGS, cc="clang++")
    locus("record", "-F", 4999, "--", program, 100)
    assert export("-o", "out.prof").stderr == ""
    assert "Function: _ZN5Mixer3runEl" in run("llvm-profdata", "show", "--sample", "out.prof").stdout
    calls = re.findall(r"^ (\d+)[.\d]*: \w*stir\w*:(\d+)$", export().stdout, re.M)
    inlined = {int(offset): int(total) for offset, total in calls}
    often, seldom = (inlined[line_of(mark) - line_of("declares Mixer::run")] for mark in ("often", "seldom"))
    assert 4 * seldom < often < 60 * seldom
    remarks = run("clang++", "-O2", *FLAGS, f"-I{WORKLOADS}", "-c", WORKLOADS / "branches.cpp",
                  "-fprofile-sample-use=out.prof", "-Rpass-analysis=sample-profile").stderr
    assert re.search(r"remark: Applied [1-9]\d* samples from profile", remarks)

    os.rename(program, "moved")
    assert "name it with --binary" in export(status=1).stderr
    assert export("--binary", "moved").stdout == open("out.prof", encoding="ascii").read()
    assert "no sample was taken in this build" in export("--binary", "/bin/sh", status=1).stderr


@pytest.mark.parametrize("compiler, flags, status, words", [
    ("clang++", ["-g0"], 1, "lacks the debug data"), ("clang++", FLAGS[:2], 1, "lacks the debug data"),
    ("clang++", ["-g"], 0, "does not tell apart the blocks"), ("g++", ["-g"], 0, "not built by clang")])
def test_a_binary_without_the_right_debug_data_is_named(compiler, flags, status, words):
    locus("record", "--", build("branches.cpp", *flags, cc=compiler), 30)
    assert words in export("-o", "out.prof", status=status).stderr
    assert os.path.exists("out.prof") == (status == 0)


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("g++", ["-flto"]), ("g++", ["-gdwarf-4"]), ("clang++", [])])
def test_pprof_has_the_line_of_each_declaration(compiler, flags):
    need("go")
    locus("record", "--", build("branches.cpp", *flags, cc=compiler), 50)
    locus("export", "--format", "pprof", "-o", "out.pb.gz")
    raw = run("go", "tool", "pprof", "-raw", "out.pb.gz").stdout
    for name in "stir", "Mixer::run", "main":
        starts = set(re.findall(rf"\b{name}\b.* \S*branches.cpp:[\d:]+ s=(\d+)", raw))
        assert starts == {str(line_of(f"declares {name}"))}, name


def test_go_devirtualises_each_call_to_its_own_target():
    go = conda_prefix("go126", "go-nocgo=1.26") / "bin" / "go"
    shutil.copy(WORKLOADS / "devirtualise.go", "main.go")
    environment = {**os.environ, "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    run(go, "build", "-o", "program", "main.go", env=environment)
    locus("record", "--", "./program")
    locus("export", "--format", "pprof", "-o", "default.pgo")
    # With the go command's own -pgo, the whole standard library would be compiled again.
    said = run(go, "build", f"-gcflags=-m -pgoprofile={os.path.abspath('default.pgo')}", "-o", "program", "main.go",
               env=environment).stderr
    assert re.findall(r"PGO devirtualizing interface call (\w+)\.Step to \(\*(\w+)\)", said) == [
        ("first", "Fast"), ("second", "Other")]
