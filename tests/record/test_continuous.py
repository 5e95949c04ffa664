"""Recordings that rotate, their labels, and reading their directories by the clock."""
import collections
import datetime
import fcntl
import json
import os
import pathlib
import shutil
import subprocess
import time

import pytest

from harness import (LOCUS, background, build, functions, info, leaf, locus, need_engine, need_root, not_on, run,
                     samples, share, user_frames, wait_until, weight, with_user_stack)
from jdks import jdk_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("work")

SECOND = 10**9


def parts(directory="series"):
    return sorted(pathlib.Path(directory).glob("2*Z.locus"))


def rotate(*arguments, every="200ms", directory="series", **options):
    return locus("record", "--rotate", every, "-o", directory, *arguments, **options)


def recording(path):
    (only,) = info(path)["recordings"]
    return only


def wall_span(path):
    made = recording(path)
    begin = made["start_unix_ns"] + made["begin_ns"]
    return begin, begin + made["duration_ns"]


def at(unix_ns):
    return f"@{unix_ns // SECOND}.{unix_ns % SECOND:09}"


def rows(*arguments):
    return json.loads(locus("report", *arguments, "--format", "json").stdout)["events"][0]["rows"]


def test_the_parts_follow_each_other_and_each_is_whole_by_itself():
    program = build("shares.c")
    before = time.time_ns()
    rotate("--", program, 120)
    after = time.time_ns()
    program.unlink()
    assert len(parts()) >= 3 and len(os.listdir("series")) == len(parts())
    made = [recording(path) for path in parts()]
    assert len({(each["series"], each["start_unix_ns"]) for each in made}) == 1
    assert before < made[0]["start_unix_ns"] < wall_span(parts()[-1])[1] < after
    everything = []
    end = 0
    for number, (path, each) in enumerate(zip(parts(), made)):
        assert (each["part"], each["begin_ns"], each["finished"]) == (number, end, True)
        assert path.stat().st_mode & 0o777 == 0o600
        named = datetime.datetime.strptime(path.name.replace("Z", "+0000"), "%Y%m%dT%H%M%S.%f%z.locus")
        assert named.timestamp() == pytest.approx((each["start_unix_ns"] + end) / SECOND, abs=0.002)
        found = samples(path)
        assert all(end <= sample["time_ns"] <= end + each["duration_ns"] for sample in found)
        end += each["duration_ns"]
        everything += found
    assert len({(sample["tid"], sample["time_ns"]) for sample in everything}) == len(everything)
    own = [sample for sample in with_user_stack(everything) if user_frames(sample)[0]["image"] == str(program)]
    assert share(own, lambda sample: "main" in functions(sample) and user_frames(sample)[0]["line"]) > 0.99
    assert samples("series") == everything


def test_every_event_that_the_kernel_counted_is_in_exactly_one_part():
    need_engine("perf")
    program = build("touch_pages.c")
    rotate("--engine", "perf", "-e", "page-faults:u", "-c", 1, "--call-graph", "none", "--", "sh", "-c",
           f"for i in $(seq 60); do {program} 1000; sleep 0.01; done", every="100ms")
    assert len(parts()) >= 5
    whole = info("series")
    offsets = collections.Counter(sample["frames"][0]["offset"] for path in parts() for sample in samples(path)
                                  if leaf(sample) == "main" and sample["frames"][0]["image"] == str(program))
    assert 60_000 - whole["lost"] <= max(offsets.values()) <= 60_000
    assert whole["lost"] == sum(recording(path)["lost"] for path in parts())


def test_a_directory_reads_as_one_recording_with_each_process_once():
    rotate("--", build("grow_anon.c"), every="100ms")
    assert len(parts()) >= 3
    whole = info("series")
    assert len(whole["recordings"]) == 1 and whole["notes"] == info(parts()[0])["notes"]
    assert whole["duration_ns"] == sum(recording(path)["duration_ns"] for path in parts())
    for table, key in (("processes", ("pid", "start_ns")), ("images", ("path",))):
        keys = [tuple(row[name] for name in key) for row in whole[table]]
        assert len(set(keys)) == len(keys)
    assert sum(row["self_samples"] for row in rows("series", "--by", "process")) == whole["samples"]
    assert "self_max" in rows("series", "--spread")[0]
    locus("merge", "series", "-o", "whole.locus")
    assert samples("whole.locus") == samples(*parts()) == samples("series/")
    for command in (["view", "-o", "page.html"], ["export", "--format", "pprof", "-o", "out"], ["diff", "series"]):
        locus(*command, "series")

    parts()[1].unlink()
    assert any("no file covers" in note for note in info("series")["notes"])


def test_since_and_until_tell_what_was_hot_at_a_time():
    early, late = (build("relay.c", f"-DNAME={name}", out=name) for name in ("early", "late"))
    done = rotate("--", "sh", "-c", f"{early}; {early}; date +%s%N; sleep 0.05; {late}; {late}", every="100ms")
    middle = int(done.stdout)
    before, after = samples("series", "--until", at(middle)), samples("series", "--since", at(middle))
    assert before + after == samples("series")
    assert {leaf(sample) for sample in before} & {"early", "late"} == {"early"}
    assert {leaf(sample) for sample in after} & {"early", "late"} == {"late"}

    moment = datetime.datetime.fromtimestamp(middle // SECOND, datetime.timezone(datetime.timedelta(hours=5)))
    fraction = f".{middle % SECOND:09}"
    for text in (f"{moment:%H:%M:%S}{fraction}", f"{moment:%Y-%m-%dT%H:%M:%S}{fraction}+05:00"):
        shown = locus("info", "series", "--since", text, "--format", "json", env={**os.environ, "TZ": "AAA-5"})
        assert json.loads(shown.stdout)["samples"] == len(after)
        assert json.loads(shown.stdout)["duration_ns"] == wall_span(parts()[-1])[1] - middle
    assert len(samples("series", "--since", "1h ago", "--until", "now")) == len(before + after)
    assert "the recordings reach from" in locus("report", "series", "--until", "1h ago", status=1).stderr
    assert "is not a time" in locus("report", "series", "--since", "teatime", status=2).stderr
    assert "later than" in locus("report", "series", "--since", "now", "--until", "1h ago", status=2).stderr


def test_a_second_run_in_the_directory_comes_later_on_the_same_time_base():
    program = build("shares.c")
    for run_name in ("first", "second"):
        rotate("--label", f"run={run_name}", "--", program, 20)
    first, second = info("series")["recordings"]
    assert first["start_unix_ns"] == second["start_unix_ns"] and first["duration_ns"] < second["begin_ns"]
    times = {name: [sample["time_ns"] for sample in samples("series", "--label", f"run={name}")]
             for name in ("first", "second")}
    assert max(times["first"]) <= first["duration_ns"] and second["begin_ns"] <= min(times["second"])


def test_labels_are_stored_filtered_and_grouped_by():
    program = build("shares.c")
    given = {"a": ["env=prod", "zone=a"], "b": ["env=prod", "zone=b c=d"], "c": ["env=test"], "d": []}
    for name, labels in given.items():
        locus("record", *(f"--label={label}" for label in labels), "-o", f"{name}.locus", "--", program, 5)
    count = {name: info(f"{name}.locus")["samples"] for name in "abcd"}
    assert info("b.locus")["labels"] == samples("b.locus")[0]["labels"] == {"env": "prod", "zone": "b c=d"}

    def by(*arguments):
        return {row["label"]: row["self_samples"] for row in rows(".", "--by", *arguments)}

    assert by("label:env") == {"env=prod": count["a"] + count["b"], "env=test": count["c"], None: count["d"]}
    assert by("label", "--label", "env=prod", "--label", "zone=b*") == {"env=prod,zone=b c=d": count["b"]}
    assert by("label", "--label", "env=test", "--label", "env=") == {"env=test": count["c"], None: count["d"]}
    assert "env=test" in locus("report", ".", "--label", "env=stage", status=1).stderr


def test_keep_bounds_the_size_and_deletes_only_parts_that_locus_wrote():
    program = build("shares.c")
    rotate("--", program, 30, every="100ms", directory="earlier")
    locus("record", "-o", "plain.locus", "--", "true")
    earlier = parts("earlier")
    os.mkdir("series")
    shutil.copy(earlier[0], "series")
    shutil.copy(earlier[1], "series/incident.locus")
    shutil.copy(earlier[1], "series/20010101T000000.000Z.locus")
    shutil.copy("plain.locus", "series/20010101T000001.000Z.locus")
    pathlib.Path("series/20010101T000002.000Z.locus").write_text("a letter")
    os.mkfifo("series/20010101T000003.000Z.locus")
    os.symlink(earlier[1].absolute(), f"series/{earlier[1].name}")
    foreign = set(os.listdir("series")) - {earlier[0].name}
    limit = 3 * max(path.stat().st_size for path in earlier)

    rotate("--keep", f"{limit}B", "--", program, 200, every="100ms")
    assert foreign < set(os.listdir("series")) and earlier[1].exists()
    own = [path for path in parts() if path.name not in foreign]
    numbers = [recording(path)["part"] for path in own]
    assert numbers[0] > 0 and numbers == list(range(numbers[0], numbers[-1] + 1))
    assert sum(path.stat().st_size for path in own) <= limit or len(own) == 1


def test_keep_bounds_the_age_and_spares_a_file_that_is_being_written():
    rotate("--", "sleep", 1, every="100ms")
    held, old, recent = parts()[:3]
    for path, hours in ((held, 3), (old, 3), (recent, 1)):
        os.utime(path, (time.time() - hours * 3600,) * 2)
    rotate("--keep", "2h", "--", "no-such-program", status=127)
    assert old.exists() and len(os.listdir("series")) == len(parts())
    with open(held) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        rotate("--keep", "2h", "--keep", "1G", "--", "true")
    assert (held.exists(), old.exists(), recent.exists()) == (True, False, True)


def test_a_directory_can_be_read_while_it_is_recorded_and_after_a_kill():
    with background(LOCUS, "record", "--rotate", "100ms", "-o", "deep/series", "--", build("shares.c"), 10**5,
                    stderr=subprocess.DEVNULL) as recorder:
        wait_until(lambda: len(parts("deep/series")) > 5, "some parts")
        done = locus("report", "deep/series")
        assert "half" in done.stdout and done.stderr == ""
        recorder.kill()
        recorder.wait()
    assert not info("deep/series")["finished"]
    assert not any("no file covers" in note for note in info("deep/series")["notes"])
    assert "is unfinished" in locus("report", "deep/series").stderr


def test_an_idle_target_still_gets_its_files_and_none_is_a_sliver():
    with background("sleep", 100) as sleeper:
        rotate("-F", 19, "-d", "1", "-p", sleeper.pid, every="250ms")
    assert len(parts()) > 1 and all(recording(path)["duration_ns"] >= SECOND // 4 for path in parts())


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_wait_is_shared_out_among_the_parts_under_its_stack(engine):
    need_root()
    need_engine(engine)
    done = rotate("--engine", engine, "--off-cpu", "--", build("waits.c", "-pthread"), 8)
    assert len(parts()) > 5

    def is_parked(sample):
        return sample["event"] == "off-cpu" and "parked" in functions(sample) and sample["stack"] == "complete"

    waits = [weight(samples(path), is_parked) for path in parts()]
    assert sum(waits) / int(done.stdout.split()[2]) == pytest.approx(1, abs=0.05)
    assert len([wait for wait in waits if wait == SECOND // 5]) >= 3


def test_java_frames_are_named_in_every_part(jdk):
    rotate("--", *jdk.java("Hot", 1.5), every="300ms")
    showing = [path for path in parts() if any("Hot.main" in functions(sample) for sample in samples(path))]
    assert len(showing) >= 4
    assert len([row for row in rows("series") if row["function"] == "Hot.main"]) == 1


def test_each_part_embeds_its_own_code():
    program = build("shares.c")
    rotate("--embed", "--", program, 100)
    program.unlink()
    assert "SPIN(5)" in locus("annotate", "half", parts()[len(parts()) // 2]).stdout


def test_at_a_low_rate_short_processes_and_forks_still_get_whole_stacks():
    not_on("ptrace", because="has no use for putting mappings off")
    program = build("shares.c")
    locus("record", "-F", 49, "--", "sh", "-c",
          f"for i in $(seq 40); do {program} 4; (i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done); done")
    found = with_user_stack(samples())
    assert share(found, lambda sample: sample["stack"] == "complete", at_least=15) > 0.9
    assert share([sample for sample in found if sample["comm"] == "shares"],
                 lambda sample: "main" in functions(sample), at_least=10) > 0.8


def test_an_always_on_recorder_leaves_the_lines_of_large_debug_data_for_later():
    not_on("ptrace", because="has no mode for low rates")
    program = build("shares.c")
    run("objcopy", "--dump-section", ".debug_info=entries", program)
    os.truncate("entries", 40 << 20)
    run("objcopy", "--update-section", ".debug_info=entries", program)
    assert "--sysroot /" in rotate("-F", 49, "--", program, 60, every="1m").stderr
    for arguments, has_lines in (([], False), (["--sysroot", "/"], True)):
        found = [user_frames(sample)[0] for sample in samples("series", *arguments) if leaf(sample) == "half"]
        assert found and all((frame["line"] is not None) == has_lines for frame in found)


@pytest.mark.parametrize("arguments, status, message", [
    (["--rotate", "1s"], 2, "give -o DIR"),
    (["--rotate", "1ms", "-o", "d"], 2, "100ms or more"),
    (["--keep", "1h"], 2, "goes with --rotate"),
    (["--rotate", "1s", "-o", "d", "--keep", "5"], 2, "neither an age"),
    (["--rotate", "1s", "-o", "file"], 1, "Not a directory"),
    (["--label", "prod"], 2, "is not KEY=VALUE"),
    (["--label", "a=1", "--label", "a=2"], 2, "given twice"),
])
def test_wrong_options_are_refused_before_the_command_runs(arguments, status, message):
    pathlib.Path("file").touch()
    assert message in run(LOCUS, "record", *arguments, "--", "touch", "ran", status=status).stderr
    assert os.listdir() == ["file"]
