"""packaging/locus-record.service: it is sound, its capabilities are enough, and each of them is needed."""
import contextlib
import os
import pathlib
import re
import shlex
import shutil
import subprocess

import pytest

from harness import (AS_NOBODY, LOCUS, NOBODY, ROOT, background, build, functions, need, need_engine, need_namespaces,
                     run, samples, wait_until)
from jdks import INNER_JAVA, NEW_PIDS, jdk_fixture, private_tmp  # noqa: F401

UNIT = ROOT / "packaging" / "locus-record.service"
DEBIAN_ADDITION = ROOT / "packaging" / "debian" / "perf-event-paranoid.conf"
SERVICE_USER = 61234
# What a recording loses without each. With no CAP_PERFMON there is no recording.
NEEDED_FOR = {"CAP_SYS_PTRACE": "java", "CAP_DAC_READ_SEARCH": "private program",
              "CAP_CHECKPOINT_RESTORE": "deleted library", "CAP_SYSLOG": "kernel"}


def setting(key, path=UNIT):
    return [line.split("=", 1)[1] for line in path.read_text().splitlines() if line.startswith(f"{key}=")]


def command_line(program, directory):
    [variable] = shlex.split(*setting("Environment"))
    name, value = variable.split("=", 1)
    words = setting("ExecStart")[0].replace(f"${name}", value).split()
    return [{"locus": program, "/var/lib/locus": directory}.get(word, word) for word in words]


def as_the_service(capabilities):
    listed = ",".join(["-all", *(f"+{name.removeprefix('CAP_').lower()}" for name in capabilities)])
    return ["setpriv", f"--reuid={SERVICE_USER}", f"--regid={SERVICE_USER}", "--clear-groups", "--no-new-privs",
            f"--inh-caps={listed}", f"--ambient-caps={listed}", f"--bounding-set={listed}"]


def test_systemd_finds_no_fault_in_the_unit(work):
    need("systemd-analyze")
    pathlib.Path(UNIT.name).write_text(UNIT.read_text().replace("ExecStart=locus", f"ExecStart={LOCUS}"))
    os.mkdir(f"{UNIT.name}.d")
    shutil.copy(DEBIAN_ADDITION, f"{UNIT.name}.d")
    done = run("systemd-analyze", "verify", "--man=no", work / UNIT.name)
    assert UNIT.name not in done.stdout + done.stderr
    for path in (UNIT, DEBIAN_ADDITION):
        assert setting("AmbientCapabilities", path) == setting("CapabilityBoundingSet", path)
    assert set(setting("AmbientCapabilities")[0].split()) == {"CAP_PERFMON", *NEEDED_FOR}


def allowed_system_calls():
    groups = {}
    for block in run("systemd-analyze", "syscall-filter").stdout.split("\n\n"):
        words = [line.strip() for line in block.splitlines() if line.strip()[:1] not in ("", "#")]
        if words:
            groups[words[0]] = words[1:]

    def expand(names):
        return {call for name in names for call in (expand(groups[name]) if name.startswith("@") else [name])}
    allowed, denied = setting("SystemCallFilter")
    return expand(allowed.split()) - expand(denied.removeprefix("~").split())


class Host:
    """A PID namespace where another user runs a JVM, a private program, and a library that has been deleted."""

    def __init__(self, stack, jdk, work):
        holder = stack.enter_context(background(*NEW_PIDS, "sh", "-c", "echo; exec sleep 600", stdout=subprocess.PIPE))
        holder.stdout.readline()
        self.enter = ["nsenter", f"--pid=/proc/{holder.pid}/ns/pid_for_children", f"--mount=/proc/{holder.pid}/ns/mnt",
                      f"--wd={work}"]
        self.program = shutil.copy(LOCUS, work)
        self.recordings = 0
        os.mkdir("home", 0o700)
        os.chown("home", NOBODY, NOBODY)
        build("shares.c", out="home/shares").chmod(0o700)
        os.chown("home/shares", NOBODY, NOBODY)
        build("plugin.c", "-shared", "-fPIC", out="plugin.so")
        spin_in_library = "import ctypes, os; run = ctypes.CDLL('./plugin.so').run; print(flush=True); run(10 ** 9)"
        for command in ([*AS_NOBODY, work / "home/shares", 10 ** 6],
                        [*AS_NOBODY, "dd", "if=/dev/zero", "of=/dev/null", "bs=1M"],
                        [*private_tmp(jdk, work / "tmp"), *AS_NOBODY, *INNER_JAVA, "-XX:+UseSerialGC", "Hot", 600]):
            stack.enter_context(background(*self.enter, *command))
        stack.enter_context(background(*self.enter, *AS_NOBODY, "/usr/bin/python3", "-c", spin_in_library,
                                       stdout=subprocess.PIPE)).stdout.readline()
        os.remove("plugin.so")

    def record(self, capabilities, *, rate=None, under=(), status=0):
        """Runs the unit's command for a moment. Returns the run and its directory."""
        self.recordings += 1
        directory = pathlib.Path(f"state-{self.recordings}").absolute()
        directory.mkdir(0o700)
        os.chown(directory, SERVICE_USER, SERVICE_USER)
        command = command_line(self.program, directory)
        if rate:
            command[command.index("-F") + 1] = rate
        # Naming the engine keeps LOCUS_TEST_ENGINE out.
        return run(*self.enter, *under, *as_the_service(capabilities), *command, "--engine", "auto", "-d", "0.4",
                   status=status), directory

    def what_is_named(self, capabilities):
        found = []

        def has_enough():
            found.extend(samples(self.record(capabilities, rate=499)[1]))
            return all(sum(sample["comm"] == comm for sample in found) >= 20
                       for comm in ("java", "shares", "python3", "dd"))
        wait_until(has_enough, "samples of every process")
        truths = {"java": lambda sample: "Hot.main" in functions(sample),
                  "private program": lambda sample: functions(sample)[1:3] == ["outer", "main"],
                  "deleted library": lambda sample: functions(sample)[:2] == ["plugin_a", "run"],
                  "kernel": lambda sample: any(frame["kind"] == "kernel" and frame["function"]
                                               for frame in sample["frames"])}
        return {what for what, is_true in truths.items() if any(map(is_true, found))}


def test_the_capabilities_are_enough_and_each_is_needed(jdk, work):
    need_namespaces()
    need_engine("perf")
    need("strace", "systemd-analyze")
    kernel = pathlib.Path("/proc/sys/kernel")
    if int((kernel / "kptr_restrict").read_text()) > 1 or int((kernel / "cap_last_cap").read_text()) < 40:
        pytest.skip("the kernel hides its addresses from everybody, or is older than 5.9")
    paranoid = int((kernel / "perf_event_paranoid").read_text())
    granted = set(setting("AmbientCapabilities")[0].split())
    everything = set(NEEDED_FOR.values())
    with contextlib.ExitStack() as stack:
        host = Host(stack, jdk, work)
        if paranoid > 2:
            granted.update(setting("AmbientCapabilities", DEBIAN_ADDITION))
        wait_until(lambda: "java" in host.what_is_named(granted), "the JVM to reach its main method")
        assert host.what_is_named(granted) == everything

        _, directory = host.record(granted, under=["strace", "-f", "-o", "calls"])
        assert [(file.stat().st_uid, file.stat().st_mode & 0o777) for file in directory.iterdir()] == \
            [(SERVICE_USER, 0o600)]
        own_calls = pathlib.Path("calls").read_text().rpartition(" execve(")[2]
        # Where bpf() is denied, the perf engine is used.
        assert set(re.findall(r"^\d+ +(\w+)\(", own_calls, re.M)) - allowed_system_calls() <= {"bpf"}
        assert "perf_event_open(" in own_calls and "socket(" not in own_calls

        if paranoid != 2:
            return  # below 2 the kernel asks for less, and above it CAP_SYS_ADMIN includes others
        assert "CAP_PERFMON" in host.record(granted - {"CAP_PERFMON"}, status=1)[0].stderr
        for capability, purpose in NEEDED_FOR.items():
            assert purpose not in host.what_is_named(granted - {capability}), capability
