"""Each cause and remedy that a summary gives, in the situation where it is true and in those where it is not."""
import os
import pathlib

import pytest

from harness import (WORKLOADS, as_ordinary_user, background, build, info, locus, need, need_engine, need_root, record,
                     run, wait_until)

pytestmark = pytest.mark.usefixtures("work")


def main_problem(*arguments):
    record("-F", "2000", *arguments)
    problem = info()["stack_problems"][0]
    return f"{problem['cause']}; {problem['remedy']}"


def summary():
    return " ".join(locus("info").stdout.split())


def test_a_deep_stack_is_blamed_on_the_copy():
    assert "ends at 64 KiB; record as root" in main_problem("--engine", "perf", "--", build("deep.c"), 2000)


def test_a_small_copy_is_blamed_on_its_size():
    problem = main_problem("--engine", "perf", "--stack-size", "1024", "--", build("deep.c"), 100)
    assert "the 1,024 bytes of stack" in problem and "--stack-size" in problem


def test_a_signal_stack_is_not_blamed_on_the_copy():
    problem = main_problem("--engine", "perf", "--", build("stacks.c", "-pthread"), "other_stack", 100)
    assert problem.startswith("their callers are on another stack")


def test_an_exception_is_not_blamed_on_tables():
    assert "libgcc_s.so.1 was overwriting its frame" in main_problem("--", build("throw.cpp", cc="g++"))


NO_WAY_OUT = r"""
#include <unistd.h>
void lost(long);
int main(void) { ualarm(400000, 0); lost(0); }
__asm__(".text; lost: sub %rdi, %rsp; and $-16, %rsp; xor %ebp, %ebp; 1: jmp 1b");
"""


@pytest.mark.parametrize("flags, is_blamed", [(["-fno-asynchronous-unwind-tables"], True), ([], False)])
def test_a_rebuild_is_advised_only_for_a_file_with_no_tables(flags, is_blamed):
    pathlib.Path("lost.c").write_text(NO_WAY_OUT)
    run("gcc", *flags, "lost.c", "-o", "lost")
    problem = main_problem("--", "sh", "-c", "./lost; true")
    assert problem.startswith("lost has no unwind information")
    assert ("-fasynchronous-unwind-tables" in problem) == is_blamed


def test_threads_that_slept_before_the_attach_are_not_blamed_on_code():
    need_root()
    with background(build("waits.c", "-pthread", "-O0", "-fno-omit-frame-pointer"), 1000) as process:
        wait_until(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 3, "its threads")
        assert "already asleep" in main_problem("--engine", "perf", "--off-cpu", "-d", "1", "-p", process.pid)


def record_as_ordinary_user(*command):
    need_engine("perf")
    run(*as_ordinary_user(), "record", "--engine", "perf", "--", *command)
    if any(image["kind"] == "kernel" for image in info()["images"]):
        pytest.skip("ordinary users may sample the kernel here")


def test_time_in_the_kernel_is_not_blamed_on_short_tasks():
    record_as_ordinary_user("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=3000")
    assert "time in the kernel was not sampled" in summary() and "short tasks" not in summary()


def test_short_tasks_are_blamed_when_there_are_many():
    record_as_ordinary_user("sh", "-c", "for i in $(seq 400); do /bin/true; done")
    assert "short tasks" in summary()


def test_the_debug_package_of_a_stripped_file_is_named():
    need("sqlite3", "dpkg")
    record("-F", "199", "--", "sqlite3", ":memory:", f".read {WORKLOADS / 'query.sql'}")
    assert "install libsqlite3-0-dbgsym" in summary()


def test_no_package_is_named_for_a_file_of_your_own():
    record("--", build("shares.c", "-s"), 10)
    assert "--debug-dir" in summary() and "install" not in summary()
