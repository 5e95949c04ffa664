"""The ptrace engine: what it samples, that the program behaves as it does unprofiled, and what it refuses."""
import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from harness import (AS_NOBODY, LOCUS, attached, background, build, functions, info, leaf, locus, need, need_engine,
                     need_root, record, run, samples, share, unprivileged_locus, user_frames, wait_until, weight)

PTRACE = ["--engine", "ptrace"]
X86 = pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])


@pytest.fixture(autouse=True)
def where_tracing_is_allowed(work):
    need_engine("ptrace")


def traced(cc="gcc"):
    return build("traced.c", "-pthread", cc=cc)


def status_of(pid, field):
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field + ":"))


def child_of(recorder):
    children = pathlib.Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children")
    pid = int(wait_until(children.read_text, "the command"))
    wait_until(lambda: status_of(pid, "Name") != "locus", "its exec")
    return pid


@X86
def test_a_stack_has_no_depth_limit(cc):
    found = [each for each in record(*PTRACE, "--", build("deep.c", cc=cc), 2000, 80) if leaf(each) == "bottom"]
    assert share(found, lambda sample: functions(sample).count("descend") == 2000 and sample["stack"] == "complete",
                 at_least=10) == 1


def test_a_stack_is_whole_across_an_untouched_buffer():
    found = record(*PTRACE, "-F", 4000, "--", build("stacks.c", "-pthread"), "untouched_buffer", 80)
    assert share([each for each in found if leaf(each) == "hot"],
                 lambda sample: functions(sample)[1] == "under_buffer" and sample["stack"] == "complete",
                 at_least=20) == 1


def test_weights_and_unsampled_time_add_up_to_the_cpu_time_of_unequal_threads():
    done = run(*unprivileged_locus(), "record", *PTRACE, "--", traced(), "unequal", 150)
    heavy, light = map(int, done.stdout.split())
    found = samples()
    assert weight(found) + info()["unsampled_ns"] == pytest.approx(heavy + light, rel=0.05)
    assert weight(found, lambda sample: "heavy" in functions(sample)) == pytest.approx(heavy, rel=0.15)
    assert weight(found, lambda sample: "light" in functions(sample)) == pytest.approx(light, rel=0.25)


def test_frequent_short_calls_get_no_more_than_their_share():
    """Interrupts from another CPU would give them several times as much. bench/ptrace.py measures it finely."""
    need_engine("perf")

    def in_calls(engine):
        found = record("--engine", engine, "--", traced(), "calls", 500)
        return share(found, lambda sample: "call_kernel" in functions(sample), at_least=100)

    assert in_calls("ptrace") < in_calls("perf") + 0.25


def test_a_blocked_thread_is_never_woken():
    with background("sleep", "600") as target:
        wait_until(lambda: "nanosleep" in pathlib.Path(f"/proc/{target.pid}/wchan").read_text(), "the sleep")
        switches = status_of(target.pid, "voluntary_ctxt_switches")
        assert record(*PTRACE, "-d", "200ms", "-p", target.pid) == []
        assert status_of(target.pid, "voluntary_ctxt_switches") == switches


def test_plugins_in_turn_are_told_apart_without_the_kernels_map_queries():
    plugins = [build("plugin.c", "-shared", "-fPIC", f"-DNAME=plugin_{name}", out=f"{name}.so") for name in "ab"]
    run(traced(), "no-queries", LOCUS, "record", *PTRACE, "-F", 4000, "--", build("lifecycle.c"), "turns", *plugins)
    found = [sample for sample in samples() if (leaf(sample) or "").startswith("plugin_")]
    assert 0.35 < weight(found, lambda sample: leaf(sample) == "plugin_a") / weight(found) < 0.65
    assert all(user_frames(sample)[0]["image"].endswith(f"{leaf(sample)[-1]}.so") for sample in found)


def test_follows_an_exec_by_another_thread_than_the_first():
    found = record(*PTRACE, "-F", 4000, "--", traced(), "thread-exec", build("shares.c"), 10)
    assert share([each for each in found if leaf(each) == "half"],
                 lambda sample: (sample["tid"], sample["comm"]) == (found[0]["pid"], "shares"), at_least=10) == 1


@X86
@pytest.mark.parametrize("scene", [["epoll", 400], ["signals", 2000], ["jobs"]], ids=lambda scene: scene[0])
def test_the_program_sees_what_it_sees_unprofiled(cc, scene):
    program = traced(cc)
    assert locus("record", *PTRACE, "-F", 10000, "--", program, *scene).stdout == run(program, *scene).stdout


def test_ctrl_z_runs_the_commands_handler_and_stops_both_until_they_are_continued():
    script = "trap 'touch handled; kill -STOP $$' TSTP; : >ready; until [ -e go ]; do :; done; exit 3"
    # In a group of its own but in our session, as a shell's job is.
    with subprocess.Popen([LOCUS, "record", *PTRACE, "--", "sh", "-c", script], process_group=0,
                          preexec_fn=lambda: signal.signal(signal.SIGTSTP, signal.SIG_DFL)) as job:
        try:
            wait_until(lambda: os.path.exists("ready"), "the trap")
            os.killpg(job.pid, signal.SIGTSTP)
            assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
            wait_until(lambda: os.path.exists("handled"), "the handler")
        finally:
            pathlib.Path("go").touch()
            wait_until(lambda: os.killpg(job.pid, signal.SIGCONT) or job.poll() is not None, "the end")
    assert job.returncode == 3


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_command_runs_on_untraced_when_locus_ends(number):
    script = "until [ -e go ]; do :; done; /bin/echo ran on"
    with background(LOCUS, "record", *PTRACE, "-F", 10000, "--", "sh", "-c", script,
                    stdout=subprocess.PIPE) as recorder:
        pid = child_of(recorder)
        assert status_of(pid, "TracerPid") != "0"
        recorder.send_signal(number)
        recorder.wait()
        assert status_of(pid, "TracerPid") == "0"
        pathlib.Path("go").touch()
        assert recorder.stdout.read() == b"ran on\n"


def test_a_stopped_process_stays_stopped_through_a_recording():
    with background(build("shares.c"), 100000) as target:
        target.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        assert record(*PTRACE, "-p", target.pid, "--", "sleep", "0.1") == []
        wait_until(lambda: status_of(target.pid, "State") == "T", "it to be stopped as before")


def test_auto_stands_in_with_a_notice_for_a_launched_command_only():
    denied = [build("deny_perf.c"), LOCUS, "record", "--engine", "auto"]
    notice = run(*denied, "--", build("shares.c"), 10).stderr
    assert "using the ptrace engine" in notice and "seccomp" in notice
    assert info()["engine"] == "ptrace" and any(leaf(sample) == "half" for sample in samples())
    with background("sleep", "600") as target:
        assert "--engine ptrace" in run(*denied, "-p", target.pid, status=1).stderr
    refusal = run(*denied, "-e", "page-faults", "--", "true", status=1).stderr
    assert "seccomp" in refusal and "only cpu-clock" in refusal


@pytest.mark.parametrize("arguments, message", [
    (["-a"], "the whole system"),
    (["--cgroup", "."], "a cgroup"),
    (["-e", "page-faults"], "only cpu-clock"),
    (["-e", "cpu-clock:k"], "only cpu-clock"),
    (["-F", "50000"], "limit of 20000 Hz"),
])
def test_refuses_what_it_cannot_do(arguments, message):
    refusal = locus("record", *PTRACE, *arguments, "--", "touch", "ran", status=1).stderr
    assert message in refusal and "--engine perf" in refusal and os.listdir() == []


def test_refuses_a_process_that_is_traced_already():
    with background("sleep", "600") as target, attached(*PTRACE, "-p", target.pid):
        refusal = locus("record", *PTRACE, "-o", "second.locus", "-p", target.pid, status=1).stderr
    assert "already traced by locus" in refusal


def test_a_setuid_program_is_refused_as_the_command_and_named_as_a_descendant():
    need_root()
    need("setpriv")
    shutil.copy("/usr/bin/id", "id")
    os.chown("id", 65533, 65533)
    os.chmod("id", 0o4755)
    if run(*AS_NOBODY, "./id", "-u").stdout != "65533\n":
        pytest.skip("setuid has no effect here")
    recorder = [*unprivileged_locus(), "record", *PTRACE, "--"]
    refused = run(*recorder, "./id", status=1)
    assert "./id is setuid" in refused.stderr and refused.stdout == ""
    assert "runs without its privileges" in run(*recorder, "sh", "-c", "./id").stderr
