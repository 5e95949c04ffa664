"""What whole stacks cost: the CPU time of recorder and job over that with perf fp, which is the floor. Needs root."""
import functools

from measure import CLANG, GXX, PYTHON_JOB, SQLITE, TSC, Cost, measure, perf_record, show, show_ratio, take_turns
from record_cost import OUTPUTS, info, locus_record, run_parts


def compare(name: str, job: list[str], hz: int, targets: dict[str, float]) -> None:
    lost: list[float] = []
    in_kernel: list[float] = []

    def record(engine: str) -> Cost:
        cost = measure(locus_record(hz, engine=engine) + job, OUTPUTS)
        counts = info()
        lost.append(100 * counts["lost"] / counts["samples"])
        if engine == "bpf":
            in_kernel.append(100 * counts["unwound_in_kernel"] / counts["samples"])
        return cost

    runs = {engine: functools.partial(record, engine) for engine in targets}
    costs = take_turns({"fp": lambda: measure(perf_record(hz, "perf.data", ["-g"]) + job, OUTPUTS), **runs})
    for engine, target in targets.items():
        show_ratio(f"{name} at {hz:,} Hz, {engine}: CPU over perf fp's", costs[engine], costs["fp"], target)
    show(f"{name}: lost in the worst run, %", max(lost), at_most=0.01)
    show(f"{name}: finished in the kernel in the worst run, %", min(in_kernel))


def sqlite() -> None:
    compare("sqlite", SQLITE, 9999, {"bpf": 1.02, "perf": 1.05})


def gxx() -> None:
    compare("g++", GXX, 9999, {"bpf": 1.03, "perf": 1.08})


def clang() -> None:
    compare("clang", CLANG, 9999, {"bpf": 1.03})


def python() -> None:
    compare("Python", PYTHON_JOB, 4999, {"bpf": 1.10})


def node() -> None:
    compare("Node", TSC, 4999, {"bpf": 1.10})


if __name__ == "__main__":
    run_parts([sqlite, gxx, clang, python, node])
