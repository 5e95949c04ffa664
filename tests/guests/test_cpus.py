"""CPUs that go offline and come back, as they also do when the machine sleeps."""
import itertools

import pytest

from guest import case
from harness import functions, info, share, weight, with_user_stack

ONLINE = "/sys/devices/system/cpu/cpu1/online"
RETURNS = ("", f"echo 0 >{ONLINE}; echo 1 >{ONLINE}")
IS_NEW = (f"echo 0 >{ONLINE}", f"echo 1 >{ONLINE}")


@pytest.mark.parametrize("guest, engine, target, before, during", [
    case("amd64-smp", "perf", "-a", *RETURNS), case("amd64-smp", "bpf", "", *RETURNS),
    case("amd64-smp", "bpf", "-a", *IS_NEW), case("amd64-smp", "perf", "", *IS_NEW)], indirect=["guest"])
def test_a_cpu_that_comes_online_is_sampled_and_the_gap_is_counted(guest, engine, target, before, during):
    guest.build("shares.c")
    script = f"{during}; ulimit -t 4; /usr/bin/taskset -c 1 ./shares 100000 || true"
    guest.run(f"{before}\nlocus record --engine {engine} -F 99 {target} -- sh -c '{script}'")
    found = [sample for sample in guest.samples() if sample["comm"] == "shares"]
    # Loading it over 9P takes a while.
    running = list(itertools.dropwhile(lambda sample: "main" not in functions(sample), with_user_stack(found)))
    assert share(running, lambda sample: sample["cpu"] == 1 and "main" in functions(sample)) > 0.9
    assert weight(found) + info()["unsampled_ns"] > 0.85 * 4e9
    assert any("came online" in note for note in info()["notes"])
