"""What `record --wall` gets right, and what it costs PostgreSQL. Needs root, and Debian's postgresql."""
import collections
import glob
import json
import os
import pathlib
import statistics
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from measure import LOCUS, ROUNDS, WORKLOADS, output, show

AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def names(stack: dict[str, Any] | None) -> str:
    return " ".join(str(frame["function"]) for frame in stack["frames"]) if stack else ""


def check_locks(title: str, command: Sequence[str]) -> None:
    printed = output([LOCUS, "record", "--wall", "--", *command]).split()
    found = [json.loads(line) for line in output([LOCUS, "export", "--format", "jsonl"]).splitlines()]
    waits = [sample for sample in found if "wait" in sample]
    errors, right, measured = [], 0, 0
    for length, milliseconds in (("long", float(printed[1])), ("short", float(printed[4]))):
        mine = [sample for sample in waits if f"wait_for_{length}" in names(sample)]
        total = sum(sample["period"] for sample in mine)
        errors.append(abs(total / 1e6 / milliseconds - 1))
        measured += total
        right += sum(sample["period"] for sample in mine if f"hold_{length}" in names(sample["wait"]["waker"]))
    show(f"{title}: % off the printed waits", 100 * max(errors), at_most=5)
    show(f"{title}: % given to the right holder", 100 * right / measured, at_least=95)
    parked = [sample for sample in waits if sample["wait"]["symbol"] in ("go_a", "go_b", "done")
              or ("Semaphore.acquire" in names(sample) and sample["wait"]["symbol"] != "GIL")]
    show(f"{title}: % of semaphore time called lock", 100 * sum(
        sample["period"] for sample in parked if sample["wait"]["reason"] == "lock") / sum(
        sample["period"] for sample in parked), at_most=0)
    threads = collections.defaultdict(list)
    for sample in found:
        threads[sample["tid"]].append(sample)
    lives = [(sum(each["period"] for each in thread),
              max(each["time_ns"] + each.get("wait", {}).get("length_ns", 0) for each in thread)
              - min(each["time_ns"] for each in thread)) for thread in threads.values()]
    show(f"{title}: worst % between a thread's sum and its life",
         max(100 * abs(total / life - 1) for total, life in lives if life > 500e6), at_most=2)


def check_postgres(tools: str) -> None:
    home = os.path.abspath("postgres")
    os.mkdir(home)
    os.chown(home, 65534, 65534)
    output([*AS_USER, f"{tools}/initdb", "-D", home, "-U", "bench"])
    with subprocess.Popen([*AS_USER, f"{tools}/postgres", "-D", home, "-k", home, "-h", "127.0.0.1", "-p", "5543"],
                          stderr=subprocess.DEVNULL) as server:
        try:
            while not pathlib.Path(home, ".s.PGSQL.5543").exists():
                time.sleep(0.1)
            time.sleep(1)
            pgbench = [f"{tools}/pgbench", "-h", "127.0.0.1", "-p", "5543", "-U", "bench", "postgres"]
            output([*pgbench, "-i", "-s", "1"])

            def throughput() -> float:
                return float(output([*pgbench, "-c", "8", "-T", "5"]).split("tps = ")[1].split()[0])

            ratios = []
            for _ in range(ROUNDS):
                bare = throughput()
                with subprocess.Popen([LOCUS, "record", "--wall", "-p", str(server.pid)],
                                      stderr=subprocess.DEVNULL) as recorder:
                    time.sleep(0.5)
                    ratios.append(throughput() / bare)
                    recorder.terminate()
            show("pgbench -s 1 -c 8: throughput over that alone", statistics.median(ratios), at_least=0.9)
        finally:
            server.terminate()


def main() -> None:
    output(["cc", "-O2", "-g", "-pthread", str(WORKLOADS / "locks.c"), "-o", "locks"])
    output(["javac", "-d", ".", str(WORKLOADS / "Locks.java")])
    check_locks("locks.c", ["./locks", "200"])
    for kind in ("monitor", "reentrant"):
        check_locks(f"Locks.java, {kind}", ["java", "-cp", ".", "Locks", kind, "200"])
    check_locks("locks.py", ["/usr/bin/python3", str(WORKLOADS / "locks.py"), "200"])
    for server in glob.glob("/usr/lib/postgresql/*/bin/postgres")[:1]:
        check_postgres(os.path.dirname(server))


if __name__ == "__main__":
    main()
