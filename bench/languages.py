"""How often script frames are right, and what they cost. LOCUS_INTERPRETERS names others than Debian's."""
import functools
import json
import os
import re
import shutil
import statistics
import subprocess
from collections.abc import Sequence

from measure import LOCUS, ROOT, ROUNDS, WORKLOADS, interleave, measure, output, show

SUFFIXES = {"python": "py", "node": "js", "ruby": "rb", "php": "php"}
PYTHON = "/usr/bin/python3"
PROGRAMS = os.environ.get("LOCUS_INTERPRETERS", f"{PYTHON}:/usr/bin/node:/usr/bin/ruby:/usr/bin/php").split(":")
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] * (os.geteuid() == 0)


def script(program: str, name: str) -> list[str]:
    suffix = next(suffix for start, suffix in SUFFIXES.items() if os.path.basename(program).startswith(start))
    return [program, shutil.copy(WORKLOADS / "languages" / f"{name}.{suffix}", ".")]


def record(engine: str, command: Sequence[str], hz: int, pinned: bool = False) -> list[list[str]]:
    """The script's calls in each sample of the main thread, outermost first, from its `main` to its end."""
    locus = [*AS_USER, shutil.copy(LOCUS, ".")] if engine == "perf" else [LOCUS]
    measure([*["taskset", "-c", "0"] * pinned, *locus, "record", "--engine", engine, "-F", str(hz), "--",
             *["taskset", "-c", "1"] * pinned, *command], remove=["profile.locus"])
    found = [json.loads(line) for line in output([LOCUS, "export", "--format", "jsonl"]).splitlines()]
    stacks = [[re.sub(".*#", "", frame["function"] or "?") for frame in reversed(sample["frames"]) if frame["language"]]
              for sample in found if sample["pid"] == sample["tid"]]
    inside = [at for at, stack in enumerate(stacks) if "main" in stack]
    return stacks[inside[0]:inside[-1]]


def check_torn(program: str, engine: str, pinned: bool) -> None:
    stacks = record(engine, [*script(program, "torn"), "4.5"], 4999, pinned)
    named = [stack for stack in stacks if stack and "?" not in stack]
    chains = [[name for name in stack if re.fullmatch("[ab][123]", name)] for stack in named]
    wrong = sum(chain != [f"{chain[0][0]}{link + 1}" for link in range(len(chain))] for chain in chains if chain)
    what = f"{os.path.basename(program)}, {engine}, {'pinned apart' if pinned else 'unpinned'}"
    show(f"{what}: % impossible", 100 * wrong / len(stacks), at_most=0.05, detail=f"{wrong} of {len(stacks):,}")
    show(f"{what}: % with frames, all named", 100 * len(named) / len(stacks), at_least=95 if engine == "perf" else 99)


def check_shares(program: str, engine: str) -> None:
    stacks = record(engine, [*script(program, "shares"), "2"], 4999)
    counts = [sum(name in stack for stack in stacks) for name in ("three", "two", "one")]
    shares = [100 * count / sum(counts) for count in counts]
    show(f"{os.path.basename(program)}, {engine}: points from 50, 33 and 17",
         max(abs(share - 100 * parts / 6) for share, parts in zip(shares, (3, 2, 1))), at_most=3)


def rounds_done(prefix: Sequence[str]) -> int:
    return int(output([*prefix, *script(PYTHON, "shares"), "1.5"]).split()[1])


def check_cost(engine: str, py_spy: str) -> None:
    locus = [LOCUS, "record", "--engine", engine]
    show(f"Python at 999 Hz, {engine}: wall time over the bare run's",
         statistics.median(rounds_done([]) / rounds_done([*locus, "--"]) for _ in range(ROUNDS)), at_most=1.05)
    with subprocess.Popen([*script(PYTHON, "library"), "3600"]) as target:
        attach = ["-p", str(target.pid), "-d", "3"]
        costs = interleave({
            "locus": functools.partial(measure, [*locus, *attach]),
            "py-spy": functools.partial(measure, [py_spy, "record", "--native", "-r", "999", "-o", "out", *attach])}, 3)
        target.kill()
    show(f"Python at 999 Hz, {engine}: CPU over py-spy --native's", costs["locus"].cpu / costs["py-spy"].cpu,
         at_most=0.25, detail=f"{costs['locus'].cpu:.2f} s, {costs['py-spy'].cpu:.2f} s")


if __name__ == "__main__":
    engines = ["bpf"] * (os.geteuid() == 0) + ["perf"]
    for each in PROGRAMS:
        for name in [*engines, "ptrace"]:
            check_torn(each, name, pinned=False)
            check_torn(each, name, pinned=True)
            check_shares(each, name)
    peer = output(["bash", "-c", f"source '{ROOT}/scripts/lib/setup.sh'; conda_env pyspy py-spy"]).strip()
    for name in engines:
        check_cost(name, f"{peer}/bin/py-spy")
