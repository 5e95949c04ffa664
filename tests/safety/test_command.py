"""A launched command is no worse off under locus: its cgroup, its terminal, and locus as its container's PID 1."""
import os
import pathlib
import pty
import resource
import signal
import subprocess

import pytest

from harness import (LOCUS, background, build, info, locus, need_engine, need_namespaces, need_root, run, samples,
                     unprivileged_locus, wait_until)

AS_INIT = ["unshare", "--pid", "--fork", "--mount-proc", LOCUS]
each_verb = pytest.mark.parametrize("verb", ["record", "stat"])


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_it_stays_in_its_cgroup_and_strangers_are_not_sampled(work, engine):
    need_engine(engine)
    with background(build("shares.c", out="stranger"), 100000):
        script = f"cat /proc/self/cgroup; {build('shares.c')} 40 >&2"
        done = locus("record", "--engine", engine, "--", "sh", "-c", script)
    assert done.stdout == pathlib.Path("/proc/self/cgroup").read_text()
    assert {"shares"} <= {sample["comm"] for sample in samples()} <= {"sh", "cat", "shares"}


def children_of(pid):
    return [int(word) for word in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@each_verb
def test_as_pid_1_it_outlasts_the_duration_and_exits_as_the_command_does(work, verb):
    need_namespaces()
    done = run(*AS_INIT, verb, "-d", "100ms", "--", "sh", "-c", "sleep 1; echo survived; exit 7", status=7)
    assert "survived" in done.stdout and (verb == "stat" or info()["finished"])


@pytest.mark.parametrize("duration", ["50ms", "100"], ids=["after the recording", "during it"])
def test_as_pid_1_it_passes_signals_on_and_reaps(work, duration):
    need_namespaces()
    script = """trap 'echo usr1' USR1; trap 'sleep 1; echo clean; exit 9' TERM; sleep 0.3
                (true &); (true & exec sleep 0.2)  # one ends after its parent, and one before
                echo ready
                while :; do sleep 0.05; done"""
    with background(*AS_INIT, "record", "-d", duration, "--", "sh", "-c", script,
                    stdout=subprocess.PIPE, text=True) as box:
        assert box.stdout.readline() == "ready\n"
        [init] = children_of(box.pid)
        wait_until(lambda: len(children_of(init)) == 1, "the orphans to be reaped")
        os.kill(init, signal.SIGUSR1)
        assert box.stdout.readline() == "usr1\n"
        os.kill(init, signal.SIGTERM)
        assert box.wait(timeout=60) == 9 and box.stdout.read() == "clean\n"
    assert info()["finished"]


@pytest.mark.parametrize("options, redirect", [("-d 100ms", ""), ("", ""), ("-d 300ms", "</dev/null")],
                         ids=["duration", "Ctrl-C", "/dev/tty"])
def test_one_that_reads_the_terminal_is_waited_for(work, options, redirect):
    pathlib.Path("reader").write_text(
        """trap '' INT; exec 3</dev/tty; echo started; read line <&3; echo "got $line"; exit 5""")
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvp("sh", ["sh", "-mc", f"{LOCUS} record {options} -- sh reader {redirect}; echo status $?"])
    screen = bytearray()

    def wait_for(text):
        while text not in screen:
            screen.extend(os.read(terminal, 1000))
    try:
        wait_for(b"started")
        os.write(terminal, b"" if options else b"\x03")
        wait_for(b"waiting for the command")
        assert info()["finished"]
        os.write(terminal, b"an answer\n")
        wait_for(b"got an answer")
        wait_for(b"status 5")
    finally:
        os.close(terminal)
        os.waitpid(pid, 0)


@pytest.mark.parametrize("engine", ["auto", "ptrace"])
def test_too_few_descriptors_are_named_as_the_cause(work, engine):
    program = unprivileged_locus()
    for limit in range(6, 60, 3):
        done = run("prlimit", f"--nofile={limit}", *program, "record", "--engine", engine, "--", "true", status=None)
        assert done.returncode == 0 or "RLIMIT_NOFILE" in done.stderr, limit


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_too_few_tasks_are_named_as_the_cause(work, engine):
    need_root()
    need_engine(engine)
    program = ["setpriv", f"--reuid={61300 + len(engine)}", "--regid=61300", "--clear-groups", unprivileged_locus()[-1]]
    statuses = set()
    for limit in range(1, 7):
        done = run(*program, "record", "--engine", engine, "--", "true", status=None,
                   preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit)))
        assert done.returncode == 0 or f"RLIMIT_NPROC allows this user {limit}" in done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 1}


def test_an_unknown_flag_is_named_alone():
    assert locus("record", "-z", "-F", 99, "--", "true", status=2).stderr.splitlines()[0].endswith("expected: -z")
