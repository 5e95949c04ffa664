"""Every reader weights and clips samples in the same way."""
import collections
import datetime
import json
import os
import signal
import time

import pytest

from harness import (LOCUS, background, build, functions, info, locus, need_root, not_on, samples,
                     wait_until, weight)
from profile_file import Sample, make_profile

pytestmark = pytest.mark.usefixtures("work")

SECOND = 10**9


def reported(*arguments):
    return json.loads(locus("report", "--format", "json", *arguments).stdout)["events"][0]["weight"]


def folded(*arguments):
    """The weight under each function."""
    totals = collections.Counter()
    for line in locus("export", "--format", "folded", *arguments).stdout.splitlines():
        stack, value = line.rsplit(" ", 1)
        totals.update(dict.fromkeys(stack.split(";"), int(value)))
    return totals


def firefox(*arguments):
    """The same, as the Firefox Profiler adds it up."""
    locus("export", "--format", "firefox", "-o", "firefox.json", *arguments)
    totals = collections.Counter()
    with open("firefox.json", encoding="utf-8") as file:
        threads = json.load(file)["threads"]
    for thread in threads:
        table, stacks = thread["samples"], thread["stackTable"]
        for stack, value in zip(table["stack"], table["weight"] or [1] * table["length"]):
            names = set()
            while stack is not None:
                function = thread["frameTable"]["func"][stacks["frame"][stack]]
                names.add(thread["stringArray"][thread["funcTable"]["name"][function]])
                stack = stacks["prefix"][stack]
            totals.update(dict.fromkeys(names, value))
    return totals


def test_a_wait_is_clipped_to_the_range_of_time():
    make_profile([Sample(["main", "sleep"], 2 * SECOND)], events=("off-cpu",))
    assert reported("--to", "0.5") == reported("--from", "1", "--to", "1.5") == SECOND // 2
    assert reported("--from", "1.75") == folded("--from", "1.75")["sleep"] == SECOND // 4
    assert [(each["time_ns"], each["period"]) for each in samples("profile.locus", "--from", "1", "--to", "1.5")] == [
        (SECOND, SECOND // 2)]
    assert "no sample" in locus("report", "--from", "2.5", status=1).stderr


def test_a_recorded_wait_is_clipped_by_the_wall_clock_too(off_cpu):
    started = time.time()
    locus("record", *off_cpu, "--", "sleep", "4")
    # The sleep began after `started`, and ended before now.
    latest_start = time.time() - 4
    assert latest_start - started < 2
    since = datetime.datetime.fromtimestamp(int(latest_start) + 1, datetime.timezone.utc)
    until = since + datetime.timedelta(seconds=1)
    assert reported("-e", "off-cpu", "--since", since.isoformat(), "--until", until.isoformat()) == pytest.approx(
        SECOND, rel=0.02)
    assert reported("-e", "off-cpu", "--from", "2", "--to", "2.5") == pytest.approx(SECOND / 2, rel=0.02)


@pytest.mark.parametrize("export", [folded, firefox])
def test_one_long_wait_outweighs_many_short_ones(export):
    need_root()
    long, often = map(int, locus("record", "--off-cpu", "--", build("uneven.c"), "waits").stdout.split())
    totals = export("-e", "off-cpu")
    assert totals["waits_long"] / totals["main"] == pytest.approx(long / (long + often), abs=0.05)


def test_page_faults_are_weighted_by_their_periods():
    not_on("ptrace", because="samples only CPU time")
    locus("record", "-e", "page-faults", "--", build("uneven.c"), "faults")
    totals, counts = folded(), folded("--weight", "samples")
    found = samples()
    for name in ("faults_little", "faults_much"):
        assert totals[name] == weight(found, lambda sample, name=name: name in functions(sample))
        assert counts[name] == sum(name in functions(sample) for sample in found)
    # The kernel gives a sample the period that it has just chosen for the next, so the shares are near, not exact.
    assert totals["faults_much"] / totals["main"] == pytest.approx(0.98, abs=0.05)


def test_a_clock_is_counted_in_samples_unless_asked():
    make_profile([Sample(["a"], 300), Sample(["a"], 400), Sample(["a"], 50, event=1)], events=("cpu-clock", "cycles"))
    assert folded("-e", "cpu-clock")["a"] == 2
    assert folded("-e", "cpu-clock", "--weight", "period")["a"] == 700
    assert folded("-e", "cycles")["a"] == 50
    assert folded("-e", "cycles", "--weight", "samples")["a"] == 1


def test_a_wait_survives_the_recorder_being_killed(off_cpu):
    def recorded_wait():
        done = locus("export", "--format", "jsonl", "-e", "off-cpu", status=None)
        return sum(json.loads(line)["period"] for line in done.stdout.splitlines())

    with background(LOCUS, "record", *off_cpu, "--", "sleep", "600") as recorder:
        wait_until(lambda: os.path.exists("profile.locus") and recorded_wait() > 2 * SECOND, "the wait to be stored")
        os.kill(recorder.pid, signal.SIGKILL)
        recorder.wait()
    assert recorded_wait() == pytest.approx(info()["duration_ns"], abs=SECOND / 2)


def test_the_summary_is_for_each_event_and_by_weight():
    make_profile([*[Sample(["a"], 10)] * 8, *[Sample([], 10)] * 2, *[Sample(["a"], 1, event=1)] * 73,
                  Sample(["a"], 27, event=1, end="truncated")], events=("cpu-clock", "off-cpu"))
    clock, waits = info()["events"]
    assert (clock["whole_percent"], clock["unnamed_percent"]) == (100, 20)
    assert (waits["whole_percent"], waits["unnamed_percent"]) == (73, 0)
    text = locus("report").stdout
    assert "73.0% whole" in text and "20.0%" in text
