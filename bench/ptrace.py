"""The ptrace engine: its cost, its stacks, and its shares beside the perf engine's."""
import collections
import json
import math
import os
import pathlib
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any

from measure import CLANG, LOCUS, SQLITE, WORKLOADS, measure, output, show, show_ratio, take_turns

# The engine is for ordinary users, who cannot raise its priority.
ORDINARY = ["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"] if os.geteuid() == 0 else []
Sample = dict[str, Any]


def recorder(engine: str) -> list[str]:
    return [*ORDINARY, LOCUS, "record", "--engine", engine, "--"]


def build(source: str) -> str:
    program = f"./{pathlib.Path(source).stem}"
    subprocess.run(["gcc", "-O2", "-g", "-pthread", str(WORKLOADS / source), "-o", program], check=True)
    return program


def record(engine: str, command: Sequence[str]) -> list[Sample]:
    measure([*recorder(engine), *command])
    found = map(json.loads, output([LOCUS, "export", "--format", "jsonl"]).splitlines())
    return [sample for sample in found if sample["stack"] != "kernel_only"]


def functions(sample: Sample) -> list[str]:
    return [frame["function"] for frame in sample["frames"] if frame["kind"] != "kernel"]


def cost_of(name: str, job: Sequence[str]) -> None:
    costs = take_turns({"plain": lambda: measure(job), "ptrace": lambda: measure([*recorder("ptrace"), *job])})
    show_ratio(f"ptrace at 999 Hz: wall time of {name} / unprofiled", costs["ptrace"], costs["plain"], 1.12, of="wall")


def cost() -> None:
    cost_of("sqlite", SQLITE)
    cost_of("shares.c", [build("shares.c"), "150"])


def stacks() -> None:
    deep = [sample for sample in record("ptrace", [build("deep.c"), "2000", "500"]) if sample["time_ns"] > 200e6]
    exact = sum(functions(sample).count("descend") == 2000 and functions(sample)[-1] == "_start" for sample in deep)
    show("ptrace: deep 2000, whole with the exact depth", exact / len(deep), at_least=0.99, detail=f"of {len(deep)}")
    if not shutil.which(CLANG[0]):
        return
    clang = [sample for sample in record("ptrace", CLANG) if sample["time_ns"] > 200e6]
    whole = sum("__libc_start_main" in (functions(sample)[-2:][0] or "") for sample in clang)
    show("ptrace: clang, whole", whole / len(clang), at_least=0.99, detail=f"of {len(clang)}")


def shares_of(found: list[Sample], names: Sequence[str]) -> dict[str, float]:
    weights: dict[str, int] = collections.Counter()
    for sample in found:
        weights[next((name for name in functions(sample) if name in names), "")] += sample["period"]
    return {name: weights[name] / sum(weights.values()) for name in names}


def compare(job: str, command: Sequence[str], names: Sequence[str], points: float | None = None) -> None:
    """The largest difference from the perf engine's shares. Without `points`, three standard errors are allowed."""
    reference = record("perf", command)
    expected = shares_of(reference, names)
    for engine in ("ptrace", "bpf"):
        if subprocess.run([*recorder(engine), "true"], capture_output=True, check=False).returncode != 0:
            continue
        found = record(engine, command)
        got = shares_of(found, names)
        largest = max(abs(got[name] - expected[name]) for name in names)
        show(f"{engine}: {job}, points from perf's shares", 100 * largest,
             at_most=points or round(300 * math.sqrt(0.25 / len(found) + 0.25 / len(reference)), 1),
             detail=", ".join(f"{name} {got[name]:.1%} ({expected[name]:.1%})" for name in names))


def shares() -> None:
    traced = build("traced.c")
    compare("frequent short calls", [traced, "calls", "1000"], ["compute", "call_kernel"], points=5)
    compare("shares.c", [build("shares.c"), "100"], ["half", "third", "fifth"])
    compare("two unequal threads", [traced, "unequal", "300"], ["heavy", "light"])
    failures = int(output([*recorder("ptrace"), traced, "epoll", "1000"]).split()[0])
    show("ptrace: EINTR in 1,000 calls of epoll_wait", failures, at_most=0)


if __name__ == "__main__":
    cost()
    stacks()
    shares()
