"""locus doctor, against what /proc says of the machine."""
import os
import pathlib
import signal

import pytest

from harness import LOCUS, as_ordinary_user, locus, not_on, run

pytestmark = pytest.mark.usefixtures("work")


def findings(text):
    """Each topic with all its lines."""
    found = {}
    for line in text.splitlines():
        if line[0] != " ":
            topic = line[:21].strip()
        found[topic] = found.get(topic, "") + line[21:] + "\n"
    return found


def test_the_self_test_passes_and_every_topic_is_reported():
    found = findings(locus("doctor").stdout)
    assert found["self-test"].startswith("passed")
    assert found["kernel"].startswith(os.uname().release)
    assert found.keys() >= {"perf_event_paranoid", "capabilities", "seccomp", "Yama", "PMU", "BPF", "kernel symbols",
                            "mlock limit", "debuginfod", "engine"}
    assert "export DEBUGINFOD_URLS=" in found["debuginfod"]
    assert os.listdir() == []


def test_the_self_test_needs_no_symbols_and_no_unblocked_signals():
    run("strip", LOCUS, "-o", "stripped")
    done = run("./stripped", "doctor",
               preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2]))
    assert findings(done.stdout)["self-test"].startswith("passed")


def test_an_ordinary_user_is_given_the_commands_that_allow_more():
    not_on("ptrace", because="is in use, so more is denied than this test expects")
    level = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    found = findings(run(*as_ordinary_user(), "doctor").stdout)
    assert found["self-test"].startswith("passed")
    assert found["perf_event_paranoid"].startswith(f"{level}:")
    assert (f"sysctl kernel.perf_event_paranoid={level - 1}" in found["perf_event_paranoid"]) == (level > 0)
    assert "sudo setcap cap_perfmon" in found["capabilities"]
    assert found["engine"] == "perf\n"
