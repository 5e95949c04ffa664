"""Under the ptrace engine, system calls give the results that they give without it, in processes of any size."""
import pytest

from harness import background, build, functions, info, leaf, locus, need_engine, record, run, share

PTRACE = ["--engine", "ptrace"]


@pytest.fixture(autouse=True)
def where_tracing_is_allowed(work):
    need_engine("ptrace")


@pytest.mark.parametrize("cc, case", [
    *(("gcc", case) for case in "read readv getrandom write writev sendmsg sendfile handler epoll_wait sigtimedwait "
                                "socket_timeout".split()),
    *(("i686-linux-gnu-gcc", case) for case in "read writev handler epoll_wait".split())])
def test_a_call_ends_as_it_does_untraced(cc, case):
    program = build("transfers.c", cc=cc)
    run(program, case)
    locus("record", *PTRACE, "-F", 4000, "--", program, case)


@pytest.mark.parametrize("case", ["write", "epoll_wait"])
def test_so_it_does_while_waits_are_recorded(case):
    locus("record", *PTRACE, "--off-cpu", "--", build("transfers.c"), case)


@pytest.mark.parametrize("arguments", [[], ["from the main thread"]])
def test_attaching_survives_an_exec(arguments):
    with background(build("exec_storm.c", "-pthread"), *arguments) as target:
        for _ in range(15):
            locus("record", *PTRACE, "-p", target.pid, "-d", "20ms", timeout=60)
            assert target.poll() is None


@pytest.mark.parametrize("kind, count", [("threads", 1000), ("mappings", 10000)])
def test_a_crowded_process_has_whole_stacks(kind, count):
    found = record(*PTRACE, "--", build("crowd.c", "-pthread"), kind, count)
    assert share([each for each in found if leaf(each) == "work"], lambda each: functions(each)[1] == "main") == 1


def test_a_rate_that_would_slow_the_program_backs_off_and_says_so():
    done = locus("record", *PTRACE, "-F", 20000, "--", build("shares.c"), 40)
    assert "the sampling rate was lowered" in done.stderr
    assert info()["samples"] < 10000 * info()["duration_ns"] / 1e9
