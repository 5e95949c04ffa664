"""Builds Duktape, records it, builds it again with the profile, and counts its instructions on another input."""
import re
import subprocess

import measure
from measure import LOCUS, WORKLOADS

DUKTAPE = "/usr/share/duktape"
FLAGS = ["-O2", "-gline-tables-only", "-gdwarf-4", "-fdebug-info-for-profiling", f"-I{DUKTAPE}"]
# One script, with a seed and a number of rounds.
TRAINING = [str(WORKLOADS / "mixed_work.js"), "1", "60"]
OTHER_SEED = [str(WORKLOADS / "mixed_work.js"), "2", "3"]
OTHER_SCRIPT = [str(WORKLOADS / "other_work.js"), "2", "3"]


def build(name: str, *flags: str) -> str:
    sources = [f"{DUKTAPE}/duktape.c", str(WORKLOADS / "duktape_host.c")]
    subprocess.run(["clang", *FLAGS, *flags, *sources, "-lm", "-o", name], check=True)
    return f"./{name}"


def count_instructions(command: list[str]) -> tuple[int, str]:
    """With what the program printed."""
    done = subprocess.run(["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out", *command],
                          check=True, capture_output=True, text=True)
    return int(re.findall(r"Collected : (\d+)", done.stderr)[0]), done.stdout


def main() -> None:
    plain = build("plain")
    measure.measure([LOCUS, "record", "-F", "4999", "-o", "duktape.locus", "--", plain, *TRAINING])
    export = measure.measure([LOCUS, "export", "duktape.locus", "--format", "llvm-sample", "-o", "duktape.prof"])
    measure.show("export --format llvm-sample, seconds", export.wall)
    guided = build("guided", "-fprofile-sample-use=duktape.prof", "-mllvm", "-sample-profile-use-profi")
    for what, arguments, target in ("another seed", OTHER_SEED, 10), ("another script", OTHER_SCRIPT, None):
        before, expected = count_instructions([plain, *arguments])
        after, printed = count_instructions([guided, *arguments])
        if printed != expected:
            raise SystemExit("the two builds print different results")
        measure.show(f"fewer instructions on {what}, %", 100 * (1 - after / before), at_least=target,
                     detail=f"{after:,} against {before:,}")


if __name__ == "__main__":
    main()
