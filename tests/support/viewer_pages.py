"""Writes the pages that viewer/test/viewer.test.ts opens, into the current directory."""
import pathlib
import random

from harness import WORKLOADS, build, locus
from profile_file import Sample, make_profile

MS = 10**6
HOSTILE = "</script><img src=x onerror=alert(1)>\x1b\udcff"


def view(name, samples, **options):
    locus("view", make_profile(samples, f"{name}.locus", **options), "-o", f"{name}.html")


def phase(stack, start, length, pid=7, end="complete"):
    return [Sample(stack.split(), MS, pid, 0, (start + at + 1) * MS, end) for at in range(length)]


def main():
    # One second of CPU time, in which process 7 first parses and then evaluates, and one long wait.
    parsing = phase("main parse read", 0, 500)
    rest = phase("main eval eval read", 500, 300) + phase("main eval", 800, 100)
    rest += phase("worker", 900, 100, pid=8, end="truncated")
    view("plain", parsing + rest + [Sample(["main", "sleep"], 800 * MS, 8, 1, 0)],
         events=["cpu-clock", "off-cpu"])
    # Process 8 holds a lock for 600 ms, for which 7 waits, and then 200 ms more for a CPU. Process 9 is idle.
    locked_out = Sample(["main", "take", "pthread_mutex_lock"], 800 * MS, 7, 1, 0, waker=599, runnable=200 * MS)
    view("waits", [*phase("worker hold", 0, 600, pid=8), locked_out, *phase("main work", 800, 200),
                   Sample(["worker", "usleep"], 400 * MS, 8, 1, 600 * MS),
                   Sample(["pool", "sem_wait"], 1000 * MS, 9, 1, 0)], events=["cpu-clock", "off-cpu"])
    view("hostile", [Sample([HOSTILE, "std::vector<int>::operator[](unsigned long) const"])], image=HOSTILE,
         host=HOSTILE)
    view("deep", [Sample(["f"] * 3000 + ["leaf"])])
    view("empty", [])
    locus("record", "--alloc=64K", "-o", "memory.locus", "--", build("phases.c"))
    locus("view", "memory.locus", "-o", "memory.html")
    make_profile(parsing + rest + phase("main eval", 1000, 400), "slower.locus", build_id="cd" * 20)
    locus("diff", "plain.locus", "slower.locus", "-o", "diff.html")
    write_pages_for_operations()


def write_pages_for_operations():
    chance = random.Random(1)
    names = ["a", "b", "Box<int>::work(int)", "Box<long>::work(long)", "clear(bitmap*)", "it's"]
    view("mixed", [Sample(chance.choices(names, k=chance.randint(1, 7)), MS, 7 + at % 2, 0, at * MS)
                   for at in range(400)])
    view("many", [Sample([f"function{at}"], MS * (4000 - at)) for at in range(3820)])
    # One caller's work triples, another's differs by 2%, and a third's is gone.
    make_profile(phase("main one work", 0, 500) + phase("main two work", 0, 2000) + phase("main old gone", 0, 300),
                 "before.locus")
    make_profile(phase("main one work", 0, 1500) + phase("main two work", 0, 2040), "after.locus",
                 build_id="cd" * 20)
    locus("diff", "before.locus", "after.locus", "-o", "callers.html")
    source = pathlib.Path("shares.c").absolute()
    source.write_text((WORKLOADS / "shares.c").read_text())
    locus("record", "-F", 4000, "-o", "source.locus", "--", build(source), 5)
    locus("view", "source.locus", "-o", "source.html")


if __name__ == "__main__":
    main()
