"""The unwinder at every instruction, against the shadow stack that tests/oracle keeps."""
import collections
import shutil

import pytest

from harness import BUILD, WORKLOADS, build, run

pytestmark = pytest.mark.usefixtures("work")
SEED = 13
ENDLESS = WORKLOADS / "stopped_clock.c"


def check(bursts, steps, *command):
    """Fails on any wrong stack. Returns the oracle's counts."""
    if not shutil.which(BUILD / "unwind_oracle"):
        pytest.skip("built without LOCUS_TESTS, or not for x86-64")
    counts = collections.Counter()
    for line in run(BUILD / "unwind_oracle", SEED, bursts, steps, *command).stdout.splitlines():
        counts[line.split()[0]] += int(line.split()[1])
    assert counts["steps"] > 5000 and counts["whole"] > 0.9 * counts["steps"], counts
    return counts


def test_from_the_loaders_first_instruction():
    check(0, 30000, "true")


def test_libc_signals_and_longjmp():
    assert check(3, 40000, build("leaps.c", "-lm"))["signals"] > 5


def test_exceptions():
    check(4, 25000, build("throw.cpp", ENDLESS, cc="g++"))


def test_openssl():
    check(30, 1500, build("gcm.c", ENDLESS, "-lcrypto"))


def test_assembly_without_tables(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    check(30, 1500, build("blas.c", ENDLESS, "-lopenblas"))
