"""What recording and reporting cost, beside perf, and how good the result is."""
import collections
import functools
import json
import os
import shutil
import sys
from collections.abc import Callable
from typing import Any

from measure import GXX, LOCUS, SHORT, SQLITE, WORKLOADS, measure, output, perf_record, show, show_ratio, take_turns

OUTPUTS = ["p.locus", "p.locus.old", "perf.data", "perf.data.old"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []


def locus_record(hz: int, locus: str = LOCUS, engine: str = "auto") -> list[str]:
    return [locus, "record", "--engine", engine, "-F", str(hz), "-o", "p.locus", "--"]


def as_ordinary_user(hz: int) -> list[str]:
    return NOBODY + locus_record(hz, os.path.abspath(shutil.copy(LOCUS, ".")))


def info() -> Any:
    return json.loads(output([LOCUS, "info", "p.locus", "--format", "json"]))


def user_stacks(*filters: str) -> list[list[Any]]:
    """Of each sample that has one, leaf first."""
    samples = map(json.loads, output([LOCUS, "export", "p.locus", "--format", "jsonl", *filters]).splitlines())
    return [[frame for frame in sample["frames"] if frame["kind"] != "kernel"]
            for sample in samples if sample["stack"] != "kernel_only"]


@functools.cache
def entry_point(image: str) -> int:
    return int(output(["readelf", "-h", image]).split("Entry point address:")[1].split()[0], 16)


def percent_whole(*filters: str) -> float:
    """A stack is whole if its outermost frame is in the few instructions at its image's entry point."""
    roots = [stack[-1] for stack in user_stacks(*filters)]
    return 100 * sum(1 for root in roots if root["vma"] and root["image"].startswith("/")
                     and 0 <= int(root["vma"], 16) - entry_point(root["image"]) < 80) / len(roots)


def compile_workload(name: str) -> str:
    output(["cc", "-O2", "-g", str(WORKLOADS / f"{name}.c"), "-o", name])
    return os.path.abspath(name)


def quality() -> None:
    for name, job, most_bytes in (("sqlite", SQLITE, 20), ("g++", GXX, 22)):
        measure(locus_record(999, engine="perf") + job, OUTPUTS)
        show(f"{name}: whole stacks, %", percent_whole(), at_least=99)
        show(f"{name}: bytes a sample", os.path.getsize("p.locus") / info()["samples"], at_most=most_bytes)
    measure(locus_record(999) + [compile_workload("shares"), "200"], OUTPUTS)
    leaves = collections.Counter(stack[0]["function"] for stack in user_stacks())
    for function, expected in (("half", 50), ("third", 30), ("fifth", 20)):
        show(f"shares.c: {function}, % (truth {expected})", 100 * leaves[function] / leaves.total())


def start_up() -> None:
    costs = take_turns({"locus": lambda: measure(locus_record(999) + ["true"], OUTPUTS),
                        "perf": lambda: measure(perf_record(999, "perf.data") + ["true"], OUTPUTS)})
    show_ratio("record -- true: time, over perf's", costs["locus"], costs["perf"], 0.3, of="wall")


def report() -> None:
    measure(perf_record(999, "perf.data") + GXX, OUTPUTS)
    measure(locus_record(999) + GXX)
    costs = take_turns({"locus": lambda: measure([LOCUS, "report", "p.locus"]),
                        "perf": lambda: measure(["perf", "report", "--stdio", "--no-inline"])})
    show_ratio("report on g++: time, over perf report --no-inline's", costs["locus"], costs["perf"], 0.01, of="wall")


def recorder_after(job: list[str], prefix: list[str]) -> tuple[float, int, float]:
    """The recorder's peak megabytes, descriptors and CPU seconds, as its command sees them after the job."""
    look = '"$@"; sleep 0.3; grep VmHWM /proc/$PPID/status; ls /proc/$PPID/fd | wc -l; cat /proc/$PPID/task/*/schedstat'
    measure(["true"], OUTPUTS)
    peak, descriptors, *threads = output(prefix + ["sh", "-c", look, "sh", *job]).splitlines()
    return int(peak.split()[1]) / 1024, int(descriptors), sum(int(line.split()[0]) for line in threads) / 1e9


def memory() -> None:
    show("g++: the recorder's peak memory, MB", recorder_after(GXX, locus_record(999))[0], at_most=100)
    measure(as_ordinary_user(999) + ["sqlite3", ":memory:"], OUTPUTS, stdin=str(WORKLOADS / "query.sql"))
    show("sqlite at 999 Hz, ordinary user: lost samples", info()["lost"], at_most=0)


def short_tasks() -> None:
    job = ["bash", "-c", SHORT[2] + "; times"]
    for who, prefix in (("root", locus_record(999)), ("ordinary user", as_ordinary_user(999))):
        measure(["true"], OUTPUTS)
        seconds = sum(float(time.rstrip("s").split("m")[1]) for time in output(prefix + job).split())
        sampled = info()["samples"] / 999
        if who == "root":
            show("short job, root: samples, % of those due", 100 * sampled / seconds, at_least=90)
            show("short job, root: whole stacks, %", percent_whole(), at_least=97)
        else:
            show(f"short job, {who}: sampled and unsampled, % of CPU time",
                 100 * (sampled + info()["unsampled_ns"] / 1e9) / seconds, at_least=90, at_most=110)


def many_processes() -> None:
    program = compile_workload("lifecycle")
    for count in (20_000, 200_000):
        peak, descriptors, _ = recorder_after([program, "spawn", str(count)], locus_record(999))
        show(f"{count:,} short processes: mapping events lost", info()["lost_records"], at_most=0,
             detail=f"peak {peak:.0f} MB, {descriptors} descriptors")


def many_mappings() -> None:
    program = compile_workload("lifecycle")
    few, many = (recorder_after([program, "mappings", program, str(count)], locus_record(999))[2]
                 for count in (5_000, 50_000))
    show("50,000 mappings: the recorder's CPU, over that for 5,000", many / few, at_most=12,
         detail=f"{many:.2f} s and {few:.2f} s")


PARTS: list[Callable[[], None]] = [quality, start_up, report, memory, short_tasks, many_processes, many_mappings]


def run_parts(parts: list[Callable[[], None]]) -> None:
    """All, or those named on the command line."""
    for part in parts:
        if len(sys.argv) == 1 or part.__name__ in sys.argv:
            part()


if __name__ == "__main__":
    run_parts(PARTS)
