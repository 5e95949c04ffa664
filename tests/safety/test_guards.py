"""A root recorder reads, writes and signals nothing for a process that the process could not reach itself.

Each case has a control in which the same file is within reach, and is used.
"""
import contextlib
import os
import pathlib
import platform
import shutil
import socket

import pytest

from harness import (AS_NOBODY, LOCUS, NOBODY, SPINNER_FLAGS, WORKLOADS, attached, background, build, leaf, locus, need,
                     need_namespaces, need_root, not_on, run, samples, user_frames, wait_until)
from jdks import jdk_fixture  # noqa: F401
from jvm_machine import HOST, IDLE, OPAQUE_ID, assert_unharmed, machine_fixture  # noqa: F401

# A group that the recorder is in, and the profiled process is not.
STAFF = 61235
WITH_STAFF = ["setpriv", f"--groups={STAFF}"]
NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the workload generates x86-64 code")


@pytest.fixture(autouse=True)
def as_root(work):
    need_root()


def record_running(*command, options=()):
    """Records a command that spins, from when it has reached its own program. Returns frames in that, and messages."""
    with background(*command) as target:
        wait_until(lambda: os.readlink(f"/proc/{target.pid}/exe").endswith("/app"), "the program to start")
        frames = []

        def record():
            done = run(*WITH_STAFF, LOCUS, "record", "-F", 2000, "-p", target.pid, "-d", "0.1", *options)
            frames.extend(frame for sample in samples() for frame in user_frames(sample)
                          if (frame["image"] or "").endswith("/app"))
            return len(frames) > 20 and done
        return frames, wait_until(record, "samples").stderr


def names(frames):
    return {frame["function"] for frame in frames}


def build_with_debug_link(*flags, folder="."):
    """A stripped app, whose names are in app.debug."""
    program = build("shares.c", *flags, out=f"{folder}/app")
    run("objcopy", "--only-keep-debug", program, f"{program}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}.debug", program)
    return pathlib.Path(f"{program}.debug")


def put_out_of_reach(path, how):
    """Leaves a file at its path, or a link to it, where root can read it and `nobody` cannot."""
    if how == "mode":
        path.chmod(0o600)
    elif how == "group":
        os.chown(path, 0, STAFF)
        path.chmod(0o640)
    elif how == "link":
        os.mkdir("private", 0o700)
        path.symlink_to(path.rename(pathlib.Path("private/secret").absolute()))


@pytest.mark.parametrize("how", ["readable", "mode", "group", "link"])
def test_a_debug_file_is_read_only_if_the_process_could_read_it(how):
    put_out_of_reach(build_with_debug_link(), how)
    frames, messages = record_running(*AS_NOBODY, "./app", 10 ** 6)
    assert ("outer" in names(frames)) == (how == "readable")
    assert ("app.debug: Permission denied" in messages) == (how != "readable")


@pytest.mark.parametrize("prefix", [[], NO_CAPABILITIES], ids=["with", "without"])
def test_a_root_process_lends_only_the_capabilities_that_it_has(prefix):
    debug_file = build_with_debug_link()
    os.chown(debug_file, NOBODY, NOBODY)
    debug_file.chmod(0o600)
    assert ("outer" in names(record_running(*prefix, "./app", 10 ** 6)[0])) == (not prefix)


@pytest.mark.parametrize("how", ["readable", "mode"])
def test_a_set_user_id_program_lends_only_the_rights_of_who_started_it(how):
    put_out_of_reach(build_with_debug_link(), how)
    os.chmod("app", 0o4755)
    # The shell gives up what capabilities setpriv has left it.
    frames, _ = record_running(*AS_NOBODY, "sh", "-c", "exec ./app 1000000")
    assert ("outer" in names(frames)) == (how == "readable")


@pytest.mark.parametrize("how", ["readable", "mode"])
def test_a_process_that_is_gone_does_not_lend_its_parents_rights(how):
    not_on("ptrace", because="holds the command while it is stopped")
    put_out_of_reach(build_with_debug_link(), how)
    locus("record", "-F", 200, "--", "sh", "-c", f"kill -STOP $PPID; {' '.join(AS_NOBODY)} ./app 10; kill -CONT $PPID")
    frames = [frame for sample in samples() if sample["comm"] == "app" for frame in user_frames(sample)]
    assert len(frames) > 5 and ("outer" in names(frames)) == (how == "readable")


@pytest.mark.parametrize("how", ["readable", "mode"])
@pytest.mark.parametrize("kind", ["dwo", "dwp", "dwz"])
def test_split_and_shared_debug_data_is_read_only_if_the_process_could_read_it(kind, how):
    flags = [] if kind == "dwz" else ["-gdwarf-4", "-gsplit-dwarf"]
    run("g++", *SPINNER_FLAGS, *flags, "-c", WORKLOADS / "inlines.cpp", "-o", "app.o")
    run("g++", "app.o", "-o", "app")
    if kind == "dwp":
        need("dwp")
        run("dwp", "app.dwo", "-o", "app.dwp")
        os.remove("app.dwo")
    if kind == "dwz":
        need("dwz")
        run("dwz", "-m", "app.dwz", "app", shutil.copy("app", "twin"))
    put_out_of_reach(pathlib.Path(f"app.{kind}"), how)
    frames, _ = record_running(*AS_NOBODY, "./app", 2000)
    assert any(frame["inlined"] for frame in frames) == (how == "readable")


@pytest.mark.parametrize("place", ["inside", "same path outside", "link to outside", "debug dir", "above debug dir"])
def test_a_container_cannot_name_the_hosts_files(work, place):
    home = pathlib.Path(f"root{work}")
    home.mkdir(parents=True)
    os.mkdir("symbols")
    debug_file = build_with_debug_link("-static", folder=home)
    if place != "inside":
        moved = debug_file.rename(work / ("symbols/app.debug" if place == "debug dir" else "app.debug"))
    if place == "link to outside":
        debug_file.symlink_to("../" * 20 + str(moved.rename(work / "elsewhere")))
    if place == "above debug dir":
        pathlib.Path("link").write_bytes(b"../app.debug".ljust(20, b"\0"))
        run("objcopy", "--update-section", ".gnu_debuglink=link", home / "app")
    frames, _ = record_running("chroot", "root", work / "app", 10 ** 6, options=["--debug-dir", "symbols"])
    assert ("outer" in names(frames)) == (place in ("inside", "debug dir"))


@pytest.mark.parametrize("kind", ["regular", "fifo", "device"])
def test_only_regular_files_are_opened(kind):
    need("strace")
    not_on("ptrace", because="cannot run under strace")
    debug_file = build_with_debug_link()
    if kind != "regular":
        debug_file.unlink()
        run("mknod", "-m", "666", debug_file, *(["p"] if kind == "fifo" else ["c", "1", "3"]))  # as /dev/null
    with background("./app", 10 ** 6) as target:
        run("strace", "-f", "-y", "-e", "trace=open,openat,openat2", "-o", "calls", LOCUS, "record", "-p", target.pid,
            "-d", "0.3")
    got = [line for line in pathlib.Path("calls").read_text().splitlines() if "app.debug" in line.rpartition(" = ")[2]]
    assert got and any("O_RDONLY|O_NONBLOCK" in line for line in got) == (kind == "regular")
    assert kind == "regular" or all("O_PATH" in line or "resumed" in line for line in got)


@pytest.mark.parametrize("target", ["kept.c", "/proc/self/status", "/sys/kernel/notes"])
def test_source_is_never_embedded_from_the_kernels_own_files(target):
    run("gcc", *SPINNER_FLAGS, f"-I{WORKLOADS}", shutil.copy(WORKLOADS / "shares.c", "."), "-o", "app")
    os.rename("shares.c", "kept.c")
    os.symlink(target, "shares.c")
    _, messages = record_running("./app", 10 ** 6, options=["--embed"])
    assert ("not a stored file" in messages) == (target != "kept.c")
    os.remove("shares.c")
    assert ("SPIN(5)" in locus("annotate", "half").stdout) == (target == "kept.c")


@on_x86_64
@pytest.mark.parametrize("case", ["its own", "link to root's", "set-user-ID", "root without capabilities", "kernel's"])
def test_a_perf_map_is_read_only_if_it_is_the_processs_own(case):
    os.makedirs("root/tmp")
    program = build("reuse_code.c", "-static", out="root/app")
    os.mkdir("root/private", 0o700)
    secret = pathlib.Path("root/private/map")
    secret.write_text("30000000 12 secret\n")
    secret.chmod(0o600)
    user = [f"--userspec={NOBODY}:{NOBODY}"]
    command = ["chroot", *user, "root", "/app"]
    if case in ("its own", "root without capabilities"):
        os.chown("root/private", NOBODY, NOBODY)
    if case == "its own":
        os.chown(secret, NOBODY, NOBODY)
    elif case == "set-user-ID":
        program.chmod(0o4755)
    elif case == "root without capabilities":
        command = ["setpriv", "--bounding-set=-all,+sys_chroot", "chroot", "root", "/app"]
    elif case == "kernel's":
        need_namespaces()
        os.mkdir("root/proc")
        command = ["unshare", "--mount", "sh", "-c", 'mount --bind /proc root/proc && exec chroot root /app "$@"', "sh"]
    with background(*command, "none", 10 ** 6) as target:
        os.symlink("/proc/self/maps" if case == "kernel's" else "/private/map", f"root/tmp/perf-{target.pid}.map")
        secret.touch()
        wait_until(lambda: "30000000-" in pathlib.Path(f"/proc/{target.pid}/maps").read_text(), "generated code")
        with attached("-p", target.pid):
            wait_until(lambda: any(frame["kind"] in ("jit", "anon") for sample in samples()
                                   for frame in sample["frames"]), "samples")
    assert any(leaf(sample) == "secret" for sample in samples()) == (case == "its own")
    assert ("no names for generated code" in locus("info").stdout) == (case != "its own")


@pytest.mark.parametrize("how", ["readable", "mode", "link"])
def test_jvm_list_reads_a_release_file_only_if_the_jvm_could(machine, work, how):
    machine.start(*AS_NOBODY, *HOST, "stand-in", OPAQUE_ID, OPAQUE_ID, "echo")
    release = work / "tmp/release"
    release.write_text('JAVA_VERSION="secret"\n')
    put_out_of_reach(release, "mode" if how != "readable" else how)
    if how == "link":
        release.symlink_to(release.rename(work / "tmp/other").name)
    assert [jvm["version"] for jvm in machine.jvms()] == ["secret" if how == "readable" else None]


def test_a_link_in_place_of_the_attach_socket_leads_nowhere_new(machine, work):
    machine.start(*AS_NOBODY, *HOST, "stand-in", OPAQUE_ID, OPAQUE_ID, "echo")
    [jvm] = machine.jvms()
    assert "VM.version" in machine.cmd(jvm["pid"], "VM.version", program=[*WITH_STAFF, LOCUS]).stdout
    with contextlib.closing(socket.socket(socket.AF_UNIX)) as listener:
        listener.bind("tmp/staff.socket")
        put_out_of_reach(work / "tmp/staff.socket", "group")
        os.chmod("tmp/staff.socket", 0o660)
        listener.listen()
        listener.setblocking(False)
        os.remove(f"tmp/.java_pid{OPAQUE_ID}")
        os.symlink("staff.socket", f"tmp/.java_pid{OPAQUE_ID}")
        os.lchown(f"tmp/.java_pid{OPAQUE_ID}", NOBODY, NOBODY)
        machine.cmd(jvm["pid"], "VM.version", program=[*WITH_STAFF, LOCUS], status=1)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("prefix", [AS_NOBODY, NO_CAPABILITIES], ids=["user", "root-without-capabilities"])
def test_no_trigger_file_is_made_where_the_jvm_could_not_write(machine, work, prefix):
    process = machine.start(*prefix, "setpriv", *IDLE, "Idle")
    [jvm] = machine.jvms()
    os.chown("tmp", NOBODY - 1, STAFF)
    os.chmod("tmp", 0o775)
    before = os.stat("tmp").st_mtime_ns
    assert "cannot create" in machine.cmd(jvm["pid"], "VM.version", program=[*WITH_STAFF, LOCUS], status=1).stderr
    assert os.stat("tmp").st_mtime_ns == before
    os.chmod("tmp", 0o1777)
    assert "JDK" in machine.cmd(jvm["pid"], "VM.version", program=[*WITH_STAFF, LOCUS]).stdout
    assert_unharmed(machine, process)


@pytest.mark.parametrize("owner", [0, NOBODY])
@pytest.mark.parametrize("kind", ["fifo", "link"])
def test_a_profile_is_not_written_into_what_another_user_planted(kind, owner):
    os.mkdir("mine")
    os.mkfifo("mine/pipe")
    planted = "mine/pipe" if kind == "fifo" else "mine/link"
    os.symlink("pipe", "mine/link")
    os.lchown(planted, owner, owner)
    with open(os.open("mine/pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        done = locus("record", "-F", 1, "-o", planted, "--", "true", status=0 if owner == 0 else 1)
        assert bool(reader.read()) == (owner == 0)
    assert (f"belongs to user {NOBODY}" in done.stderr) == (owner != 0)


def test_a_link_in_place_of_the_output_is_replaced_and_not_followed():
    pathlib.Path("precious").write_text("precious")
    for name in ("profile.locus", "profile.locus.old"):
        os.symlink("precious", name)
        os.lchown(name, NOBODY, NOBODY)
    locus("record", "--", "true")
    assert pathlib.Path("precious").read_text() == "precious"
    assert os.lstat("profile.locus").st_mode == 0o100600
