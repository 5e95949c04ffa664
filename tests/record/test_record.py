"""`locus record` on a launched command: what it samples, how it ends, and what it says when it cannot."""
import collections
import math
import os
import pathlib
import pty
import signal
import subprocess

import pytest

from harness import (LOCUS, as_ordinary_user, background, build, functions, info, leaf, locus, need_namespaces,
                     need_root, not_on, record, run, samples, share, wait_until, with_chosen_engine, with_user_stack)


def samples_so_far(path="profile.locus"):
    return info(path)["samples"] if os.path.exists(path) else 0


def assert_half_third_fifth(found):
    counts = collections.Counter(leaf(sample) for sample in found)
    total = counts["half"] + counts["third"] + counts["fifth"]
    assert total > 0.9 * len(found)
    for name, expected in {"half": 0.5, "third": 0.3, "fifth": 0.2}.items():
        assert abs(counts[name] / total - expected) < 5 * math.sqrt(expected * (1 - expected) / total), counts
    assert share(with_user_stack(found), lambda sample: functions(sample)[-1] == "_start") > 0.98


def test_shares_are_right_under_whole_stacks(work):
    found = record("-F", 4000, "--", build("shares.c"), 40)
    assert_half_third_fifth(found)
    assert [sample["time_ns"] for sample in found] == sorted(sample["time_ns"] for sample in found)
    assert all(functions(sample)[:3] == ["half", "outer", "main"] for sample in found if leaf(sample) == "half")
    assert info()["finished"]
    assert os.stat("profile.locus").st_mode & 0o777 == 0o600


def test_several_ordinary_recorders_at_once(work):
    command = [*as_ordinary_user(), "record"]
    program = build("shares.c")
    recorders = [subprocess.Popen(with_chosen_engine([*command, "-o", f"{n}.locus", "--", program, 30]))
                 for n in range(3)]
    assert [recorder.wait() for recorder in recorders] == [0, 0, 0]
    for n in range(3):
        found = samples(f"{n}.locus")
        assert_half_third_fifth(found)
        assert len({sample["pid"] for sample in found}) == 1


def test_an_ordinary_user_with_nothing_to_lock_beyond_the_allowance(work):
    not_on("ptrace", because="locks no memory")
    build("shares.c")
    # Other tests' recorders may hold the allowance, which all of a user's share.
    wait_until(lambda: run("prlimit", "--memlock=65536", *as_ordinary_user(), "record", "--", work / "shares", 30,
                           status=None).returncode == 0, "the allowance")
    assert share(samples(), lambda sample: "main" in functions(sample)) > 0.95


def test_several_events_with_modifiers_and_a_period(work):
    not_on("ptrace", because="has no other events")
    need_root()
    found = record("-e", "cpu-clock:u", "-e", "task-clock:k", "-c", 250000, "--",
                   "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=600000")
    assert {sample["period"] for sample in found} == {250000}
    for event, in_kernel in {"cpu-clock:u": False, "task-clock:k": True}.items():
        own = [sample for sample in found if sample["event"] == event]
        assert share(own, lambda sample: (sample["frames"][0]["kind"] == "kernel") == in_kernel, at_least=20) == 1


def test_a_period_of_page_faults_counts_them(work):
    not_on("ptrace", because="has no other events")
    # 40 MiB is 10,240 pages, each touched once. Transparent huge pages could only make that fewer.
    found = record("-e", "page-faults", "-c", 100, "--call-graph", "none", "--", "/usr/bin/python3", "-c",
                   "import mmap; m = mmap.mmap(-1, 40 << 20); m.madvise(mmap.MADV_NOHUGEPAGE)\n"
                   "for i in range(0, len(m), 4096): m[i] = 1")
    assert 100 <= len(found) <= 160


def test_frame_pointers_and_leaves_only(work):
    program = build("shares.c", "-O0", "-fno-omit-frame-pointer")
    chains = record("--call-graph", "fp", "--", program, 5)
    assert share(chains, lambda sample: functions(sample)[1:3] == ["outer", "main"], at_least=20) > 0.8
    leaves = with_user_stack(record("--call-graph", "none", "--", program, 5))
    assert {(sum(not frame["inlined"] for frame in sample["frames"]), sample["stack"])
            for sample in leaves} == {(1, "not_unwound")}


def test_stack_size_trades_depth(work):
    program = build("deep.c")
    for size, end in {"64K": "complete", "4K": "truncated"}.items():
        found = record("--engine", "perf", "--stack-size", size, "--", program, 100, 80)
        found = [sample for sample in found if leaf(sample) == "bottom"]
        assert share(found, lambda sample: sample["stack"] == end, at_least=20) == 1
        assert all((functions(sample).count("descend") == 100) == (end == "complete") for sample in found)


def test_delay_skips_the_start_and_duration_ends_without_harming_the_command(work):
    program = build("shares.c")
    with background(LOCUS, "record", "--delay", "300ms", "-d", "0.4", "--", program, 100000) as recorder:
        assert recorder.wait(timeout=60) == 0
        found = samples()
        assert min(sample["time_ns"] for sample in found) >= 300e6
        assert info()["finished"]
        assert "State:\tR" in pathlib.Path(f"/proc/{found[0]['pid']}/status").read_text()
        assert "locus" not in pathlib.Path(f"/proc/{found[0]['pid']}/cgroup").read_text()


@pytest.mark.parametrize("send, number, status", [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 0),
                                                  (os.kill, signal.SIGQUIT, 0)])
def test_a_signal_ends_with_a_finished_profile(work, send, number, status):
    with background(LOCUS, "record", "--", build("shares.c"), 100000,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as recorder:
        wait_until(samples_so_far, "samples")
        send(recorder.pid, number)
        assert recorder.wait(timeout=60) == status
    assert info()["finished"]


def test_a_killed_recorder_leaves_a_named_profile_and_its_cgroup_is_cleared_later(work):
    may_make_cgroups = locus("record", "--child-cgroup", "--", "true", status=None).returncode == 0
    in_cgroup = ["--child-cgroup"] if may_make_cgroups else []
    pathlib.Path("profile.locus").unlink(missing_ok=True)
    with background(LOCUS, "record", *in_cgroup, "--", build("shares.c"), 100000) as recorder:
        seen = wait_until(samples_so_far, "samples")
        recorder.kill()
        recorder.wait()
        found = samples()
        assert len(found) >= seen and not info()["finished"]
        assert share(found, lambda sample: "main" in functions(sample)) > 0.9
        locus("record", "-o", "next.locus", *in_cgroup, "--", "true")
        wait_until(lambda: "locus" not in pathlib.Path(f"/proc/{found[-1]['pid']}/cgroup").read_text(), "the move")
    assert not list(pathlib.Path("/sys/fs/cgroup").glob(f"**/locus-record-{recorder.pid}-*"))


def test_samples_lost_to_a_stalled_recorder_are_counted_and_mappings_are_not_lost(work):
    not_on("ptrace", because="holds the command while it is stopped")
    first, second = build("relay.c", out="first"), build("relay.c", "-DNAME=second", out="second")
    # The ring holds 2,000 samples of a stack this short.
    script = f"kill -STOP $PPID; {' '.join([str(first)] * 16)}; (sleep 0.1; kill -CONT $PPID) & " \
             f"exec {second} {' '.join([str(second)] * 8)}"
    found = record("-F", 10000, "--", "sh", "-c", script)
    summary = info()
    assert summary["lost"] > 500 and summary["lost_records"] == 0
    assert share([each for each in found if each["comm"] == "second"], lambda sample: leaf(sample) == "second") > 0.8


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -9 $$", 137)])
def test_passes_on_the_status_and_the_output(work, script, status):
    done = locus("record", "--", "sh", "-c", f"cat; echo \"$0$1\"; {script}", "[a,b]", "", input="in\n", status=status)
    assert done.stdout == "in\n[a,b]\n"
    *notice, summary = done.stderr.splitlines()
    assert "wrote profile.locus" in summary and (not notice or "using the ptrace engine" in notice[0])


def test_the_command_starts_as_it_would_without_locus(work):
    probe = ["sh", "-c", "ulimit -n; nice; ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    limited = ["prlimit", "--nofile=512:"]
    assert run(*limited, LOCUS, "record", "--", *probe).stdout == run(*limited, *probe).stdout


def test_keeps_the_earlier_file_and_expands_its_name(work):
    pathlib.Path("profile.locus").write_text("earlier")
    locus("record", "--", "true")
    assert pathlib.Path("profile.locus.old").read_text() == "earlier"
    pid = locus("record", "-o", "%h.%p.%q{RANK}.%%", "--", "sh", "-c", "echo $$",
                env={**os.environ, "RANK": "3"}).stdout
    assert info(f"{os.uname().nodename}.{pid.strip()}.3.%")["finished"]


@pytest.mark.parametrize("arguments, status, message", [
    (["--", "no-such-command"], 127, "command not found"),
    (["--", "/etc/passwd"], 126, "Permission denied"),
    (["-e", "cpu-clok", "--", "true"], 2, "nearest name is 'cpu-clock'"),
    (["-F", "100000000", "--", "true"], 1, "limit of"),
    (["-F", "0", "--", "true"], 2, "positive"),
    (["-F", "9", "-c", "9", "--", "true"], 2, "not both"),
    (["-d", "soon", "--", "true"], 2, "not a duration"),
    (["-o", "no/such/dir", "--", "touch", "ran"], 1, "cannot write no/such/dir"),
    (["-o", ".", "--", "touch", "ran"], 1, "Is a directory"),
    (["-o", "/dev/full", "--", "touch", "ran"], 1, "No space left"),
    (["-o", "%q{LOCUS_UNSET}", "--", "touch", "ran"], 1, "LOCUS_UNSET"),
    (["-p", "x"], 2, "not a PID"),
    ([], 2, "nothing to record"),
])
def test_a_recording_that_cannot_start_says_why_and_touches_nothing(work, arguments, status, message):
    pathlib.Path("profile.locus").write_text("earlier")
    assert message in locus("record", *arguments, status=status).stderr
    assert os.listdir() == ["profile.locus"] and pathlib.Path("profile.locus").read_text() == "earlier"


def test_a_target_or_rate_that_the_kernel_lacks_is_named(work):
    assert "no process 4194305" in locus("record", "-p", 4194305, status=1).stderr
    not_on("ptrace", because="has no cgroups, and a limit of its own")
    assert "/etc is not a cgroup" in locus("record", "--cgroup", "/etc", status=1).stderr
    assert "perf_event_max_sample_rate" in locus("record", "-F", 100000000, "--", "true", status=1).stderr
    assert os.listdir() == []


def test_denials_name_the_rule_at_fault(work):
    assert "seccomp" in run(build("deny_perf.c"), LOCUS, "record", "--engine", "perf", "--", "true", status=1).stderr
    not_on("ptrace", because="has no kernel frames")
    if pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "2\n":
        denied = run(*as_ordinary_user(), "record", "-e", "cpu-clock:k", "--", "true", status=1)
        assert "sysctl kernel.perf_event_paranoid=1" in denied.stderr


def test_a_full_disk_fails_loudly_and_keeps_the_profile_and_the_command(work):
    need_namespaces()
    os.mkdir("disk")
    job = "./shares 100000 & until [ $(stat -c %s disk/p) -gt 2000 ]; do sleep 0.1; done; " \
          "cat /dev/zero >disk/fill 2>/dev/null; until grep -q 'No space' errors; do sleep 0.1; done; " \
          "kill $!; touch ran-on"
    build("shares.c")
    script = f'mount -t tmpfs -o size=256k none disk; {LOCUS} record -F 5000 -o disk/p -- sh -c "$0" 2>errors; ' \
             's=$?; cp disk/p p; exit $s'
    run("unshare", "--mount", "sh", "-c", script, job, status=1)
    assert "No space left" in pathlib.Path("errors").read_text() and os.path.exists("ran-on")
    assert not info("p")["finished"]
    assert any("main" in functions(sample) for sample in samples("p"))


def test_shows_a_live_count_on_a_terminal(work):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(LOCUS, ["locus", "record", "--", "sleep", "1.2"])
    shown = b""
    try:
        while chunk := os.read(terminal, 4096):
            shown += chunk
    except OSError:  # how Linux tells that the other side has closed
        pass
    assert os.waitpid(pid, 0)[1] == 0
    assert b"samples in 0 s\r" in shown or b"samples in 1 s\r" in shown
