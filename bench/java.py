"""What recording Java costs, and how much of it the bpf engine finishes in the kernel.

It runs on each JDK in LOCUS_JDKS, separated by colons, or else on the one on the PATH.
"""
import functools
import json
import os
import pathlib

from measure import LOCUS, WORKLOADS, measure, output, show, show_ratio, take_turns

HZ = 999
PACKAGES = 20


def write_sources() -> list[str]:
    """javac is a hard case: its stacks are deep, and its code is being compiled all the while."""
    paths = []
    for number in range(PACKAGES):
        for source in WORKLOADS.glob("*.java"):
            path = pathlib.Path(f"p{number}", source.name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"package p{number};\n{source.read_text()}")
            paths.append(str(path))
    return paths


def recorder(*options: str) -> list[str]:
    return [LOCUS, "record", "-F", str(HZ), "-o", "java.locus", *options, "--"]


def compare(what: str, job: list[str], at_most: float | None) -> None:
    commands = {"locus": recorder() + job, "bare": job}
    costs = take_turns({name: functools.partial(measure, command, remove=["java.locus.old"])
                        for name, command in commands.items()})
    show_ratio(f"{what}: CPU over the bare run's", costs["locus"], costs["bare"], at_most)
    info = json.loads(output([LOCUS, "info", "java.locus", "--format", "json"]))
    # The compilers' and the collector's threads are native code, so the Java samples are charged with all the rest.
    lines = output([LOCUS, "export", "java.locus", "--format", "jsonl"]).splitlines()
    in_java = sum('"language":"java"' in line for line in lines)
    show(f"{what}: Java samples finished in the kernel, at least %",
         100 * (1 - (info["samples"] - info["unwound_in_kernel"]) / in_java), at_least=90,
         detail=f"{100 * info['unwound_in_kernel'] / info['samples']:.1f}% of all samples")


def check_depth(version: str, java: str) -> None:
    measure([*recorder(), java, "-Xint", "-cp", ".", "Deep", "3000"])
    stacks = [line.rsplit(" ", 1) for line in output([LOCUS, "export", "java.locus", "--format", "folded",
                                                      "--focus", "Deep.down"]).splitlines()]
    whole = sum(int(count) for stack, count in stacks if "start_thread" in stack and "Deep.main" in stack)
    show(f"Deep 3000 on {version}: whole stacks, %", 100 * whole / sum(int(count) for _, count in stacks), at_least=99)


def main() -> None:
    sources = write_sources()
    folders = [f"{prefix}/bin/" for prefix in os.environ.get("LOCUS_JDKS", "").split(":") if prefix]
    for tools in folders or [""]:
        version = output(["sh", "-c", '"$0" -version 2>&1', f"{tools}javac"]).split()[-1]
        output([f"{tools}javac", "-d", ".", str(WORKLOADS / "Words.java"), str(WORKLOADS / "Deep.java")])
        compare(f"Words on {version}", [f"{tools}java", "-cp", ".", "Words", "800"], None)
        compare(f"javac on {version}", [f"{tools}javac", "-d", ".", *sources], 1.10)
        check_depth(version, f"{tools}java")


if __name__ == "__main__":
    main()
