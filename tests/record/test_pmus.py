"""Hardware that this machine lacks: a made-up sysfs, and workloads/fake_pmu.c for perf_event_open."""
import collections
import json
import os
import pathlib

import pytest

from harness import LOCUS, build, locus, need_engine, need_namespaces, run, samples

PMUS = {"arm": {"armv8_pmuv3_0": (8, "0-1")},
        "big-little": {"armv8_cortex_a53": (8, "0"), "armv8_cortex_a72": (9, "1")},
        "hybrid": {"cpu_core": (4, "0"), "cpu_atom": (10, "1")}}
TRUE_COUNT = 4_000_000
Opened = collections.namedtuple("Opened", "descriptor type config cpu leader")


def locus_on(machine, *arguments):
    need_namespaces()
    need_engine("perf")
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("needs CPUs 0 and 1")
    for name, (number, cpus) in PMUS[machine].items():
        for file, text in {"type": number, "cpus": cpus, "events/cpu_cycles": "config=0x11"}.items():
            path = pathlib.Path("devices", name, file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
    pathlib.Path("online").write_text("0-1\n")
    pathlib.Path("opened").write_text("")
    script = ('mount --bind devices /sys/bus/event_source/devices; mount --bind online /sys/devices/system/cpu/online;'
              'exec taskset -c 0,1 env "$@"')
    return run("unshare", "--mount", "sh", "-ec", script, "sh", f"LD_PRELOAD={build('fake_pmu.c', '-shared', '-fPIC')}",
               f"FAKE_PMU={machine}", "FAKE_PMU_LOG=opened", LOCUS, *arguments)


def counts_on(machine, events):
    return json.loads(locus_on(machine, "stat", "--format", "json", "-e", events, "--", "true").stdout)["counts"]


def opened():
    return [Opened(*map(int, line.split())) for line in pathlib.Path("opened").read_text().splitlines()]


@pytest.mark.parametrize("machine, event", [
    ("arm", "cycles"), ("arm", "armv8_pmuv3_0/cpu_cycles/"), ("arm", "r11"), ("big-little", "cycles"),
    ("big-little", "r11"), ("hybrid", "cycles"), ("hybrid", "r1a8")])
def test_a_count_is_scaled_for_its_turns_and_summed_over_kinds_of_core(work, machine, event):
    [count] = counts_on(machine, event)
    assert (count["value"], count["raw"]) == (TRUE_COUNT, TRUE_COUNT / 4)


def test_time_on_another_kind_of_core_is_no_missed_turn(work):
    [count] = counts_on("hybrid", "cpu_atom/cpu_cycles/")
    assert count["value"] == count["raw"]


@pytest.mark.parametrize("machine, event, types", [("hybrid", "r1a8", [4, 10]), ("big-little", "cycles", [0, 0])])
def test_an_event_is_sampled_on_every_kind_of_core(work, machine, event, types):
    locus_on(machine, "record", "--engine", "perf", "-e", event, "--", build("shares.c"), 20)
    assert [(each.cpu, each.type) for each in opened()] == list(enumerate(types))
    assert len(samples()) > 20


@pytest.mark.parametrize("machine", PMUS)
def test_a_group_has_one_leader_on_each_pmu(work, machine):
    counts = counts_on(machine, "{cycles,instructions}:u,{cycles,branches}")
    assert [(count["event"], count["value"]) for count in counts] == \
        [(name, TRUE_COUNT) for name in ("cycles:u", "instructions:u", "cycles", "branches")]
    events = opened()[len(counts):]  # each is tried first
    leaders = [each.descriptor for each in events if each.config == 0 and each.leader < 0]
    assert sorted(each.leader for each in events if each.config != 0) == sorted(leaders)
    assert len(leaders) == 2 * len(PMUS[machine])


def test_a_group_that_does_not_fit_says_so(work):
    counts = counts_on("arm", "{cycles,instructions,branches,branch-misses}")
    assert [count["status"] for count in counts] == ["counted"] * 3 + ["not_supported"]
    assert "its group needs more counters" in counts[3]["reason"]


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_real_kernel_counts_and_samples_a_group(work, engine):
    need_engine(engine)
    group, command = ["-e", "{task-clock,page-faults}"], ["--", build("shares.c"), 20]
    counts = json.loads(locus("stat", "--format", "json", *group, *command).stdout.splitlines()[-1])["counts"]
    assert all(count["value"] > 10 for count in counts)
    locus("record", "--engine", engine, *group, *command)
    assert {sample["event"] for sample in samples()} == {"task-clock", "page-faults"}


@pytest.mark.parametrize("text", ["{cycles", "cycles}", "{{cycles}}", "{cycles}:q", "{}"])
def test_a_malformed_group_is_wrong_usage(text):
    locus("stat", "-e", text, "--", "true", status=2)
