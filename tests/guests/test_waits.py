"""Wall time on Debian's kernels, where the bpf engine learns from a kprobe that a thread runs again."""
import pytest

from guest import on
from waits import check_reasons


@on("amd64", "arm64")
@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_each_wait_has_its_reason_and_its_waker(guest, engine):
    guest.build("reasons.c", "-pthread")
    done = guest.run(f"ip link set lo up; locus record --engine {engine} --wall -- ./reasons")
    check_reasons(guest.samples(), done.stdout)
