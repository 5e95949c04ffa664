"""Whether the recorder's main thread keeps up with 64 busy CPUs at 999 Hz, on copies of g++'s stacks."""
import json
import os
import statistics

from measure import BUILD, GXX, LOCUS, ROUNDS, output, perf_record, show

CPUS = 64

if __name__ == "__main__":
    output([*perf_record(9999, "replay.data", ["--call-graph", "dwarf,16384", "-m", "64M"]), *GXX])
    runs = [output([str(BUILD / "replay_bench"), "replay.data", str(CPUS)]).split() for _ in range(ROUNDS)]
    os.remove("replay.data")
    for column, what in enumerate(("new samples, from a cold start", "samples that were seen before")):
        shares = [int(run[column]) * CPUS * 999 / 1e9 for run in runs]
        show(f"{CPUS} CPUs, {what}: share of one CPU", statistics.median(shares), at_most=1,
             detail=f"{min(shares):.2f} to {max(shares):.2f}")
    info = json.loads(output([LOCUS, "info", "replayed.locus", "--format", "json"]))
    show("whole stacks among them, %", 100 * info["stacks"]["complete"] / info["samples"], at_least=95)
