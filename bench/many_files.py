"""Memory of a report on many files: copies of one profile of g++, and a week's worth of a rotating recording."""
import json
import os
import pathlib

import measure
from measure import LOCUS

WEEK_BYTES = 2 * 10**9


def copies(path: str, count: int) -> str:
    folder = pathlib.Path(f"copies-{count}")
    folder.mkdir()
    for number in range(count):
        os.link(path, folder / f"{number:06}.locus")
    return str(folder)


def main() -> None:
    measure.measure([LOCUS, "record", "-F", "4999", "-o", "g++.locus", "--", *measure.GXX])
    few, many = (measure.measure([LOCUS, "report", copies("g++.locus", count)]) for count in (20, 200))
    measure.show("report of 200 copies of g++, memory over that of 20", many.peak_mb / few.peak_mb, at_most=1.5,
                 detail=f"{many.peak_mb:.0f} MB against {few.peak_mb:.0f} MB")

    # The stacks of copies repeat, as a real week's do not, so there are several recordings.
    folder = pathlib.Path("week")
    folder.mkdir()
    sources = [f"job{number}.locus" for number in range(8)]
    for number, source in enumerate(sources):
        job = measure.CLANG if number % 2 else measure.GXX
        measure.measure([LOCUS, "record", "-F", "9999", "-o", source, "--", *job])
    size = count = 0
    while size < WEEK_BYTES:
        source = sources[count % len(sources)]
        os.link(source, folder / f"{count:06}.locus")
        size, count = size + os.path.getsize(source), count + 1
    week = measure.measure(["sh", "-c", 'exec "$0" report week --format json >week.json', LOCUS])
    samples = json.loads(pathlib.Path("week.json").read_text(encoding="utf-8"))["summary"]["samples"]
    measure.show("report of 2 GB of files, MB", week.peak_mb, at_most=1000,
                 detail=f"{samples:,} samples in {count:,} files, {week.wall:.0f} s")


if __name__ == "__main__":
    main()
