"""What a process that is large in one way costs, over the same program when it is small."""
import functools
import json
import os
import subprocess

from measure import LOCUS, WORKLOADS, interleave, measure, output, show


def build(name: str) -> str:
    subprocess.run(["gcc", "-O2", "-g", "-pthread", str(WORKLOADS / f"{name}.c"), "-o", name], check=True)
    return f"./{name}"


def crowd(engine: str, kind: str, count: int, at_most: float) -> None:
    command = [LOCUS, "record", "--engine", engine, "--", build("crowd"), kind]
    costs = interleave({str(size): functools.partial(measure, [*command, str(size)]) for size in (10, count)})
    few, many = costs["10"].cpu, costs[str(count)].cpu
    show(f"{engine}: CPU of recorder and target with {count:,} {kind} / with 10", many / few, at_most=at_most,
         detail=f"{many:.2f} s, {few:.2f} s")


def large_perf_map() -> None:
    cost = measure([LOCUS, "record", "-F", "4000", "--", build("big_map"), "1900000"])
    show("samples lost at 4 kHz beside a perf map of 1.9 million lines",
         json.loads(output([LOCUS, "info", "--format", "json"]))["lost"], at_most=0, detail=f"{cost.peak_mb:.0f} MB")


def attached_to_forks(engine: str) -> None:
    with subprocess.Popen([build("forker")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        assert server.stdin and server.stdout
        server.stdout.readline()
        # The command runs once sampling has started: it lets the server go, and waits for its answer.
        subprocess.run(
            [LOCUS, "record", "--engine", engine, "-p", str(server.pid), "--", "sh", "-c", "echo; head -n 1 >answer"],
            stdin=server.stdout, stdout=server.stdin, stderr=subprocess.DEVNULL, check=True)
    sampled = sum(json.loads(line)["period"] for line in output([LOCUS, "export", "--format", "jsonl"]).splitlines())
    unsampled = json.loads(output([LOCUS, "info", "--format", "json"]))["unsampled_ns"]
    with open("answer", encoding="ascii") as file:
        share = (sampled + unsampled) / 1e9 / float(file.read())
    show(f"{engine}: -p on forker.c, time in any count / its own figure", share, at_least=0.9, at_most=1.1)


if __name__ == "__main__":
    crowd("ptrace", "threads", 2500, 1.5)
    crowd("ptrace", "mappings", 10000, 1.5)
    for name in ["bpf"] * (os.geteuid() == 0) + ["perf", "ptrace"]:
        crowd(name, "spawns", 3000, 2)
        attached_to_forks(name)
    large_perf_map()
