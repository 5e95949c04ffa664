"""What the benchmarks share: the jobs, the peers, interleaved runs, and the table of results."""
import dataclasses
import os
import pathlib
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

ROOT = pathlib.Path(__file__).resolve().parent.parent
BUILD = pathlib.Path(os.environ.get("LOCUS_BUILD", ROOT / "build")).resolve()
LOCUS = str(BUILD / "locus")
WORKLOADS = ROOT / "tests" / "workloads"
# Single runs differ by a tenth on a shared machine; the median of nine is steady.
ROUNDS = int(os.environ.get("LOCUS_BENCH_ROUNDS", "9"))

SQLITE = ["sqlite3", ":memory:", f".read {WORKLOADS / 'query.sql'}"]
GXX = ["g++", "-O2", "-c", str(WORKLOADS / "compile_me.cpp"), "-o", "/dev/null"]
CLANG = ["clang++", *GXX[1:]]
PYTHON_JOB = ["/usr/bin/python3", "-m", "tabnanny",
              *(os.path.join(os.path.dirname(os.__file__), name) for name in ("asyncio", "email", "unittest", "xml",
                                                                              "encodings", "multiprocessing"))]
TSC = ["node", str(ROOT / "viewer/node_modules/typescript/bin/tsc"), "-p", str(ROOT / "viewer")]
SHORT = ["sh", "-c", "for i in $(seq 600); do sort /etc/services >/dev/null; done"]


def perf_record(hz: int, out: str, stacks: Sequence[str] = ("--call-graph", "dwarf,65528", "-m", "16M")) -> list[str]:
    """By default "perf 64K", the setting at which perf gets whole stacks. stacks=["-g"] is "perf fp"."""
    return ["perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", str(hz), *stacks, "-o", out, "--"]


@dataclasses.dataclass
class Cost:
    """Of a command and all its children."""
    wall: float
    cpu: float
    peak_mb: float  # of the largest process


def measure(command: Sequence[str], remove: Sequence[str] = (), stdin: str = os.devnull) -> Cost:
    """Runs a command with its output discarded, after removing what its last run left."""
    for path in remove:
        pathlib.Path(path).unlink(missing_ok=True)
    with tempfile.TemporaryFile() as errors, open(stdin, "rb") as source:
        start = time.monotonic()
        child = subprocess.Popen(command, stdin=source, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.monotonic() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            errors.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read().decode(errors='replace')}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def take_turns(runs: Mapping[str, Callable[[], Cost]], rounds: int = ROUNDS) -> dict[str, list[Cost]]:
    """The costs of each run, taken in turn and in alternating order."""
    costs: dict[str, list[Cost]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[::-1 if number % 2 else 1]:
            costs[name].append(runs[name]())
    return costs


def interleave(runs: Mapping[str, Callable[[], Cost]], rounds: int = ROUNDS) -> dict[str, Cost]:
    """The median cost of each run."""
    costs = take_turns(runs, rounds)
    return {name: Cost(statistics.median(cost.wall for cost in each), statistics.median(cost.cpu for cost in each),
                       statistics.median(cost.peak_mb for cost in each)) for name, each in costs.items()}


def output(command: Sequence[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True).stdout


def show(what: str, value: float, *, at_most: float | None = None, at_least: float | None = None,
         detail: str = "") -> None:
    """Prints one result beside its target."""
    met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"<= {at_most:g}" if at_most is not None else f">= {at_least:g}" if at_least is not None else ""
    print(f"{what:<62} {value:>9.3f} {target:>9} {'' if met else 'MISSED':<6} {detail}", flush=True)


def show_ratio(what: str, ours: Sequence[Cost], theirs: Sequence[Cost], at_most: float | None = None,
               of: str = "cpu") -> None:
    """The median of the rounds' ratios, with a 95% interval from resampling the rounds."""
    mine, peers = ([getattr(cost, of) for cost in costs] for costs in (ours, theirs))
    ratios = [a / b for a, b in zip(mine, peers)]
    draws = random.Random(1)
    medians = sorted(statistics.median(draws.choices(ratios, k=len(ratios))) for _ in range(1000))
    show(what, statistics.median(ratios), at_most=at_most,
         detail=f"{medians[25]:.3f} to {medians[974]:.3f} in {len(ratios)} rounds; "
                f"{statistics.median(mine):.3f} s and {statistics.median(peers):.3f} s")
