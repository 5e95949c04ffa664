"""Checks of wall time that tests on this machine and in guests share."""
import pytest

from harness import functions, weight

WAKERS = {"lock": "ends_lock", "condition": "ends_condition", "pipe": "ends_pipe", "network": "ends_network",
          "page_fault": "ends_page_fault", "sleep": "timer", "poll": "timer", "child": "thread"}


def waits_in(found, function):
    return [sample for sample in found if "wait" in sample and function in functions(sample)]


def is_woken_by(sample, function_or_kind):
    waker = sample["wait"]["waker"]
    return waker is not None and function_or_kind in [waker["kind"], *functions(waker)]


def check_reasons(found, printed):
    """Of tests/workloads/reasons.c."""
    unseen_timers = 0
    for reason, waker in WAKERS.items():
        if reason == "page_fault" and reason not in printed:
            continue
        blocked = [each for each in waits_in(found, f"waits_for_{reason}") if each["wait"]["reason"] != "cpu"]
        longest = max(blocked, key=lambda sample: sample["period"])
        assert longest["wait"]["reason"] == reason and longest["stack"] == "complete"
        # A timer fires under whichever task runs. On a busy machine the kernel has no record of a few in 1,000.
        if waker == "timer" and longest["wait"]["waker"] is None and unseen_timers == 0:
            unseen_timers += 1
            continue
        assert is_woken_by(longest, waker), (reason, longest["wait"]["waker"])
        assert 0 < longest["wait"]["runnable_ns"] < longest["wait"]["length_ns"] == longest["period"]
        assert (longest["wait"]["waker"]["tid"] is None) == (waker == "timer")
        if waker == "timer":
            assert not functions(longest["wait"]["waker"])


def check_holders(found, printed, prefix=""):
    """Of locks.c and its translations."""
    words = printed.split()
    for length in ("long", "short"):
        waits = waits_in(found, f"{prefix}wait_for_{length}")
        assert weight(waits) / 1e6 == pytest.approx(float(words[words.index(f"wait_for_{length}") + 1]), rel=0.05)
        # On a busy machine a waiter is preempted, or its timed wait ends and the lock is free before it runs.
        blocked = [sample for sample in waits if sample["wait"]["reason"] != "cpu" and not is_woken_by(sample, "timer")]
        assert weight(blocked) > 0.6 * weight(waits)
        held_up = [sample for sample in blocked if sample["wait"]["reason"] == "lock"]
        assert weight(held_up, lambda each: is_woken_by(each, f"{prefix}hold_{length}")) >= 0.9 * weight(blocked)
