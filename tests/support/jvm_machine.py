"""A PID namespace of the test's own, in which JVMs and `locus jvm` run."""
import contextlib
import json
import subprocess
import sys

import pytest

from harness import LOCUS, background, need_namespaces, run
from jdks import INNER_JAVA, NEW_PIDS, private_tmp

IDLE = [*INNER_JAVA, "-Xint", "-XX:+UseSerialGC"]
HOST = [sys.executable, "/tmp/jvm_host.py"]
OPAQUE_ID = "0da29ace76f76f61"


class Machine:
    """A PID namespace in which programs and locus run. Each program has a /tmp under the test's folder."""

    def __init__(self, stack, jdk, folder):
        self.stack, self.jdk, self.folder = stack, jdk, folder
        holder = stack.enter_context(background(*NEW_PIDS, "sh", "-c", "echo; exec sleep 600", stdout=subprocess.PIPE))
        holder.stdout.readline()
        self.enter = ["nsenter", f"--pid=/proc/{holder.pid}/ns/pid_for_children", f"--mount=/proc/{holder.pid}/ns/mnt"]

    def start(self, *command, tmp="tmp", wait=True):
        process = self.stack.enter_context(background(
            *self.enter, *private_tmp(self.jdk, self.folder / tmp), *command,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        # A JVM may warn first, as of a counters file that is in use.
        assert not wait or "ready\n" in iter(process.stdout.readline, "")
        return process

    def jvms(self, program=(LOCUS,)):
        return json.loads(run(*self.enter, *program, "jvm", "list", "--format", "json").stdout)

    def cmd(self, *arguments, status=0, program=(LOCUS,)):
        return run(*self.enter, *program, "jvm", "cmd", *arguments, status=status)

    def files(self, pattern):
        return list(self.folder.glob(f"*/{pattern}"))


@pytest.fixture(name="machine")
def machine_fixture(jdk, work):
    need_namespaces()
    with contextlib.ExitStack() as stack:
        yield Machine(stack, jdk, work)


def assert_unharmed(machine, *processes):
    """They end when told to, have printed nothing since "ready", and no trigger file is left."""
    assert not machine.files(".attach_pid*")
    for process in processes:
        process.stdin.close()
        assert (process.stdout.read(), process.wait()) == ("", 0)
