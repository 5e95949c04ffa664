"""An hour of simulated hosts at 19 Hz, pushed to two ClickHouse shards on loopback and read back."""
import concurrent.futures
import importlib
import json
import os
import statistics
import sys
import time
from typing import Any

import measure
from measure import LOCUS, WORKLOADS

HOSTS = int(os.environ.get("LOCUS_BENCH_HOSTS", "1000"))
SAMPLES_AN_HOUR = 19 * 3600
# Each host draws its stacks from a profile of one of these.
SERVICES = {"gcc": measure.GXX, "clang": measure.CLANG, "sqlite": measure.SQLITE,
            "python": [sys.executable, "-Xpycache_prefix=pycache", "-m", "compileall", "-fq", "/usr/lib/python3.11"],
            "javac": ["javac", "-d", "classes", *map(str, WORKLOADS.glob("*.java"))]}
START = (int(time.time()) // 3600 - 2) * 3600


def push_host(url: str, number: int) -> None:
    service = list(SERVICES)[number % len(SERVICES)]
    path = f"host-{number}.locus"
    measure.measure([str(measure.BUILD / "fleet_host"), f"{service}.locus", path, str(number), str(START)])
    measure.measure([LOCUS, "push", url, path, "--label", f"service={service}", "--max-size", "8M"])
    os.remove(path)


def time_report(what: str, url: str, samples: int, flags: list[str], target: float | None = None) -> None:
    summary = json.loads(measure.output([LOCUS, "report", url, *flags, "--format", "json", "-n", "1"]))["summary"]
    if summary["samples"] != samples:
        raise SystemExit(f"{what}: {summary['samples']} samples, and {samples} were sent")
    costs = [measure.measure([LOCUS, "report", url, *flags]) for _ in range(min(measure.ROUNDS, 5))]
    measure.show(f"{what}, seconds", statistics.median(cost.wall for cost in costs), at_most=target,
                 detail=f"the reader took {costs[0].cpu:.2f} s of CPU and {costs[0].peak_mb:.0f} MB")


def wait_until_settled(shards: list[Any]) -> None:
    """An hour of rows has come in minutes, so merges and the disk are still behind."""
    quiet_seconds = 0
    while quiet_seconds < 20:
        os.sync()
        time.sleep(1)
        is_merging = any(shard.ask("SELECT count() FROM system.merges") != "0" for shard in shards)
        quiet_seconds = 0 if is_merging else quiet_seconds + 1


def main() -> None:
    sys.path.append(str(measure.ROOT / "tests" / "support"))
    clickhouse = importlib.import_module("clickhouse")
    for service, command in SERVICES.items():
        measure.measure([LOCUS, "record", "-F", "4999", "-o", f"{service}.locus", "--", *command])
    with clickhouse.servers(".", 2) as shards:
        url = shards[0].url("profiles")
        for shard in shards:
            measure.measure([LOCUS, "push", shard.url("profiles"), "--cluster", clickhouse.CLUSTER, "--create"])
        began = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            list(pool.map(push_host, [url] * HOSTS, range(HOSTS)))
        stacks = int(shards[0].ask("SELECT uniqExact(id) FROM profiles.all_stacks"))
        entries = int(shards[0].ask("SELECT sum(length(stacks)) FROM profiles.all_samples"))
        measure.show("making and pushing a host's hour, seconds", (time.monotonic() - began) / HOSTS,
                     detail=f"{HOSTS:,} hosts, {stacks:,} distinct stacks, {entries:,} sums")
        wait_until_settled(shards)
        size = sum(int(shard.ask("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")) for shard in shards)
        measure.show("bytes on the server for a sample", size / HOSTS / SAMPLES_AN_HOUR, at_most=10)
        time_report("a report of all", url, HOSTS * SAMPLES_AN_HOUR, [], 3)
        minute = ["--since", f"@{START + 600}", "--until", f"@{START + 660}"]
        time_report("a report of one host's minute", url, 19 * 60, ["--host", "host-0", *minute], 0.3)
        time_report("a report of all hosts' minute", url, HOSTS * 19 * 60, minute)


if __name__ == "__main__":
    main()
