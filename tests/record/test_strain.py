"""No CPU time vanishes and no name is wrong: forks, rebuilt and privileged programs, clocks, and large perf maps."""
import os
import shutil
import subprocess

import pytest

from harness import (LOCUS, NOBODY, as_ordinary_user, attached, background, build, for_short_tasks, functions, info,
                     leaf, locus, need_engine, need_namespaces, need_root, not_on, record, run, samples, share,
                     user_frames, weight, with_user_stack)


def accounted_seconds():
    summary = info()
    return (weight(samples()) + summary["unsampled_ns"]) / 1e9 + summary["lost"] / 999


@pytest.mark.parametrize("engine", ["bpf", "perf", "ptrace"])
def test_attached_time_includes_the_teardown_of_children(work, engine):
    need_engine(engine)
    with background(build("forker.c"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdout.readline()
        with attached("--engine", engine, "-p", server.pid):
            server.stdin.write(b"\n")
            seconds = float(server.stdout.readline())
    # A clock event also runs while a virtual CPU is kept waiting, which the kernel's accounts leave out.
    assert 0.9 * seconds <= accounted_seconds() <= 1.3 * seconds


@pytest.mark.parametrize("build_id, other", [("none", "-Dfirst=other"), ("none", "-DB"), ("sha1", "-DB")])
@pytest.mark.parametrize("copy", ["cp", "cp -p"])
def test_a_program_that_is_rebuilt_in_place_never_lends_its_names(work, build_id, other, copy):
    build("rebuilt.c", "-g0", f"-Wl,--build-id={build_id}", out="a")
    build("rebuilt.c", "-g0", f"-Wl,--build-id={build_id}", other, out="b")
    script = f"{copy} a prog; ./prog 30000000; {copy} b prog; sleep 0.3; {copy} a prog; ./prog 400000000 second"
    found = [each for each in with_user_stack(record("--", "sh", "-c", script)) if each["comm"] == "prog"]
    own = [each for each in found if user_frames(each)[0]["image"] == str(work / "prog")]
    for sample in own:
        name = leaf(sample)
        is_first_run = sample["pid"] == found[0]["pid"]
        assert not name or name.startswith("prog+") or name in ("first" if is_first_run else "second", "main", "_start")
    assert share(own, lambda sample: leaf(sample) == "second") > 0.3


def test_a_program_from_a_machine_whose_clock_is_ahead_does_not_count_as_overwritten(work):
    not_on("ptrace", because="holds the command while it is stopped")
    build("shares.c")
    script = "kill -STOP $PPID; touch -d '+1 second' shares; ./shares 10; sleep 1; kill -CONT $PPID"
    found = [each for each in with_user_stack(record("--", "sh", "-c", script)) if each["comm"] == "shares"]
    assert share(found, lambda sample: "main" in functions(sample), at_least=20) > 0.7


def privileged(mode):
    need_root()
    if os.statvfs(".").f_flag & os.ST_NOSUID:
        pytest.skip("set-user-ID bits have no effect here")
    program = build("shares.c")
    os.chown(program, NOBODY - 1, NOBODY - 1)
    program.chmod(mode)
    return program


@pytest.mark.parametrize("mode", [0o2755, 0o4755])
@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_root_follows_a_privileged_program_from_its_start(work, engine, mode):
    program = privileged(mode)
    found = [each for each in record("--engine", engine, "--", "sh", "-c", f"{program} 40; exec {program} 40")
             if each["comm"] == "shares"]
    assert len({sample["pid"] for sample in found}) == 2
    assert share(with_user_stack(found), lambda sample: "main" in functions(sample)) > 0.95


def test_an_ordinary_user_is_told_why_a_privileged_program_has_no_samples(work):
    not_on("ptrace", because="refuses such a command")
    assert "set-user-ID" in run(*as_ordinary_user(), "record", "--", privileged(0o2755), 20).stderr
    text = " ".join(locus("info").stdout.split())
    assert "unsampled" in text and "set-user-ID" in text and "Run locus as root" in text
    assert "hardly ran" not in text and "short tasks" not in text and "\\x0a" not in text


@pytest.mark.parametrize("offset", [86400, -1])
def test_a_time_namespace_changes_nothing(work, offset):
    need_namespaces()
    inside = ["unshare", "--time", "--fork", f"--monotonic={offset}", f"--boottime={offset}"]
    if run(*inside, "true", status=None).returncode != 0:
        pytest.skip("the kernel has no time namespaces")
    run(*inside, LOCUS, "record", "--", build("shares.c"), 40)
    found = samples()
    assert share(with_user_stack(found), lambda sample: "main" in functions(sample)) > 0.9
    times = [sample["time_ns"] for sample in found]
    assert len(set(times)) > len(times) / 2 and max(times) <= info()["duration_ns"] < 2 * max(times) + 5e8


def test_a_large_perf_map_names_code_after_its_process_has_gone(work):
    script = """
import ctypes, mmap, os
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, 7)
code.write(bytes([0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3]))
address = ctypes.addressof(ctypes.c_char.from_buffer(code))
with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
    file.write(f"{address:x} 6 replaced\\n" + "".join(f"{at * 64:x} 40 other\\n" for at in range(900000)))
    file.write(f"{address:x} 6 last\\n")
ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(400000000)
os.unlink(file.name)"""
    if os.uname().machine != "x86_64":
        pytest.skip("the code is x86-64's")
    for out, options in ("profile.locus", []), ("series", ["--rotate", "600ms"]):
        found = record(*options, "--", "sh", "-c", '/usr/bin/python3 -c "$0"; sleep 0.4', script, out=out)
        names = {leaf(each) for each in with_user_stack(found) if user_frames(each)[0]["image"].startswith("[anon")}
        assert names == {"last"}


def test_children_that_share_many_mappings_have_whole_stacks_and_a_small_file(work):
    not_on("ptrace", because="seldom samples a child before its exec")
    found = record("-F", 4000, *for_short_tasks(), "--", build("crowd.c", "-pthread"), "spawns", 3000)
    children = [each for each in with_user_stack(found) if each["comm"] == "crowd" and each["pid"] != found[0]["pid"]]
    assert share(children, lambda sample: user_frames(sample)[0]["image"], at_least=10) == 1
    shutil.copy("profile.locus", "many.locus")
    record("-F", 4000, *for_short_tasks(), "--", "./crowd", "spawns", 10)
    assert os.path.getsize("many.locus") < 2 * os.path.getsize("profile.locus")
