"""Cgroups, containers, and the whole system as seen from inside a PID namespace."""
import json
import os
import pathlib
import secrets
import subprocess

import pytest

from harness import (LOCUS, attached, background, build, functions, info, leaf, locus, need_namespaces, not_on, record,
                     run, samples, share, user_frames, wait_until, with_user_stack)

NEW_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]


@pytest.fixture
def cgroup(work):
    """An empty cgroup, named as Docker names a container's."""
    need_namespaces()
    mounts = run("findmnt", "-n", "-t", "cgroup2", "-o", "TARGET", status=None).stdout.split()
    if not mounts or not os.access(mounts[0], os.W_OK):
        pytest.skip("no writable cgroup2")
    path = pathlib.Path(mounts[0]) / f"docker-{secrets.token_hex(32)}.scope"
    path.mkdir()
    yield path
    wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text(), "the cgroup to empty")
    path.rmdir()


def container_id(cgroup):
    return cgroup.name[len("docker-"):-len(".scope")]


def overlay_with_program(work):
    """A script that shows `inside` at work/app/program, where the outside has another program."""
    for name in ("app", "lower", "layers"):
        os.mkdir(name)
    build("relay.c", "-DNAME=outside", out="app/program")
    build("relay.c", "-DNAME=inside", out="lower/program")
    return f"mount -t tmpfs none layers && mkdir layers/upper layers/work && mount -t overlay none " \
           f"-o lowerdir=lower,upperdir=layers/upper,workdir=layers/work {work}/app"


@pytest.mark.parametrize("prepare", [":", "touch app/program"], ids=["lower-layer", "copied-up"])
def test_a_short_program_on_overlayfs_is_named_from_the_containers_file(work, prepare):
    need_namespaces()
    script = f"{overlay_with_program(work)} && {prepare} && sleep 0.1 && app/program"
    found = record("-F", 4000, "--", "unshare", "--mount", "sh", "-c", script)
    own = [sample for sample in with_user_stack(found) if user_frames(sample)[0]["image"] == f"{work}/app/program"]
    assert share(own, lambda sample: functions(sample)[:2] == ["inside", "main"]) > 0.98


def test_holds_a_containers_root_for_its_short_programs_and_then_lets_go(work):
    not_on("ptrace", because="holds the command while it is stopped")
    need_namespaces()
    # While the recorder is stopped, the program and the whole container come to their end.
    script = f"{overlay_with_program(work)} && sleep 0.3 && kill -STOP $0 && app/program"
    outer = f"unshare --mount sh -c '{script}' $PPID; kill -CONT $PPID; echo; read line"
    with background(LOCUS, "record", "--", "sh", "-c", outer, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        own = os.readlink("/proc/self/ns/mnt")

        def has_let_go():
            held = run("find", f"/proc/{recorder.pid}/fd", "-lname", "mnt:*", "-printf", "%l\n", status=None).stdout
            maps = pathlib.Path(f"/proc/{recorder.pid}/maps").read_text()
            return set(held.split()) == {own} and "program" not in maps

        wait_until(has_let_go, "the container to be let go")
        recorder.communicate(b"\n")
    assert sum(leaf(sample) == "inside" for sample in samples()) > 15


def test_a_chroot_gives_the_same_paths_launched_and_attached(work):
    need_namespaces()
    os.mkdir("root")
    build("shares.c", "-static", out="root/shares")
    launched = record("--", "chroot", "root", "/shares", 15)
    with background("chroot", "root", "/shares", 100000) as target:
        wait_until(lambda: os.readlink(f"/proc/{target.pid}/exe").endswith("shares"), "the exec")
        running = record("-p", target.pid, "-d", "0.5")
    for found in (launched, running):
        assert {user_frames(sample)[0]["image"] for sample in found if leaf(sample) == "half"} == {"/shares"}


@pytest.mark.parametrize("option", ["--cgroup", "--container"])
def test_records_a_container_and_nothing_else(work, cgroup, option):
    not_on("ptrace", because="cannot record cgroups")
    program = build("shares.c")
    build("relay.c")
    script = f"echo $$ >{cgroup}/cgroup.procs; exec {' '.join(NEW_PID_NAMESPACE)} " \
             "sh -c './shares 100000 & echo; read line; ./relay; echo; wait'"
    with background("sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target, \
            background(program, 100000) as bystander:
        target.stdout.readline()
        with attached("-F", 2000, option, cgroup if option == "--cgroup" else container_id(cgroup)[:12]):
            target.stdin.close()
            target.stdout.readline()
    found = samples()
    assert bystander.pid not in {sample["pid"] for sample in found}
    assert min(sum(leaf(sample) == name for sample in found) for name in ("half", "first")) > 5
    rows = json.loads(locus("report", "--by", "container", "--format", "json").stdout)
    assert container_id(cgroup)[:12] in json.dumps(rows)
    assert "./shares 100000" in locus("report", "--by", "process").stdout


def test_follows_a_command_that_moves_to_another_cgroup(work, cgroup):
    script = f"echo $$ >{cgroup}/cgroup.procs; sleep 0.2; {build('shares.c')} 20; :"
    found = record("--", "sh", "-c", script)
    assert share(found, lambda sample: "outer" in functions(sample), at_least=100) > 0.8
    assert container_id(cgroup)[:12] in locus("report", "--by", "container").stdout


def test_an_unknown_container_is_refused(work, cgroup):
    assert "no cgroup" in locus("record", "--container", container_id(cgroup) + "0", status=1).stderr


def test_the_whole_system_inside_a_pid_namespace(work):
    not_on("ptrace", because="cannot record the whole system")
    need_namespaces()
    # Its two mappings share a page of the file.
    program = build("shares.c", "-Wl,-z,noseparate-code", "-no-pie", cc="i686-linux-gnu-gcc")
    script = f"./shares 100000 & sleep 0.1; {LOCUS} record -a -- ./shares 25; echo $!"
    with background(build("relay.c", "-DNAME=stranger"), *[work / "relay"] * 2000):
        earlier = int(run(*NEW_PID_NAMESPACE, "sh", "-c", script).stdout)
    found = samples()
    assert info()["outside"] > 20
    assert b"stranger" not in locus("export", "--format", "jsonl").stdout.encode()
    for started_before in (True, False):
        own = [sample for sample in with_user_stack(found)
               if sample["comm"] == "shares" and (sample["pid"] == earlier) == started_before]
        assert share(own, lambda sample: "main" in functions(sample), at_least=20) > 0.95
    assert {user_frames(sample)[0]["image"] for sample in found if leaf(sample) == "half"} == {str(program)}


def test_a_proc_of_another_namespace_is_refused(work):
    need_namespaces()
    assert "--mount-proc" in run("unshare", "--pid", "--fork", LOCUS, "record", "--", "true", status=1).stderr
