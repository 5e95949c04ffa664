"""The gates of locus diff on real runs of shares.c: false alarms, and how often they catch a slowdown."""
import pathlib
import subprocess

import measure
from measure import LOCUS

PAIRS = 20
ROUNDS = 100


def build(name: str, fifth: int) -> str:
    source = (measure.WORKLOADS / "shares.c").read_text().replace("SPIN(2)", f"SPIN({fifth})")
    pathlib.Path(f"{name}.c").write_text(source)
    measure.measure(["gcc", "-O2", "-g", f"-I{measure.WORKLOADS}", f"{name}.c", "-o", name])
    return f"./{name}"


def record(out: str, program: str, rounds: int = ROUNDS) -> str:
    measure.measure([LOCUS, "record", "-o", out, "--", program, str(rounds)], remove=[out])
    return out


def fails(before: str, after: str, *gate: str) -> bool:
    status = subprocess.run([LOCUS, "diff", before, after, *gate], capture_output=True).returncode
    if status not in (0, 3):
        raise SystemExit(f"locus diff exited with {status}")
    return status == 3


def main() -> None:
    plain, doubled = build("plain", 2), build("doubled", 4)
    gates = {"--fail-above 5": ("`fifth` doubled", "doubled.locus"),
             "--fail-total-above 10": ("30% more work", "longer.locus"),
             "--fail-total-above 10 --focus half": ("30% more work", "longer.locus")}
    alarms, caught = dict.fromkeys(gates, 0), dict.fromkeys(gates, 0)
    for _ in range(PAIRS):
        before, equal = record("before.locus", plain), record("equal.locus", plain)
        record("doubled.locus", doubled)
        record("longer.locus", plain, ROUNDS * 13 // 10)
        for gate in gates:
            alarms[gate] += fails(before, equal, *gate.split())
            caught[gate] += fails(before, gates[gate][1], *gate.split())
    for gate in gates:
        measure.show(f"{gate}: false alarms of {PAIRS}", alarms[gate], at_most=1)
        measure.show(f"{gate}: {gates[gate][0]} caught", caught[gate], at_least=PAIRS)


if __name__ == "__main__":
    main()
