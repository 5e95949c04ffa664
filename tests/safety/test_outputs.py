"""Where -o leads, for every command: links, descriptors, pipes, a full disk, and other recorders."""
import fcntl
import os
import pathlib
import signal
import socket
import subprocess

import pytest

from harness import LOCUS, background, build, info, locus, need_namespaces, run, samples, wait_until
from profile_file import Sample, make_profile

WRITERS = {"record": ["record", "-o", "{}", "--", "echo", "noise"], "merge": ["merge", "in.locus", "-o", "{}"],
           "export": ["export", "in.locus", "--format", "folded", "-o", "{}"],
           "stat": ["stat", "--format", "csv", "-e", "task-clock", "-o", "{}", "--", "true"]}
STARTS = {"record": b"\x89LOCUS", "merge": b"\x89LOCUS", "export": b"main 1", "stat": b"kind,"}
each_writer = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture(autouse=True)
def with_a_profile(work):
    make_profile([Sample(["main"])], "in.locus")


def command(name, path):
    return [LOCUS, *(word.format(path) for word in WRITERS[name])]


def drafts():
    return list(pathlib.Path().glob(".locus-*"))


@each_writer
def test_dev_stdout_is_the_file_that_it_stands_for(name):
    need_namespaces()
    script = 'mount -t tmpfs none /dev; ln -s /proc/self/fd/1 /dev/stdout; "$@" >out; test -L /dev/stdout; ls /dev'
    assert run("unshare", "--mount", "sh", "-ec", script, "sh", *command(name, "/dev/stdout")).stdout == "stdout\n"
    content = pathlib.Path("out").read_bytes()
    assert content.startswith(STARTS[name])
    assert name != "record" or info("out")["finished"]


@each_writer
def test_a_descriptor_may_be_a_socket(name):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        run(*command(name, f"/proc/self/fd/{theirs.fileno()}"), pass_fds=[theirs.fileno()])
        assert ours.recv(100).startswith(STARTS[name])


@each_writer
def test_a_descriptor_that_was_not_given_is_refused(name):
    assert "cannot write /proc/self/fd/3" in run(*command(name, "/proc/self/fd/3"), status=1).stderr


@each_writer
@pytest.mark.parametrize("exists", [True, False])
def test_a_link_of_our_own_stays_and_leads_to_the_output(name, exists):
    os.mkdir("there")
    os.symlink("there/second", "link")
    os.symlink("file", "there/second")
    if exists:
        pathlib.Path("there/file").write_text("earlier")
    run(*command(name, "link"))
    assert os.readlink("link") == "there/second" and pathlib.Path("there/file").read_bytes().startswith(STARTS[name])


def test_of_recorders_with_one_output_only_the_first_runs_its_command():
    script = "echo >>started; read line"
    recorders = [subprocess.Popen([LOCUS, "record", "--", "sh", "-c", script], stdin=subprocess.PIPE,
                                  stderr=subprocess.PIPE, text=True) for _ in range(4)]
    wait_until(lambda: sum(each.poll() is not None for each in recorders) == 3 and os.path.exists("profile.locus"),
               "three refusals")
    assert "another recorder is writing profile.locus" in locus("record", "--", "true", status=1).stderr
    messages = sorted(each.communicate("\n")[1] for each in recorders)
    assert sum("another recorder is writing" in message for message in messages) == 3
    assert pathlib.Path("started").read_text() == "\n" and info()["finished"] and not drafts()
    locus("record", "--", "true")


@pytest.mark.parametrize("arguments", [["record", "-o", "pipe", "-F", 4000], ["stat", "-o", "pipe", "-I", "1ms"]])
def test_a_signal_ends_it_while_nothing_reads_its_pipe(arguments):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDWR), "rb") as reader:
        size = fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        os.write(reader.fileno(), bytes(size))
        with background(LOCUS, *arguments, "--", build("shares.c"), 100000,
                        stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: "poll" in pathlib.Path(f"/proc/{process.pid}/wchan").read_text(), "it to wait")
            process.terminate()
            assert process.wait(timeout=60) == 1
            assert any("cannot write pipe: nothing reads it" in line for line in process.stderr)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(number):
    with background(LOCUS, "import", "-", stdin=subprocess.PIPE,
                    preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        wait_until(drafts, "the draft")
        process.send_signal(number)
        assert process.wait(timeout=60) == -number
    assert not drafts()


def test_a_series_makes_room_for_itself_on_a_full_disk():
    need_namespaces()
    record = f"{LOCUS} record --rotate 100ms -o disk/series"
    run("unshare", "--mount", "sh", "-ec", f"""mkdir disk; mount -t tmpfs -o size=256k none disk
        {record} -- sleep 1; dd if=/dev/zero of=disk/fill || true
        {record} --keep 1K -- {build("shares.c")} 5; cp -r disk/series .""")
    assert samples("series")
