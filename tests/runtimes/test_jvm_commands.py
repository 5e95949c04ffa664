"""`locus jvm list` and `locus jvm cmd`, against real JVMs in a PID namespace of the test's own."""
import pathlib
import shutil

import pytest

from harness import AS_NOBODY, LOCUS, NOBODY, background, locus, run, wait_until
from jdks import INNER_JAVA, NEW_PIDS, jdk_fixture, private_tmp  # noqa: F401
from jvm_machine import HOST, IDLE, OPAQUE_ID, assert_unharmed, machine_fixture  # noqa: F401


def test_every_jvm_is_listed_and_answers_for_itself(machine, jdk):
    ways = {
        "plain": IDLE,
        "no-shared-memory": [*IDLE, "-XX:+PerfDisableSharedMem"],
        "no-counters": [*IDLE, "-XX:-UsePerfData"],
        "two-deep": [*NEW_PIDS, *NEW_PIDS, *IDLE],
        "other-user": [*AS_NOBODY, *IDLE],
        "no-signals": [*IDLE, "-Xrs"],
    }
    started = [machine.start(*way, f"-Dway={name}", "Idle", "argument", tmp=name) for name, way in ways.items()]
    listed = dict(zip(ways, machine.jvms(), strict=True))
    for name, jvm in listed.items():
        assert (jvm["main"], jvm["version"], jvm["attachable"], jvm["reason"]) == ("Idle", jdk.version, True, None)
        assert jvm["uid"] == (NOBODY if name == "other-user" else 0)
        assert jvm["ns_pid"] == (1 if name == "two-deep" else jvm["pid"])
        assert f"\nway={name}\n" in machine.cmd(jvm["pid"], "VM.system_properties").stdout
    assert "Idle.main(Idle.java:" in machine.cmd(listed["plain"]["pid"], "Thread.print", "-l").stdout
    refused = machine.cmd(listed["plain"]["pid"], "No.such_command", status=1)
    assert "Unknown diagnostic command" in refused.stdout and "failed" in refused.stderr
    table = run(*machine.enter, LOCUS, "jvm", "list").stdout.splitlines()
    assert table[5].split()[2:] == ["nobody", "-", jdk.version, "Idle", "yes"]
    assert_unharmed(machine, *started)


def test_an_ordinary_user_reaches_only_their_own(machine, work):
    started = [machine.start(*AS_NOBODY, *IDLE, "Idle"), machine.start(*IDLE, "Idle$Other")]
    as_nobody = [*AS_NOBODY, shutil.copy(LOCUS, work)]
    own, roots = machine.jvms()
    assert machine.jvms(as_nobody) == [own]
    assert "JDK" in machine.cmd(own["pid"], "VM.version", program=as_nobody).stdout
    assert "only its user and root" in machine.cmd(roots["pid"], "VM.version", status=1, program=as_nobody).stderr
    assert_unharmed(machine, *started)


def test_an_embedded_jvm(machine, jdk):
    library = next(path for path in jdk.prefix.rglob("server/libjvm.so")).relative_to(jdk.prefix)
    host = machine.start(*HOST, "embed", f"/tmp/jdk/{library}")
    [jvm] = machine.jvms()
    assert (jvm["version"], jvm["main"], jvm["attachable"]) == (jdk.version, None, True)
    assert "JDK" in machine.cmd(jvm["pid"], "VM.version").stdout
    assert_unharmed(machine, host)


@pytest.mark.parametrize("flags", [[], ["-Xrs"]], ids=["listening_on_demand", "both_listening"])
def test_two_jvms_with_one_inner_pid_and_one_tmp(machine, flags):
    started = [machine.start(*NEW_PIDS, *IDLE, *flags, main) for main in ("Idle", "Idle$Other")]
    jvms = machine.jvms()
    assert [(jvm["ns_pid"], jvm["main"]) for jvm in jvms] == [(1, "Idle"), (1, "Idle$Other")]
    # The socket is the last one's to start listening.
    owner, other = reversed(jvms) if flags else jvms
    assert f"java_command: {owner['main']}\n" in machine.cmd(owner["pid"], "VM.command_line").stdout
    refused = machine.cmd(other["pid"], "VM.command_line", status=1)
    assert "belongs to another process" in refused.stderr and not refused.stdout
    assert_unharmed(machine, *started)


def test_jvms_that_sigquit_would_harm_are_refused(machine):
    flags = ("-Xrs", "-XX:+DisableAttachMechanism")
    started = [machine.start(*IDLE, "-XX:-UsePerfData", flag, "Idle") for flag in flags]
    wait_until(lambda: machine.files(".java_pid*[0-9]"), "the socket")[0].unlink()
    for jvm, cause in zip(machine.jvms(), ("-Xrs", "DisableAttachMechanism"), strict=True):
        assert not jvm["attachable"] and cause in jvm["reason"]
        assert cause in machine.cmd(jvm["pid"], "VM.version", status=1).stderr
    assert_unharmed(machine, *started)


def test_a_deleted_socket_is_opened_again_or_refused(machine, jdk):
    process = machine.start(*IDLE, "Idle")
    [jvm] = machine.jvms()
    machine.cmd(jvm["pid"], "VM.version")
    machine.files(".java_pid*")[0].unlink()
    machine.cmd(jvm["pid"], "VM.version", status=1 if jdk.major == 8 else 0)
    assert_unharmed(machine, process)


def test_a_jvm_that_is_starting_is_unharmed(machine, work):
    private_tmp(machine.jdk, work / "tmp")
    shutil.copy(LOCUS, work / "tmp")
    # The shell becomes the JVM. Its child asks without a pause, from before then until it gets an answer.
    script = 'until /tmp/locus jvm cmd $$ VM.version || ! kill -0 $$; do :; done >/dev/null 2>&1 & exec "$@"'
    process = machine.start("sh", "-c", script, "sh", *IDLE, "Idle", wait=False)
    wait_until(lambda: machine.files(".java_pid*") and not machine.files(".attach_pid*"), "an attach")
    assert process.stdout.readline() == "ready\n"
    assert_unharmed(machine, process)


def test_a_stopped_jvm_is_not_signalled(machine):
    process = machine.start(*NEW_PIDS, *IDLE, "Idle")
    [jvm] = machine.jvms()
    run(*machine.enter, "sh", "-c", f"kill -STOP {jvm['pid']}")
    wait_until(lambda: not machine.jvms()[0]["attachable"], "it to stop")
    assert "stopped" in machine.cmd(jvm["pid"], "VM.version", status=1).stderr
    run(*machine.enter, "sh", "-c", f"kill -CONT {jvm['pid']}")
    assert_unharmed(machine, process)


def test_counters_that_are_cut_or_garbage(machine, jdk):
    machine.start(*IDLE, "Idle")
    [counters] = machine.files("hsperfdata_*/*")
    [jvm] = machine.jvms()
    # The JVM would fault on its own counters, so it must not run meanwhile.
    run(*machine.enter, "sh", "-c", f"kill -STOP {jvm['pid']}")
    wait_until(lambda: not machine.jvms()[0]["attachable"], "it to stop")
    for content in (counters.read_bytes()[:32] + b"\xff" * 4000, b""):
        counters.write_bytes(content)
        assert [(jvm["main"], jvm["version"]) for jvm in machine.jvms()] == [("Idle", jdk.version)]


@pytest.mark.parametrize("name", [OPAQUE_ID, f"{OPAQUE_ID}-disabled"])
def test_opaque_ids_on_a_stand_in(machine, name):
    machine.start(*HOST, "stand-in", name, OPAQUE_ID, "echo")
    [jvm] = machine.jvms()
    answer = machine.cmd(jvm["pid"], "JFR.dump", "-x", "filename=a b").stdout
    assert jvm["attachable"] and answer == '1|jcmd|JFR.dump -x filename="a b"|||\n'


@pytest.mark.parametrize("mode, cause", [("mute", "did not answer within"), ("nonsense", "status")])
def test_a_stand_in_that_answers_badly(machine, mode, cause):
    machine.start(*HOST, "stand-in", OPAQUE_ID, OPAQUE_ID, mode)
    [jvm] = machine.jvms()
    assert cause in machine.cmd("--timeout", "1" if mode == "mute" else "60", jvm["pid"], "VM.version", status=1).stderr


def test_a_program_that_is_only_called_java(work):
    with background(shutil.copy(shutil.which("sleep"), work / "java"), "60") as impostor:
        assert "not a JVM" in locus("jvm", "cmd", impostor.pid, "VM.version", status=1).stderr
        assert impostor.poll() is None and not pathlib.Path(f"/tmp/.attach_pid{impostor.pid}").exists()


def test_wrong_usage():
    for arguments in (["jvm"], ["jvm", "cmd"], ["jvm", "cmd", "1"], ["jvm", "cmd", "java", "VM.version"]):
        assert "--help" in locus(*arguments, status=2).stderr
