"""locus stat and locus events, and the names that -e takes."""
import csv
import json
import os
import pathlib
import platform
import subprocess

import pytest

import harness
from harness import LOCUS, locus, run


def stat(*arguments, prefix=(LOCUS,), **options):
    """The counts of the total, by event."""
    output = run(*prefix, "stat", "--format", "json", *arguments, **options).stdout
    return {count["event"]: count for count in json.loads(output.splitlines()[-1])["counts"]}


def test_a_command_is_counted_with_its_children(work):
    harness.build("touch_pages.c")
    counts = stat("--", "sh", "-c", "./touch_pages 3000; ./touch_pages 3000; exit 7", status=7)
    assert 6000 <= counts["page-faults"]["value"] < 7000
    assert counts["task-clock"]["unit"] == "ns" and counts["task-clock"]["value"] > 0


@pytest.mark.parametrize("command, status", [(["no-such-program"], 127), (["sh", "-c", "kill -9 $$"], 137)])
def test_the_status_is_the_commands(command, status):
    locus("stat", "--", *command, status=status)


def test_an_ordinary_user_gets_no_false_zero(work):
    user = harness.as_ordinary_user()
    if pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        pytest.skip("ordinary users may count in the kernel")
    harness.build("touch_pages.c")
    counts = stat("--", "./touch_pages", 3000, prefix=user)
    assert 3000 <= counts["page-faults"]["value"] < 3500 and counts["page-faults"]["user_only"]
    assert (counts["context-switches"]["status"], counts["context-switches"]["value"]) == ("not_permitted", None)
    assert "perf_event_paranoid" in run(*user, "stat", "-e", "cs", "--", "touch", "ran", status=1).stderr
    assert not os.path.exists("ran")


def test_intervals_of_a_running_process_add_up(work):
    with harness.background(harness.build("touch_pages.c"), 3000, "wait", stdin=subprocess.PIPE) as target, \
            harness.background(LOCUS, "stat", "-p", target.pid, "-e", "faults", "-I", "20ms", "--format", "csv",
                               stdout=subprocess.PIPE, text=True) as counter:
        reader = csv.DictReader(counter.stdout)
        first = next(reader)
        target.communicate(b"!")
        *intervals, total = [first, *reader]
        assert counter.wait() == 0
    assert total["kind"] == "total" and 3000 <= int(total["value"]) < 3500
    assert sum(int(row["value"]) for row in intervals) == int(total["value"])


def test_cpus_are_counted_apart():
    harness.need_namespaces()
    inside = ["unshare", "--pid", "--fork", "--mount-proc", LOCUS, "stat", "-e", "cpu-clock", "-d", "50ms"]
    counts = json.loads(run(*inside, "-a", "--per-cpu", "--format", "json").stdout)["counts"]
    assert len({count["cpu"] for count in counts}) == os.sysconf("SC_NPROCESSORS_ONLN")
    assert all(count["value"] > 45e6 for count in counts)
    counts = json.loads(run(*inside, "-C", "0", "--per-cpu", "--format", "json").stdout)["counts"]
    assert [count["cpu"] for count in counts] == [0]


def test_an_unsupported_event_costs_no_other(work):
    events = "software/config=999,name==odd/,task-clock"
    counts = stat("-e", events, "--", "true")
    assert (counts["=odd"]["status"], counts["=odd"]["value"]) == ("not_supported", None)
    assert counts["task-clock"]["value"] > 0
    assert "not supported  =odd" in locus("stat", "-e", events, "--", "true").stdout
    locus("stat", "-e", events, "--format", "csv", "-o", "counts.csv", "--", "true")
    assert ",'=odd," in (work / "counts.csv").read_text()


def test_a_sysfs_name_counts_what_its_terms_do(work):
    harness.need_root()
    if not os.path.exists("/sys/bus/event_source/devices/msr/events/tsc"):
        pytest.skip("needs the msr PMU")
    counts = stat("-e", "tsc,msr/event=0/", "--", harness.build("shares.c"), 5)
    assert counts["msr/tsc/"]["value"] == pytest.approx(counts["msr/event=0/"]["value"], rel=0.1)
    assert counts["msr/tsc/"]["value"] > 1e6


def test_tracepoints_are_counted_and_sampled(work):
    harness.need_namespaces()
    traced = ["unshare", "--mount", "sh", "-c",
              'test -d /sys/kernel/tracing/events || mount -t tracefs tracefs /sys/kernel/tracing; exec "$@"', "sh"]
    if run(*traced, "test", "-d", "/sys/kernel/tracing/events/sched", status=None).returncode != 0:
        pytest.skip("needs tracefs")
    event, forks = "sched:sched_process_fork", ["--", "sh", "-c", "(:); (:); (:); :"]
    assert stat("-e", event, *forks, prefix=[*traced, LOCUS])[event]["value"] == 3
    run(*traced, LOCUS, "record", "-e", event, "-c", 1, *forks)
    assert [sample["event"] for sample in harness.samples()] == [event] * 3
    assert f"'{event}'" in run(*traced, LOCUS, "stat", "-e", "sched:sched_proces_fork", "true", status=2).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm4 has only its own architecture's tables")
def test_libpfm_names():
    skylake = {**os.environ, "LIBPFM_FORCE_PMU": "skl"}
    listed = json.loads(locus("events", "l3_miss", "--all", "--format", "json", env=skylake).stdout)
    assert "skl::MEM_LOAD_RETIRED:L3_MISS" in [event["name"] for event in listed]
    names = ["skl::MEM_LOAD_RETIRED:L3_MISS", "inst_retired.any_p:u"]
    assert list(stat("-e", ",".join(["task-clock", *names]), "--", "true", env=skylake))[1:] == names
    assert "'INST_RETIRED:ANY_P'" in locus("stat", "-e", "INST_RETRED:ANY_P", "true", env=skylake, status=2).stderr


def test_events_lists_what_stat_can_count():
    listed = json.loads(locus("events", "software", "--format", "json").stdout)
    names = [event["name"] for event in listed if event["status"] == "available"]
    assert "page-faults" in names
    assert {count["status"] for count in stat("-e", ",".join(names), "--", "true").values()} == {"counted"}
    assert "no event matches" in locus("events", "no-such-thing").stderr


@pytest.mark.parametrize("arguments, message", [
    ([], "nothing to count"), (["-e", "page-fualts", "true"], "'page-faults'"), (["-I", "0", "true"], "1ms"),
    (["-C", "60000"], "not online"), (["-C", "x"], "not a CPU"), (["--per-cpu", "true"], "goes with")])
def test_wrong_usage(arguments, message):
    assert message in locus("stat", *arguments, status=2).stderr
