"""`locus record --off-cpu`, against the workload's own clock."""
import subprocess

import pytest

from harness import (LOCUS, attached, background, build, functions, info, locus, need_engine, run, samples,
                     unprivileged_locus, wait_until, weight)

pytestmark = pytest.mark.usefixtures("work")


def waits_in(function):
    return lambda sample: sample["event"] == "off-cpu" and function in functions(sample)


def assert_waits_are_as_the_workload_measured(output):
    asleep, locked_out, wall = map(int, output.split())
    found = samples()
    main = [sample for sample in found if sample["tid"] == sample["pid"] and "main" in functions(sample)]
    for function, expected in {"naps": asleep, "contends": locked_out}.items():
        assert weight(main, waits_in(function)) / wall == pytest.approx(expected / wall, abs=0.03)
        assert all(sample["stack"] == "complete" for sample in main if waits_in(function)(sample))
    assert weight(main) / wall == pytest.approx(1, abs=0.05)
    assert weight(found, waits_in("parked")) / wall == pytest.approx(1, abs=0.05)


def test_waits_have_their_shares_and_add_up_to_the_wall_time(off_cpu):
    done = locus("record", *off_cpu, "--", build("waits.c", "-pthread"), 15)
    assert_waits_are_as_the_workload_measured(done.stdout)


def test_an_ordinary_user_gets_waits_through_ptrace():
    need_engine("ptrace")
    program = build("waits.c", "-pthread", "-fno-omit-frame-pointer")
    done = run(*unprivileged_locus(), "record", "--engine", "auto", "--off-cpu", "--", program, 15)
    assert_waits_are_as_the_workload_measured(done.stdout)
    assert ("using the ptrace engine" in done.stderr) == (info()["engine"] == "ptrace")


def test_blocked_calls_return_what_they_would(off_cpu):
    assert run(LOCUS, "record", *off_cpu, "--", build("waits.c", "-pthread")).stdout == f"{1 << 18}\n0\n"
    for function in ("fills_pipe", "polls"):
        assert weight(samples(), lambda sample: waits_in(function)(sample) and sample["stack"] == "complete") > 100e6


def test_a_thread_that_is_blocked_throughout_is_counted(off_cpu):
    with background("sh", "-c", "echo; read line", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        wait_until(lambda: "State:\tS" in run("cat", f"/proc/{target.pid}/status").stdout, "the read")
        with attached(*off_cpu, "-d", "1", "-p", target.pid) as recorder:
            recorder.wait(timeout=60)
    assert weight(samples(), waits_in("read")) == pytest.approx(info()["duration_ns"], rel=0.1)
