"""An always-on recorder beside a busy cgroup, for LOCUS_SOAK_MINUTES (20). Needs root."""
import contextlib
import dataclasses
import json
import os
import pathlib
import shlex
import statistics
import subprocess
import time
from collections.abc import Iterator

from java import write_sources
from measure import CLANG, GXX, LOCUS, PYTHON_JOB, SHORT, TSC, WORKLOADS, output, show

MINUTES = float(os.environ.get("LOCUS_SOAK_MINUTES", "20"))
READINGS_A_MINUTE = 12


@dataclasses.dataclass
class Reading:
    megabytes: float  # resident, with mapped files, rings and the bpf engine's tables
    descriptors: int
    own_seconds: float
    watched_seconds: float


@contextlib.contextmanager
def busy_cgroup() -> Iterator[pathlib.Path]:
    """Compilers, Python and Node in one loop, JVMs in another, and a hundred short processes a second in a third."""
    output(["javac", "-d", ".", *map(str, WORKLOADS.glob("*.java"))])
    loops = [f"{shlex.join(GXX)}; {shlex.join(CLANG)} -w; {SHORT[2]}; {shlex.join(PYTHON_JOB)}; {shlex.join(TSC)}",
             f"javac -d . {shlex.join(write_sources())}; java Words 2000; java Hot 20; java Churn 5 50",
             "for i in $(seq 10); do ls / >/dev/null; done; sleep 0.1"]
    cgroup = pathlib.Path(output(["findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"]).split()[0], f"soak-{os.getpid()}")
    cgroup.mkdir()
    shells = [subprocess.Popen(["sh", "-c", f"echo $$ >{cgroup}/cgroup.procs; while :; do {loop}; done"],
                               stdout=subprocess.DEVNULL) for loop in loops]
    try:
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        for shell in shells:
            shell.wait()
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            time.sleep(0.1)
        cgroup.rmdir()


def read(pid: int, cgroup: pathlib.Path) -> Reading:
    process = pathlib.Path(f"/proc/{pid}")
    return Reading(int((process / "status").read_text().split("VmRSS:")[1].split()[0]) / 1024,
                   len(os.listdir(process / "fd")),
                   sum(int(path.read_text().split()[0]) for path in process.glob("task/*/schedstat")) / 1e9,
                   int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6)


def main() -> None:
    readings = []
    with busy_cgroup() as cgroup, subprocess.Popen(
            [LOCUS, "record", "--cgroup", str(cgroup), "-F", "19", "--rotate", "1m", "-o", "soak"]) as recorder:
        for _ in range(int(MINUTES * READINGS_A_MINUTE)):
            time.sleep(60 / READINGS_A_MINUTE)
            readings.append(read(recorder.pid, cgroup))
        recorder.terminate()

    # The first quarter is the warm-up. "Level" compares the last quarter with the second.
    quarter = len(readings) // 4
    early, late = readings[quarter:2 * quarter], readings[-quarter:]
    show("soak: resident memory at its highest, MB", max(each.megabytes for each in readings), at_most=64)
    for what in ("megabytes", "descriptors"):
        first, last = (statistics.median(getattr(each, what) for each in span) for span in (early, late))
        show(f"soak: {what}, last quarter over second", last / first, at_most=1.1, detail=f"{last:.0f} and {first:.0f}")
    info = json.loads(output([LOCUS, "info", "soak", "--format", "json"]))
    show("soak: samples and events lost", info["lost"] + info["lost_records"], at_most=0,
         detail=f"{info['samples']} samples, {info['stacks']['complete']} whole, {info['engine']} engine")
    own = readings[-1].own_seconds - early[0].own_seconds
    watched = readings[-1].watched_seconds - early[0].watched_seconds
    show("soak: the recorder's CPU after warm-up, % of the cgroup's", 100 * own / watched, at_most=0.2,
         detail=f"{own:.2f} s and {watched:.0f} s")


if __name__ == "__main__":
    main()
