"""Tells a test whose programs were kept from the CPU from one whose samples went missing.

The figures are the kernel's, not locus's: the CPU time of the test's children, and the machine's idle time.
"""
import os
import resource
import time

# With more idle time than this, a program that wanted a CPU had one.
MOST_IDLE_WHEN_BUSY = 0.2


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def idle_seconds_per_cpu():
    with open("/proc/stat", encoding="ascii") as stat:
        idle, waiting_for_disk = map(int, stat.readline().split()[4:6])
    return (idle + waiting_for_disk) / os.sysconf("SC_CLK_TCK") / os.cpu_count()


def slowdown(wall, cpu, idle):
    """How many times more CPU the programs could have used on a quiet machine."""
    return 1 if idle > MOST_IDLE_WHEN_BUSY * wall else max(1, wall / max(cpu, 0.001))


class CpuSupply:
    """From restart() until now."""

    def __init__(self):
        self.restart()

    @staticmethod
    def clocks():
        return time.monotonic(), children_cpu_seconds(), idle_seconds_per_cpu()

    def restart(self):
        self.start = self.clocks()

    def slowdown(self):
        return slowdown(*(now - then for now, then in zip(self.clocks(), self.start)))


OF_THIS_TEST = CpuSupply()
