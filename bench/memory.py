"""What `record --alloc` gets right and what it costs, beside heaptrack. LOCUS_JAVA names another JVM than Debian's."""
import functools
import glob
import json
import os
from collections.abc import Sequence
from typing import Any

from measure import GXX, LOCUS, SQLITE, WORKLOADS, interleave, measure, output, show

RECORD = [LOCUS, "record", "--alloc", "--"]
JAVA = [os.environ.get("LOCUS_JAVA", "java"), "-cp", ".", "Allocs"]


def section(event: str) -> Any:
    return json.loads(output([LOCUS, "report", "--format", "json", "-e", event]))["events"][0]


def check_shares(title: str, sites: Sequence[str], total: int, points: int) -> None:
    shown = section("alloc")
    shares = {row["function"]: row["total_percent"] for row in shown["rows"]}
    show(f"{title}: points from 50, 33 and 17",
         max(abs(shares[site] - 100 * parts / 6) for site, parts in zip(sites, (3, 2, 1))), at_most=points)
    show(f"{title}: % off the total bytes", 100 * abs(shown["weight"] / total - 1), at_most=5)
    events = json.loads(output([LOCUS, "info", "--format", "json"]))["events"]
    show(f"{title}: % whole stacks", next(each["whole_percent"] for each in events if each["name"] == "alloc"),
         at_least=99)


def check_errors(runs: int = 100) -> None:
    within = {"live": 0, "peak": 0}
    for _ in range(runs):
        leaked = int(output([*RECORD, "./allocs"]).split()[-1])
        for event, truth in (("live", leaked), ("peak", leaked + 2**24)):
            shown = section(event)
            within[event] += abs(shown["weight"] - truth) <= shown["error"]
    for event, count in within.items():
        show(f"allocs.c: % of runs with {event} within the printed error", 100 * count / runs, at_least=95)


def check_cost(title: str, command: Sequence[str], target: float, has_peer: bool = True) -> None:
    prefixes: dict[str, list[str]] = {"bare": [], "locus": RECORD, "cpu": [LOCUS, "record", "--"]}
    costs = interleave({name: functools.partial(measure, [*prefix, *command], ["profile.locus"])
                        for name, prefix in prefixes.items()})
    detail = f"without --alloc {costs['cpu'].cpu / costs['bare'].cpu:.2f}"
    if has_peer:
        peer = measure(["heaptrack", "-o", "trace", *command], glob.glob("trace*"))
        detail += f"; heaptrack {peer.cpu / costs['bare'].cpu:.1f}"
    show(f"{title}: CPU over the bare program's", costs["locus"].cpu / costs["bare"].cpu, at_most=target, detail=detail)


def main() -> None:
    output(["cc", "-O2", "-g", str(WORKLOADS / "allocs.c"), "-o", "allocs"])
    output(["javac", "-d", ".", str(WORKLOADS / "Allocs.java")])
    output([*RECORD, "./allocs"])
    check_shares("allocs.c", ["small_site", "medium_site", "leaky_site"], 400000 * 6144, 3)
    check_errors()
    counted = int(output([*RECORD, *JAVA]).split()[3])
    check_shares("Allocs.java", ["Allocs.bytesSite", "Allocs.nodeSite", "Allocs.leakySite"], counted, 4)
    check_cost("sqlite", SQLITE, 1.05)
    check_cost("g++", GXX, 1.05, has_peer=False)  # heaptrack follows no child
    check_cost("allocs.c, 4,000,000 rounds", ["./allocs", "4000000"], 1.5)
    check_cost("Allocs.java", JAVA, 1.15, has_peer=False)


if __name__ == "__main__":
    main()
