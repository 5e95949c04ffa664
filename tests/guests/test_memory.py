"""The preloaded library on other architectures, and the probes that need a kernel of one's own."""
import pytest

from guest import on
from harness import functions, share, weight


@on("arm64", "armhf")
def test_allocations_have_their_stacks_and_frees(guest):
    guest.build("allocs.c")
    found = guest.record("--alloc=16K -- ./allocs 4000")
    taken = [sample for sample in found if sample["event"] == "alloc"]
    assert weight(taken) == pytest.approx(4000 * 6144, rel=0.15)
    assert share(taken, lambda sample: "main" in functions(sample) and functions(sample)[0] == "take") > 0.98
    live = [sample for sample in found if sample["event"] == "live"]
    assert share(live, lambda sample: "leaky_site" in functions(sample), at_least=20) > 0.9


@on("amd64")
def test_a_kprobe_counts_the_targets_calls_and_is_removed(guest):
    guest.build("reasons.c", "-pthread")
    done = guest.run("""ip link set lo up; while :; do sleep 0.05; done &
                        locus record -e kprobe:hrtimer_nanosleep -- ./reasons >/dev/null; kill $!
                        mkdir t; mount -t tracefs none t; cat t/kprobe_events; umount t""")
    found = guest.samples()
    assert done.stdout == "" and len(found) == 7
    assert all(sample["frames"][0]["function"] == "hrtimer_nanosleep" and "usleep" in functions(sample)
               for sample in found)
