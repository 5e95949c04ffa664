"""Fails if an include under src/ goes against the table of folders in docs/contributing.md."""
import pathlib
import re
import sys

ROOT = pathlib.Path(__file__).resolve().parent.parent


def read_table() -> dict[str, set[str]]:
    """Each folder, with those that it may use directly."""
    section = (ROOT / "docs" / "contributing.md").read_text().split("### Folders")[1].split("\n#")[0]
    rows = re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", section, re.MULTILINE)
    return {folder: set(re.findall(r"`([\w/]+)`", uses)) for folder, uses in rows}


def reachable(folder: str, table: dict[str, set[str]]) -> set[str]:
    return {folder}.union(*(reachable(used, table) for used in table[folder]))


def main() -> int:
    table = read_table()
    faults = []
    for source in sorted([*ROOT.glob("src/**/*.h"), *ROOT.glob("src/**/*.cpp")]):
        folder = str(source.parent.relative_to(ROOT / "src"))
        if folder not in table:
            faults.append(f"src/{folder} is not in docs/contributing.md")
            continue
        allowed = reachable(folder, table) | ({"testing"} if "test" in source.stem else set())
        for used in re.findall(r'^#include "([\w/]+)/[\w.]+"', source.read_text(), re.MULTILINE):
            if used not in allowed and not (ROOT / "include" / used).is_dir():
                faults.append(f"{source.relative_to(ROOT)}: {folder} may not use {used}")
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
