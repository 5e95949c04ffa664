"""A process's life, its mappings over time, and which file it is that it runs."""
import collections
import os
import pathlib
import resource
import shutil
import subprocess

import pytest

from harness import (AS_NOBODY, LOCUS, WORKLOADS, as_ordinary_user, attached, background, build, engine_in_use,
                     functions, info, leaf, need_namespaces, need_root, not_on, record, run, samples, share,
                     symbol_range, user_frames, weight, with_user_stack)

I686 = "i686-linux-gnu-gcc"
SHORT_JOB = "for i in $(seq 600); do sort /etc/services >/dev/null; done"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def plugins():
    return [build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{name}", out=f"{name}.so") for name in "ab"]


def leaves(found):
    return collections.Counter(leaf(sample) for sample in found)


def test_two_plugins_in_turn_at_one_address(work):
    done = run(LOCUS, "record", "-F", 4000, "--", build("lifecycle.c"), "turns", *plugins())
    assert len(set(done.stdout.split())) == 1
    found = [sample for sample in samples() if (leaf(sample) or "").startswith("plugin_")]
    assert 0.37 < share(found, lambda sample: leaf(sample) == "plugin_a", at_least=300) < 0.63
    assert all(user_frames(sample)[0]["image"].endswith(f"{leaf(sample)[-1]}.so") for sample in found)


def test_children_keep_the_mappings_of_their_fork(work):
    found = record("-F", 4000, "--", build("lifecycle.c"), "fork", *plugins())
    by_plugin = collections.defaultdict(set)
    for sample in found:
        by_plugin[leaf(sample)].add(sample["pid"])
    assert by_plugin["plugin_b"] == {found[0]["pid"]}
    assert len(by_plugin["plugin_a"]) == 2 and found[0]["pid"] not in by_plugin["plugin_a"]


def test_exec_changes_name_mappings_and_word_size(work):
    programs = [build("relay.c", "-no-pie", out="first"), build("relay.c", "-no-pie", "-DNAME=second", out="second"),
                build("relay.c", "-DNAME=narrow", cc=I686, out="narrow")]
    found = record("-F", 4000, "--", "sh", "-c", 'exec "$@"', "sh", *programs)
    assert len({sample["pid"] for sample in found if sample["pid"] > 0}) == 1
    for program in programs:
        own = [sample for sample in found if leaf(sample) == program.name]
        assert share(own, lambda sample: sample["comm"] == program.name and functions(sample)[-1] == "_start") == 1
        assert {user_frames(sample)[0]["image"] for sample in own} == {str(program)}


def test_a_pid_that_is_used_again_is_another_process(work):
    need_namespaces()
    build("relay.c", "-no-pie", out="first")
    build("relay.c", "-no-pie", "-DNAME=second", out="second")
    script = "for each in first second; do echo 499 >/proc/sys/kernel/ns_last_pid; ./$each; done"
    run("unshare", "--pid", "--fork", "--mount-proc", LOCUS, "record", "-F", 4000, "--", "sh", "-c", script)
    for name in ("first", "second"):
        own = [sample for sample in samples() if leaf(sample) == name]
        assert share(own, lambda sample: (sample["pid"], sample["comm"]) == (500, name)) == 1
    rows = run(LOCUS, "report", "--by", "process", "--format", "csv").stdout.splitlines()
    assert not any("first" in row and "second" in row and "ns_last_pid" not in row for row in rows)


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_threads_that_start_meanwhile_are_each_sampled_once(work, how):
    not_on("ptrace", because="cannot catch each of many short threads")
    command = [build("lifecycle.c", "-pthread"), "threads", 150, 1000, 4]
    if how == "launch":
        found = record("-F", 4000, "--", *command, input="\n")
    else:
        with background(*command, **PIPES) as target, attached("-F", 4000, "-p", target.pid):
            target.communicate(b"\n")
        found = samples()
    workers = [sample for sample in found if "work" in functions(sample)]
    counts = collections.Counter(sample["tid"] for sample in workers)
    assert len(counts) == 150 and len(workers) + info()["lost"] > 150 * 13
    # 4 ms and a little at 4 kHz: 16 to 24 samples. One that overran has more, but not at twice the rate.
    for tid in (tid for tid, count in counts.items() if count >= 32):
        times = [sample["time_ns"] for sample in workers if sample["tid"] == tid]
        assert len(times) < 1.5 * 4000 * (max(times) - min(times)) / 1e9
    assert share(workers, lambda sample: sample["comm"] == "worker" and sample["stack"] == "complete") > 0.98


def test_attaches_to_two_thousand_threads_under_a_low_descriptor_limit(work):
    not_on("ptrace", because="cannot catch each of many short threads")
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2001 * 2 * os.cpu_count() + 100:
        pytest.skip("the hard limit on open files is too low for this many CPUs")
    with background(build("lifecycle.c", "-pthread"), "threads", 2000, 0, 1, **PIPES) as target:
        target.stdout.readline()
        with attached("-F", 4000, "--stack-size", "8K", "-p", target.pid, prefix=["prlimit", "--nofile=1024:", LOCUS]):
            target.communicate(b"\n")
    assert len({sample["tid"] for sample in samples() if "work" in functions(sample)}) + info()["lost"] >= 1990


def test_attaches_to_several_processes_and_their_descendants(work):
    build("relay.c", out="first")
    build("relay.c", "-DNAME=second", out="second")
    build("shares.c")
    with background("sh", "-c", "./shares 100000 & echo; read line; ./first; :", **PIPES) as one, \
            background("sh", "-c", "read line; exec ./second", **PIPES) as two:
        one.stdout.readline()
        with attached("-F", 2000, "-p", f"{one.pid},{two.pid}"):
            for target in (one, two):
                target.stdin.close()
                target.wait()
    counts = leaves(samples())
    assert min(counts["first"], counts["second"], counts["half"]) > 10, counts


def test_ends_when_the_attached_process_does_and_refuses_a_strangers(work):
    need_root()
    with background("sh", "-c", "read line", **PIPES) as target:
        assert "belongs to another user" in run(*as_ordinary_user(), "record", "-p", target.pid, status=1).stderr
        with attached("-p", target.pid) as recorder:
            target.communicate()
            assert recorder.wait(timeout=60) == 0
    assert info()["finished"]


def entry_point(image):
    return int(run("readelf", "-h", image).stdout.split("Entry point address:")[1].split()[0], 16)


def cpu_seconds_of_short_job(prefix, *options):
    """Records the job, which reports its own CPU time."""
    times = run(*prefix, "record", *options, "--", "bash", "-c", f"{SHORT_JOB}; times").stdout.split()
    return sum(float(time.rstrip("s").split("m")[1]) for time in times)


def test_short_processes_are_sampled_as_root(work):
    not_on("ptrace", because="counts much of a short process as unsampled")
    need_root()
    seconds = cpu_seconds_of_short_job([LOCUS], *([] if engine_in_use() == "bpf" else ["--child-cgroup"]))
    found = samples()
    assert len(found) / 999 >= 0.9 * seconds
    # Each program's root is its entry point, or the loader's.
    outermost = [user_frames(sample)[-1] for sample in with_user_stack(found)]
    entries = {image: entry_point(image) for image in {frame["image"] for frame in outermost}
               if os.path.isfile(image or "")}
    assert share(outermost,
                 lambda frame: 0 <= int(frame["vma"] or "-1", 16) - entries.get(frame["image"], 1e9) < 80) >= 0.97


def test_short_processes_are_accounted_for_as_an_ordinary_user(work):
    seconds = cpu_seconds_of_short_job(as_ordinary_user())
    summary = info()
    accounted = (weight(samples()) + summary["unsampled_ns"]) / 1e9 + summary["lost"] / 999
    assert accounted == pytest.approx(seconds, rel=0.1)


@pytest.mark.parametrize("privileged", [True, False])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_names_come_from_the_mapped_files_and_never_their_replacements(work, privileged, fate):
    need_root()
    plugin, other = plugins()
    program = build("lifecycle.c")
    with background(*AS_NOBODY, program, "wait", plugin, **PIPES) as target:
        target.stdout.readline()
        for path in (plugin, program):
            os.unlink(path)
            if fate == "replaced":
                shutil.copy(other, path)
        with attached("-F", 2000, "-p", target.pid, prefix=[LOCUS] if privileged else as_ordinary_user()):
            target.communicate(b"\n")
    found = [sample for sample in with_user_stack(samples()) if user_frames(sample)[0]["image"] == str(plugin)]
    assert share(found, lambda sample: leaf(sample) == ("plugin_a" if privileged else None)) > 0.98
    assert not privileged or share(found, lambda sample: "main" in functions(sample)) > 0.98


@pytest.mark.parametrize("replace", ["cp second program", "rm program; cp second program", "mv second program"])
def test_a_program_that_is_replaced_between_two_runs(work, replace):
    build("relay.c", out="program")
    build("relay.c", "-DNAME=second", out="second")
    found = record("-F", 4000, "--", "sh", "-c", f"./program; sleep 0.2; {replace}; ./program; sleep 0.2; rm program")
    first, second = ([sample for sample in found if leaf(sample) == name] for name in ("first", "second"))
    assert min(len(first), len(second)) > 50 and first[-1]["time_ns"] < second[0]["time_ns"]


@pytest.mark.parametrize("privileged", [True, False])
def test_a_program_run_from_a_memfd(work, privileged):
    run(*([LOCUS] if privileged else as_ordinary_user()), "record", "--", build("lifecycle.c"), "memfd",
        build("shares.c"), 25)
    assert share(samples(), lambda sample: functions(sample)[1:3] == ["outer", "main"]) > 0.9


def test_two_mappings_of_one_file_page_in_a_32_bit_program(work):
    program = build("shares.c", "-Wl,-z,noseparate-code", "-z", "execstack", "-no-pie", cc=I686)
    found = [sample for sample in record("--", program, 15) if leaf(sample) == "half"]
    half = symbol_range(program, "half")
    assert share(found, lambda sample: int(user_frames(sample)[0]["vma"], 16) in half, at_least=20) == 1


@pytest.mark.parametrize("how", ["mremap", "fixed"])
def test_text_that_is_moved_onto_anonymous_pages(work, how):
    if how == "fixed":
        not_on("ptrace", because="sees only that the same code is in the same place")
    program = build("huge_text.c", "-fno-toplevel-reorder", "-no-pie")
    frames = [user_frames(sample)[0] for sample in with_user_stack(record("-F", 2000, "--", program, how))]
    for name in ("before", "inside", "after"):
        code = symbol_range(program, name)
        own = [frame for frame in frames if int(frame["vma"] or "0", 16) in code]
        expected = ("anon", None) if (name, how) == ("inside", "fixed") else ("native", name)
        assert share(own, lambda frame: (frame["kind"], frame["function"]) == expected, at_least=20) == 1


def test_code_that_is_silently_moved_over_an_unloaded_library(work):
    found = with_user_stack(record("--", build("lifecycle.c"), "move", plugins()[0]))
    assert share(found[-200:], lambda sample: user_frames(sample)[0]["kind"] == "anon") > 0.9


@pytest.mark.parametrize("cc, sharing", [("gcc", "MAP_PRIVATE"), (I686, "MAP_PRIVATE"), ("gcc", "MAP_SHARED")])
def test_regions_that_grow_stay_with_their_own_process(work, cc, sharing):
    source = (WORKLOADS / "grow_anon.c").read_text().replace("MAP_PRIVATE", sharing)
    if sharing == "MAP_SHARED":  # shared memory cannot be used beyond its first size
        source = source.replace("k % 2 ?", "0 ?")
    pathlib.Path("grow.c").write_text(source)
    found = record("-F", 2000, "--", build(work / "grow.c", cc=cc), 4, 100)
    in_user = [sample for sample in found if sample["frames"][0]["kind"] != "kernel"]
    assert share(in_user, lambda sample: sample["frames"][0]["kind"] == "anon") >= 0.99
    places = {(sample["pid"], frame["image"], int(frame["offset"], 16) >> 12, int(frame["vma"], 16) >> 12)
              for sample in in_user if (frame := sample["frames"][0])["kind"] == "anon"}
    assert [place[2:] for place in sorted(places)] == [(k * 256 - 1, 0x30000 + k * 256 - 1) for k in range(2, 6)]
    assert len({place[1] for place in places}) == 4


def test_thousands_of_mappings(work):
    # One run gives the ptrace engine too few samples on a busy machine.
    found = record("--", "sh", "-c", '"$@"; ' * 5, "sh", build("lifecycle.c"), "mappings", plugins()[0], 5000)
    assert info()["lost_records"] == 0
    assert share(with_user_stack(found), lambda sample: "map_many" in functions(sample)) > 0.8


def test_lost_mapping_events_are_made_up_for_from_proc(work):
    not_on("ptrace", because="holds the command while it is stopped")
    build("lifecycle.c")
    build("shares.c")
    script = f"kill -STOP $PPID; taskset -c 0 sh -c './lifecycle mappings {plugins()[0]} 15000; " \
             "(sleep 0.1; kill -CONT $0) & exec ./shares 60' $PPID"
    found = record("--", "sh", "-c", script)
    assert info()["lost_records"] > 0
    assert share(found[-200:], lambda sample: "outer" in functions(sample) and sample["comm"] == "shares") > 0.9
