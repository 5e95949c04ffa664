"""The bpf engine's stacks and memory. Needs root."""
from measure import CLANG, LOCUS, SHORT, measure, output, show
from record_cost import OUTPUTS, compile_workload, locus_record, percent_whole, recorder_after, run_parts, user_stacks

AFTER_WARM_UP = ["--from", "200ms"]


def depth() -> None:
    measure(locus_record(999, engine="bpf") + [compile_workload("deep"), "2000"], OUTPUTS)
    depths = [sum(frame["function"] == "descend" for frame in stack) if stack[-1]["function"] == "_start" else 0
              for stack in user_stacks(*AFTER_WARM_UP)]
    show("deep 2000: whole, with the exact depth, %", 100 * depths.count(2000) / len(depths), at_least=99)
    measure(locus_record(999, engine="bpf") + CLANG, OUTPUTS)
    show("clang: whole stacks, %", percent_whole(*AFTER_WARM_UP), at_least=99)


def memory() -> None:
    peak = recorder_after(CLANG, locus_record(999, engine="bpf"))[0]
    maps = output([LOCUS, "record", "--engine", "bpf", "-o", "/dev/null", "--", "sh", "-c",
                   "cat /proc/$PPID/fdinfo/* | grep memlock"])
    kernel = sum(int(line.split()[1]) for line in maps.splitlines()) / 2**20
    show("clang: the recorder's peak memory and its kernel maps, MB", peak + kernel, at_most=150,
         detail=f"{kernel:.0f} MB of maps, which the peak counts too")


def short_tasks() -> None:
    whole = {}
    for engine in ("perf", "bpf"):
        measure(locus_record(999, engine=engine) + SHORT, OUTPUTS)
        whole[engine] = percent_whole()
    show("short job: whole stacks, %", whole["bpf"], at_least=whole["perf"] - 0.5,
         detail=f"perf engine: {whole['perf']:.1f}")


if __name__ == "__main__":
    run_parts([depth, memory, short_tasks])
