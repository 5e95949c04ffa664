"""Fixtures of the end-to-end tests."""
import os
import pathlib
import shutil
import tempfile

import pytest

import cpu_supply

pytest.register_assert_rewrite("harness", "jvm_machine", "waits")
import harness  # noqa: E402  # its asserts are rewritten only if it is imported after that

# These need builds of their own, so their scripts name them.
collect_ignore = ["system/test_packages.py", "system/test_sanitized.py", "system/test_threads.py"]


@pytest.fixture(autouse=True)
def measure_cpu_supply():
    cpu_supply.OF_THIS_TEST.restart()


@pytest.fixture
def work(monkeypatch):
    """The test's current directory: empty, and open to the ordinary user that some tests become."""
    path = pathlib.Path(tempfile.mkdtemp(prefix="locus-test-")).resolve()
    os.chmod(path, 0o777)
    monkeypatch.chdir(path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(params=["bpf", "perf", "ptrace"])
def off_cpu(request):
    """The options of a recording of waits, on each engine."""
    harness.need_engine(request.param)
    if request.param != "ptrace":
        harness.need_root()
    return ["--engine", request.param, "--off-cpu"]
