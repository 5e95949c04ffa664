"""Probes as events count exactly, and leave nothing behind."""
import collections
import json
import os
import pathlib
import subprocess

import pytest

from harness import (LOCUS, background, build, functions, locus, need_engine, need_namespaces, run, samples,
                     wait_until)

pytestmark = pytest.mark.usefixtures("work")


@pytest.fixture
def program():
    need_engine("perf")
    need_namespaces()
    if not os.path.exists("/sys/bus/event_source/devices/uprobe"):
        pytest.skip("the kernel has no uprobes")
    os.mkdir("a folder")
    return build("phases.c", "-no-pie", out="a folder/phases")


def defined_probes():
    script = "mount -t tracefs none /sys/kernel/tracing && cat /sys/kernel/tracing/uprobe_events"
    return set(run("unshare", "--mount", "sh", "-c", script).stdout.splitlines())


@pytest.mark.parametrize("engine", ["auto", "perf"])
@pytest.mark.parametrize("kind", ["uprobe", "usdt", "mem"])
def test_every_hit_is_a_sample_under_its_callers(program, engine, kind):
    [counter] = [line.split()[0] for line in run("nm", program).stdout.splitlines() if line.endswith(" counter")]
    event = {"uprobe": f"uprobe:{program}:probed", "usdt": f"usdt:{program}:phases:step", "mem": f"mem:0x{counter}/8:w"}
    locus("record", "--engine", engine, "-e", f"{event[kind]},cpu-clock", "--", "sh", "-c", '"$0" calls', program)
    found = [each for each in samples() if each["event"] == event[kind] and each["frames"][0]["kind"] != "kernel"]
    assert sorted(collections.Counter(sample["pid"] for sample in found).values()) == [30, 70]
    assert all(functions(sample)[:3] == ["probed", "calls", "main"] and sample["period"] == 1 for sample in found)


def test_a_library_goes_by_its_name_and_stat_counts(program):
    done = locus("stat", "--format", "json", "-e", "uprobe:libc:usleep", "--", program, "calls")
    assert [event["value"] for event in json.loads(done.stdout or done.stderr)["counts"]] in ([1], [2])


def test_a_stranger_is_untouched_and_nothing_stays_even_after_a_kill(program):
    address = int(next(line for line in run("nm", program).stdout.splitlines() if line.endswith(" probed"))[:16], 16)

    def first_byte(pid):
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), 1, address)

    def runs_program(pid):
        return os.readlink(f"/proc/{pid}/exe") == str(program)
    with background(program, "touch") as stranger, background(program, "touch") as target:
        wait_until(lambda: runs_program(stranger.pid) and runs_program(target.pid), "the programs")
        original, before = first_byte(stranger.pid), defined_probes()
        with background(LOCUS, "record", "--engine", "perf", "-e", f"uprobe:{program}:probed", "-p", target.pid,
                        stderr=subprocess.DEVNULL):
            wait_until(pathlib.Path("profile.locus").exists, "the recorder")
            ours = defined_probes() - before
            assert ours and first_byte(stranger.pid) == original != first_byte(target.pid)
        wait_until(lambda: not ours & defined_probes(), "the probe to go")
        assert first_byte(target.pid) == original


@pytest.mark.parametrize("event, cause", [
    ("uprobe:{}:probde", "nearest symbol is 'probed'"), ("usdt:{}:phases:stop", "nearest is 'phases:step'"),
    ("uprobe:missing:f", "missing"), ("uprobe:{}", "uprobe:FILE:FUNCTION"), ("mem:nowhere", "mem:ADDRESS"),
    ("uprobe:libc:memcpy", "several versions"), ("kprobe:a b", "kprobe:FUNCTION")])
def test_a_mistake_is_named(program, event, cause):
    assert cause in locus("record", "-e", event.format(program), "--", "true", status=2).stderr
