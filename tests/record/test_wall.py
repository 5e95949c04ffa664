"""`locus record --wall` and its reports, against what the workloads measure themselves."""
import collections
import json
import os
import pathlib
import subprocess

import pytest

from harness import (LOCUS, ROOT, WORKLOADS, attached, background, build, functions, info, locus, need, need_engine,
                     need_namespaces, need_root, run, samples, unprivileged_locus, wait_until, weight)
from waits import check_holders, check_reasons, is_woken_by, waits_in

pytestmark = pytest.mark.usefixtures("work")


@pytest.fixture(params=["bpf", "perf"])
def wall(request):
    need_engine(request.param)
    need_root()
    return ["--engine", request.param, "--wall"]


@pytest.fixture
def on_bpf():
    need_engine("bpf")
    return ["--engine", "bpf", "--wall"]


def report(*arguments):
    return json.loads(locus("report", "--format", "json", *arguments).stdout)


def rows(*arguments):
    return report(*arguments)["events"][-1]["rows"]


def test_each_wait_has_its_reason_and_its_waker(wall):
    done = locus("record", *wall, "--", build("reasons.c", "-pthread"))
    check_reasons(samples(), done.stdout)
    assert rows("--by", "lock")[0]["lock"].startswith("table_lock")


def test_the_same_in_a_pid_namespace(wall):
    need_namespaces()
    done = run("unshare", "--pid", "--fork", "--mount-proc", LOCUS, "record", *wall, "--",
               build("reasons.c", "-pthread"))
    check_reasons(samples(), done.stdout)


def test_the_same_for_a_whole_system(wall):
    need_namespaces()
    done = run("unshare", "--pid", "--fork", "--mount-proc", LOCUS, "record", *wall, "-a", "--",
               build("reasons.c", "-pthread"))
    check_reasons(samples(), done.stdout)


def test_a_lock_has_its_symbol_its_waiters_and_its_holders(wall):
    done = locus("record", *wall, "--", build("locks.c", "-pthread"), 100)
    found = samples()
    check_holders(found, done.stdout)
    for sample in found:
        if sample.get("wait", {}).get("symbol") in ("go_a", "go_b", "done"):
            assert sample["wait"]["reason"] == "condition"
    lock = rows("--by", "lock")[0]
    assert (lock["lock"], lock["object"]) == ("busy_mutex", done.stdout.split()[-1])
    assert 150 <= lock["count"] <= 220 and lock["median_ns"] <= lock["longest_ns"] >= 5e6
    assert "wait_for_long" in lock["waiters"][0]["calls"] and "hold_long" in lock["releasers"][0]["calls"]
    assert any(row["waker"].startswith("pass_on") for row in rows("--by", "waker")[:6])
    assert {"lock", "condition", "sleep", "pipe"} <= {row["wait"] for row in rows("--by", "wait")}

    source = (WORKLOADS / "locks.c").read_text().splitlines()
    top = rows("-e", "off-cpu", "--by", "line", "--focus", "wait_for_pipe")[0]
    assert top["function"] == "wait_for_pipe" and "read(" in source[top["line"] - 1]
    assert "schedule" in rows("-e", "off-cpu", "--library-frames")[0]["function"]
    path = report("--critical-path")["critical_path"]
    assert max(path, key=lambda step: step["waiting_ns"])["comm"] == "holder"


@pytest.mark.parametrize("kind", ["monitor", "reentrant"])
def test_the_same_in_java(wall, kind):
    need("javac")
    run("javac", "-d", ".", WORKLOADS / "Locks.java")
    done = locus("record", *wall, "--", "java", "-cp", ".", "Locks", kind, 200)
    found = samples()
    check_holders(found, done.stdout, "Locks.")
    parked = [sample for sample in waits_in(found, "java.util.concurrent.Semaphore.acquire")
              if "pthread_mutex_lock" not in functions(sample)]
    assert weight(parked, lambda sample: sample["wait"]["reason"] == "lock") < 0.01 * weight(parked)
    assert rows("--by", "lock")[0]["lock"] == "at Locks.timeToLock"


def test_the_same_in_python(on_bpf):
    done = locus("record", *on_bpf, "--", "/usr/bin/python3", WORKLOADS / "locks.py", 200)
    found = samples()
    check_holders(found, done.stdout)
    parked = [sample for sample in waits_in(found, "Semaphore.acquire") if sample["wait"]["symbol"] != "GIL"]
    assert weight(parked, lambda sample: sample["wait"]["reason"] == "lock") < 0.01 * weight(parked)


def test_the_gil_is_a_lock(wall):
    locus("record", *wall, "--", "/usr/bin/python3", WORKLOADS / "locks.py", 100, "gil")
    assert rows("--by", "lock")[0]["lock"] == "GIL"


def test_short_waits_are_thinned_and_their_totals_stay(on_bpf):
    done = locus("record", *on_bpf, "--", build("reasons.c", "-pthread"), "storm")
    brief, longer, rounds = map(int, done.stdout.split())
    found = [sample for sample in samples() if sample["tid"] == sample["pid"]]
    waits = waits_in(found, "main")
    assert len(waits) < rounds / 2
    assert all(each["period"] >= each["wait"]["length_ns"] for each in waits)
    assert all(each["period"] == each["wait"]["length_ns"] for each in waits if each["wait"]["length_ns"] >= 10e6)
    assert weight(waits) == pytest.approx(brief + longer, rel=0.1)
    blocked = [sample for sample in waits if sample["wait"]["reason"] == "condition"]
    assert weight(blocked, lambda sample: is_woken_by(sample, "answers")) > 0.6 * weight(blocked)
    # A switch takes CPU time and is also part of its wait, which shows at this rate.
    switching = weight(found, lambda sample: sample["event"] == "cpu-clock"
                       and any(frame["function"] == "__schedule" for frame in sample["frames"]))
    assert 0.95 * info()["duration_ns"] < weight(found) < 1.05 * info()["duration_ns"] + switching


@pytest.mark.parametrize("rotation", [[], ["--rotate", "700ms"]], ids=["one file", "rotating"])
def test_running_and_waiting_add_up_to_a_threads_life(wall, rotation):
    done = locus("record", *wall, *rotation, "-o", "out", "--", build("waits.c", "-pthread"), 15)
    found = samples("out", "-e", "wall", "--idle-threads")
    assert {sample["event"] for sample in found} == {"wall"}
    main = [sample for sample in found if sample["tid"] == sample["pid"] and "main" in functions(sample)]
    for part in (main, waits_in(found, "parked")):
        assert weight(part) == pytest.approx(int(done.stdout.split()[2]), rel=0.05)


def test_idle_threads_are_left_out_and_counted(wall):
    locus("record", *wall, "--", build("waits.c", "-pthread"), 8)
    assert not waits_in(samples("profile.locus", "-e", "wall"), "parked")
    shown = report("-e", "wall")
    assert shown["summary"]["idle_threads"] >= 1
    assert shown["events"][0]["weight"] + shown["summary"]["idle_ns"] == pytest.approx(weight(samples()), rel=0.03)
    assert "--idle-threads" in locus("report", "-e", "wall").stdout
    assert "--idle-threads" in locus("diff", "-e", "wall", "profile.locus", "profile.locus").stderr


def test_a_command_that_only_sleeps_is_not_idle(wall):
    locus("record", *wall, "--", "sleep", "0.3")
    assert rows("-e", "wall", "--by", "wait")[0]["wait"] == "sleep"


def test_a_waker_outside_the_target_has_no_thread(wall):
    with background("sh", "-c", "echo; while read line; do echo; done", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    bufsize=0) as target:
        target.stdout.readline()
        with attached(*wall, "-p", target.pid):
            for _ in range(5):
                wait_until(lambda: "State:\tS" in pathlib.Path(f"/proc/{target.pid}/status").read_text(), "the read")
                target.stdin.write(b"\n")
                target.stdout.readline()
    wakers = [sample["wait"]["waker"] for sample in samples() if sample.get("wait", {}).get("waker")]
    outsiders = [waker for waker in wakers if waker["kind"] == "outside"]
    assert len(outsiders) >= 3 and all(waker["tid"] is None and not functions(waker) for waker in wakers)


@pytest.mark.parametrize("option", ["--wall", "--off-cpu"])
def test_a_thread_asleep_at_the_attach_has_a_whole_stack(on_bpf, option):
    pathlib.Path("asleep.c").write_text("""#include <alloca.h>
        #include <unistd.h>
        __attribute__((noinline)) long needs_its_frame_pointer(int size) { return read(0, alloca(size), size); }
        int main(int argc, char** argv) { return needs_its_frame_pointer(argc * 64) + !argv; }""")
    with background(build(os.path.abspath("asleep.c")), stdin=subprocess.PIPE) as target:
        wait_until(lambda: "pipe" in pathlib.Path(f"/proc/{target.pid}/wchan").read_text(), "the read")
        locus("record", "--engine", "bpf", option, "-p", target.pid, "-d", "300ms")
    [wait] = samples()
    assert wait["stack"] == "complete" and "main" in functions(wait) and wait["wait"]["reason"] == "pipe"


def test_a_long_wait_survives_the_recorder_being_killed(wall):
    with background(LOCUS, "record", *wall, "--", "sleep", "600") as recorder:
        wait_until(lambda: '"reason":"sleep"' in locus("export", "--format", "jsonl", status=None).stdout, "the wait")
        recorder.kill()
        recorder.wait()
    assert rows("--by", "wait")[0]["wait"] == "sleep"


def test_to_lack_a_cpu_is_not_to_be_blocked(wall):
    cpu = min(os.sched_getaffinity(0))
    locus("record", *wall, "--", "taskset", "-c", cpu, "sh", "-c", "$0 10 & $0 10; wait", build("shares.c"))
    times = collections.Counter()
    for sample in waits_in(samples(), "outer"):
        times[sample["wait"]["reason"]] += sample["period"]
    assert times["cpu"] > 0.99 * times.total() > 0


MAKEFILE = """all: side1 last side2
second: first
last: second
first second last side1 side2:
\t@./job $@ --with-an-option-that-all-jobs-have --and-another-one-that-is-just-as-long
"""


@pytest.fixture
def make():
    need("make")
    pathlib.Path("Makefile").write_text(MAKEFILE)
    pathlib.Path("job").write_text("#!/bin/sh\ncase $1 in side*) sleep 0.1;; *) sleep 0.6;; esac; true\n")
    os.chmod("job", 0o755)
    return ["make", "-j2"]


def test_the_critical_path_of_a_build_is_its_chain_of_dependencies(wall, make):
    locus("record", *wall, "--", *make)
    processes = {each["pid"]: each for each in report("--process-tree")["processes"]}

    def jobs_on(path):
        return [processes[processes[step["pid"]]["parent_pid"]]["command"].split()[2]
                for step in path if step["wait"] == "sleep" and step["waiting_ns"] > 200e6]
    shown = report("--critical-path")
    assert jobs_on(shown["critical_path"]) == ["first", "second", "last"]
    assert sum(step["running_ns"] + step["waiting_ns"] for step in shown["critical_path"]) == pytest.approx(
        info()["duration_ns"], rel=0.1)
    [second] = [each for each in processes.values() if each["process"] == "job" and " second " in each["command"]]
    assert jobs_on(report("--critical-path", "-p", second["pid"])["critical_path"]) == ["first", "second"]
    window = report("--critical-path", "--from", "0.2", "--to", "0.5")
    assert window["events"][0]["weight"] == pytest.approx(300e6, rel=0.1)


def test_the_process_tree_tells_siblings_apart(make):
    need_engine("perf")
    pathlib.Path("job").write_text(f"#!/bin/sh\n{build('shares.c')} 8; true\n")
    locus("record", "--", *make, "-s")
    root, *rest = sorted(report("--process-tree")["processes"], key=lambda each: each["pid"] <= 0)
    assert (root["process"], root["depth"]) == ("make", 0)
    assert sum(each["cpu_ns"] for each in [root, *rest]) == weight(samples())
    # A task that is sampled after it has been reaped has no PID, and so no parent.
    assert root["total_cpu_ns"] == weight(samples(), lambda sample: sample["pid"] > 0)
    jobs = [each for each in rest if each["depth"] == 1 and each["process"] == "job"]
    assert sorted(each["short_command"] for each in jobs) == [
        f"sh … {name} …" for name in ("first", "last", "second", "side1", "side2")]
    assert all(each["cpu_ns"] < each["total_cpu_ns"] <= each["wall_ns"] * 1.2 for each in jobs)
    assert "sh … second …" in locus("report", "--process-tree", "--width", 80).stdout


def test_an_ordinary_user_gets_reasons_and_hears_what_is_missing():
    need_engine("ptrace")
    done = run(*unprivileged_locus(), "record", "--engine", "ptrace", "--wall", "--", build("reasons.c", "-pthread"))
    assert "no waker" in done.stderr
    for reason in ("lock", "condition", "sleep", "network", "child"):
        longest = max(waits_in(samples(), f"waits_for_{reason}"), key=lambda sample: sample["period"])
        assert longest["wait"]["reason"] == reason and longest["wait"]["waker"] is None


def test_a_released_profile_gets_reasons():
    found = samples(ROOT / "tests/fixtures/format-1/java.locus", "-e", "off-cpu")
    assert weight(found, lambda sample: sample["wait"]["reason"] == "condition") > 0.9 * weight(found)
    assert all(sample["wait"]["waker"] is None for sample in found)


def test_a_tracepoint_needs_no_mounted_tracefs():
    need_engine("perf")
    need_namespaces()
    script = f"mount -t tmpfs none /sys/kernel; {LOCUS} record --engine perf -e sched:sched_switch -c 1 -- sleep 0.01"
    run("unshare", "--mount", "sh", "-c", script)
    assert samples()


@pytest.mark.parametrize("arguments", [["-e", "wall"], ["--by", "lock"], ["--critical-path"]])
def test_a_profile_without_waits_says_how_to_get_them(arguments):
    assert "--wall" in locus("report", ROOT / "tests/fixtures/format-1/series", *arguments, status=1).stderr
