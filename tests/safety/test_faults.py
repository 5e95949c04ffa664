"""The recorder when things go wrong around it. The truth is the kernel's own count of a process's page faults."""
import contextlib
import os
import pathlib
import random
import select
import shutil
import signal
import subprocess
import sys
import time

import pytest

from harness import (LOCUS, WORKLOADS, background, build, functions, info, leaf, locus, need_engine, need_namespaces,
                     run, samples, user_frames, wait_until)

pytestmark = pytest.mark.usefixtures("work")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
TURNS = ["touch_0", "touch_1", "touch_2"]
ROTATION = ["--rotate", "100ms"]
OUT = "recorded"


class Faulter:
    """A running counted_faults.c."""

    def __init__(self, process):
        self.process = process
        self.fault(3)
        self.before = self.kernels_count()

    def kernels_count(self):
        stat = pathlib.Path(f"/proc/{self.process.pid}/stat")
        # It is asleep only while it waits for a request.
        fields = wait_until(lambda: (now := stat.read_text().split())[2] == "S" and now, "the workload to rest")
        return int(fields[9]) + int(fields[11])

    def produced(self):
        return self.kernels_count() - self.before

    def fault(self, count, library=""):
        print(count, library, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "\n"


@contextlib.contextmanager
def faulter(*prefix):
    program = pathlib.Path("counted_faults").absolute()
    with background(*prefix, program if program.exists() else build("counted_faults.c"), **PIPES) as process:
        yield Faulter(process)


def build_library(path, *flags):
    return build("counted_faults.c", "-DLIBRARY", "-shared", "-fPIC", *flags, out=path)


def record_command(target, *options, engine="perf", out=OUT):
    need_engine(engine)
    return [LOCUS, "record", "--engine", engine, "-e", "page-faults", "-c", 1, "-p", target.process.pid, "-o", out,
            *options]


def has_begun(path):
    path = pathlib.Path(path)
    return path.is_file() or (path.is_dir() and any(path.glob("[0-9]*.locus")))


@contextlib.contextmanager
def recorder(command, out=OUT):
    with background(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: has_begun(out) or process.poll() is not None, "the recorder")
        yield process


def finish(process):
    """Ends a recorder, and returns its messages. Nothing that it started may keep its pipes open."""
    process.terminate()
    messages = process.communicate(timeout=20)[1]
    assert process.returncode == 0, messages
    return messages


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def accounted(path=OUT):
    summary = info(path)
    return summary["samples"] + summary["lost"]


def turns(path=OUT):
    return [leaf(sample) for sample in sorted(samples(path), key=lambda sample: sample["time_ns"])
            if leaf(sample) in TURNS]


def assert_has_no_gap(found):
    assert found == (TURNS * len(found))[:len(found)]


@pytest.mark.parametrize("seed, options", [(1, []), (2, []), (3, ROTATION), (4, ROTATION)])
def test_a_recorder_that_is_killed_leaves_the_samples_up_to_some_moment(seed, options):
    chance = random.Random(seed)
    with faulter() as target, recorder(record_command(target, "--call-graph", "none", *options)) as process:
        target.fault(300)
        wait_until(lambda: len(turns()) == 300, "the first samples")
        moment = time.monotonic() + chance.uniform(0, 1.2)
        while time.monotonic() < moment:
            target.fault(chance.randrange(1, 20))
            time.sleep(0.005)
        process.kill()
        process.wait()
        assert 300 <= len(turns()) <= accounted() <= target.produced()
        assert info(OUT)["lost"] == 0
        # Between the end of one file and the start of the next, either may be unfinished.
        assert options or not info(OUT)["finished"]
        if not options:
            assert_has_no_gap(turns())
        for file in pathlib.Path(OUT).glob("[0-9]*.locus"):
            found = turns(file)
            assert_has_no_gap(TURNS[:TURNS.index(found[0])] + found if found else [])
        target.fault(1)  # it is unharmed


def test_a_recorder_that_is_killed_while_it_starts_never_costs_the_earlier_profile():
    chance = random.Random(5)
    with faulter() as target:
        started = time.monotonic()
        with recorder(record_command(target)) as process:
            start_up = time.monotonic() - started
            target.fault(30)
            finish(process)
        earlier = pathlib.Path(OUT).read_bytes()
        for _ in range(20):
            pathlib.Path(OUT).write_bytes(earlier)
            pathlib.Path(f"{OUT}.old").unlink(missing_ok=True)
            with background(*record_command(target), stderr=subprocess.DEVNULL):
                time.sleep(chance.uniform(0, 1.5 * min(start_up, 0.1)))
            assert earlier in [path.read_bytes() for path in pathlib.Path().glob(f"{OUT}*")]
            assert not os.path.exists(OUT) or info(OUT)["samples"] in (0, target.produced())


def test_recorders_that_are_stopped_for_five_seconds_count_all_that_they_lose():
    ways = {"perf": ("perf", []), "series": ("perf", ROTATION)}
    with contextlib.suppress(pytest.skip.Exception):
        need_engine("bpf")
        ways["bpf"] = ("bpf", [])
    with faulter() as target, contextlib.ExitStack() as stack:
        recorders = [stack.enter_context(recorder(record_command(target, *options, engine=engine, out=out), out))
                     for out, (engine, options) in ways.items()]
        target.fault(30)
        for process in recorders:
            stop(process)
        resume_at = time.monotonic() + 5
        target.fault(3000)
        time.sleep(max(0, resume_at - time.monotonic()))
        for process in recorders:
            process.send_signal(signal.SIGCONT)
        wait_until(lambda: all(info(out)["samples"] > 30 for out in ways), "the rings to be emptied")
        target.fault(30, build_library("late.so"))
        for process in recorders:
            finish(process)
        for out in ways:
            assert accounted(out) == target.produced(), out
            assert sum(leaf(sample) == "touch_in_library" for sample in samples(out)) == 30
        assert info("perf")["lost"] > 0 and info("series")["lost"] > 0


@pytest.fixture
def small_disk(work):
    """A command prefix under which `disk` is a file system of 256 KiB, and its path from outside."""
    need_namespaces()
    os.mkdir("disk")
    script = "mount -t tmpfs -o size=256k none disk && echo && exec sleep 600"
    with background("unshare", "--mount", "sh", "-c", script, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield ["nsenter", "--target", holder.pid, "--mount", "--wd"], pathlib.Path(f"/proc/{holder.pid}/cwd/disk")


@pytest.mark.parametrize("options", [[], ["--rotate", "2s"]], ids=["file", "series"])
def test_a_disk_that_fills_up_ends_the_recording_and_keeps_what_was_written(small_disk, options):
    inside, disk = small_disk
    with faulter() as target:
        command = record_command(target, "--call-graph", "none", *options, out="disk/out")
        with recorder([*inside, *command], disk / "out") as process:
            target.fault(300)
            wait_until(lambda: len(turns(disk / "out")) == 300, "the first samples")
            run("dd", "if=/dev/zero", f"of={disk}/fill", status=1)
            wait_until(lambda: target.fault(90) or process.poll() is not None, "the recorder to end")
            assert process.returncode == 1 and "No space left" in process.stderr.read()
        found = turns(disk / "out")
        assert 300 <= len(found) <= accounted(disk / "out") <= target.produced()
        assert_has_no_gap(found)
        assert not list(disk.glob("**/.locus-*"))


def test_a_series_that_is_kept_small_outlasts_its_disk(small_disk):
    inside, disk = small_disk
    with faulter() as target:
        command = record_command(target, "--call-graph", "none", *ROTATION, "--keep", "64K", out="disk/out")
        with recorder([*inside, *command], disk / "out") as process:
            sizes = {}

            def has_written_more_than_fits():
                target.fault(1500)
                for file in (disk / "out").glob("[0-9]*.locus"):
                    with contextlib.suppress(FileNotFoundError):
                        sizes[file] = file.stat().st_blocks * 512
                return sum(sizes.values()) > 300 << 10 or process.poll() is not None
            wait_until(has_written_more_than_fits, "more files than the disk holds")
            finish(process)
        assert samples(disk / "out")


@pytest.mark.parametrize("engine", ["perf", "bpf"])
@pytest.mark.parametrize("kept_bytes", [0, 5000])
def test_a_library_that_is_truncated_under_the_recorder(engine, kept_bytes):
    library = build_library("cut.so")
    with faulter() as target, recorder(record_command(target, engine=engine)) as process:
        target.fault(0, library)
        wait_until(lambda: "cut.so" in pathlib.Path(f"/proc/{process.pid}/maps").read_text(), "it to be opened")
        # Its unwind rules and names are first read after this.
        stop(process)
        target.fault(60, library)
        os.truncate(library, kept_bytes)
        process.send_signal(signal.SIGCONT)
        target.fault(60)
        messages = finish(process)
        assert (info(OUT)["samples"], info(OUT)["lost"]) == (target.produced(), 0)
    assert "overwritten while in use" in messages
    inside = [sample for sample in samples(OUT) if user_frames(sample)[0]["image"] == str(library)]
    assert len(inside) >= 60 and {leaf(sample) for sample in inside} <= {None, "_init", "frame_dummy",
                                                                         "register_tm_clones"}
    assert turns() == TURNS * 20


@contextlib.contextmanager
def stalling_file_system(requests):
    """Shows `served` at `mount`, in a mount namespace. Yields its server, and a command prefix that enters there."""
    need_namespaces()
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("no FUSE here")
    os.mkdir("mount")
    with background("unshare", "--mount", sys.executable, WORKLOADS / "stalling_fs.py", "served", "mount", requests,
                    **PIPES) as server:
        assert server.stdout.readline() == "ready\n"
        yield server, ["nsenter", "--target", server.pid, "--mount", "--wd"]


def wait_for_a_held_request(server):
    assert select.select([server.stdout], [], [], 60)[0] and server.stdout.readline() == "held\n"


@pytest.mark.parametrize("requests", ["all", "open", "read"])
def test_a_library_that_never_answers_costs_only_its_own_names(work, requests):
    os.mkdir("served")
    build_library("served/silent.so")
    with stalling_file_system(requests) as (server, inside), faulter(*inside) as target, \
            recorder(record_command(target)) as process:
        target.fault(60, work / "mount/silent.so")
        wait_for_a_held_request(server)
        target.fault(60)
        wait_until(lambda: turns() == TURNS * 20, "later samples to reach the file")
        finish(process)
        assert (info(OUT)["samples"], info(OUT)["lost"]) == (target.produced(), 0)
    leaves = [user_frames(sample)[0] for sample in samples(OUT)]
    assert sum(frame["image"] == f"{work}/mount/silent.so" and frame["function"] is None for frame in leaves) >= 60
    assert "FUSE" in locus("info", OUT).stdout


@pytest.mark.parametrize("requests", ["none", "all"], ids=["at-once", "late"])
def test_a_library_on_fuse_is_named_once_it_answers(work, requests):
    os.mkdir("served")
    build_library("served/slow.so")
    library = work / "mount/slow.so"
    with stalling_file_system(requests) as (server, inside), faulter(*inside) as target, \
            recorder(record_command(target)) as process:
        target.fault(1, library)
        if requests == "all":
            wait_for_a_held_request(server)
            wait_until(lambda: samples(OUT), "the recorder to go on")
            print(file=server.stdin, flush=True)
        wait_until(lambda: target.fault(1, library) or
                   any(functions(sample)[:2] == ["touch_in_library", "main"] for sample in samples(OUT)), "names")
        finish(process)
        assert (info(OUT)["samples"], info(OUT)["lost"]) == (target.produced(), 0)


@pytest.mark.parametrize("requests", ["none", "all"], ids=["answers", "never-answers"])
def test_a_debug_file_on_fuse(work, requests):
    os.mkdir("served")
    library = build_library("linked.so")
    run("objcopy", "--only-keep-debug", library, "served/linked.debug")
    run("objcopy", "--strip-debug", "--add-gnu-debuglink=served/linked.debug", library)
    os.symlink("mount/linked.debug", "linked.debug")
    with stalling_file_system(requests) as (_, inside), faulter(*inside) as target, \
            recorder(record_command(target)) as process:
        target.fault(60, library)
        target.fault(60)
        messages = finish(process)
        assert (info(OUT)["samples"], info(OUT)["lost"]) == (target.produced(), 0)
    own = [user_frames(sample)[0] for sample in samples(OUT) if leaf(sample) == "touch_in_library"]
    assert len(own) == 60 and all(bool(frame["line"]) == (requests == "none") for frame in own)
    assert ("does not answer" in messages) == (requests == "all")
    assert turns() == TURNS * 20


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the workload generates x86-64 code")
def test_a_perf_map_and_a_root_that_never_answer(work):
    os.mkdir("served")
    os.mkdir("root")
    shutil.copy(build("reuse_code.c", "-static"), "root")
    build("shares.c", "-static", out="served/shares")
    with stalling_file_system("all") as (_, inside):
        script = "mkdir root/tmp && mount --bind mount root/tmp && chroot root /reuse_code none 100 && " \
                 "chroot mount /shares 10"
        need_engine("perf")
        messages = locus("record", "--engine", "perf", "--", *inside, "sh", "-c", script, timeout=20).stderr
    assert "lies on FUSE" in messages
    assert {"reuse_code", "shares"} <= {sample["comm"] for sample in samples()}
