"""locus sql on a million samples of g++, with loading."""
import measure
from large_profile import count_samples, large_profile

QUERIES = {
    "by thread name": "SELECT comm, count(*), sum(weight) FROM samples GROUP BY 1",
    "self by function": "SELECT function, sum(weight) FROM samples JOIN frames USING(stack) WHERE depth = 0 GROUP BY 1",
    "total by function": "SELECT function, total FROM functions",
    "the same by a join": "SELECT function, sum(weight) "
                          "FROM (SELECT stack, sum(weight) AS weight FROM samples GROUP BY 1) "
                          "JOIN frames USING(stack) WHERE outermost GROUP BY 1"}


def main() -> None:
    profile = large_profile()
    frames = measure.output([measure.LOCUS, "sql", "SELECT count(*) FROM frames", profile]).split()[1]
    for name, query in QUERIES.items():
        command = [measure.LOCUS, "sql", query, profile]
        measure.show(f"sql, {name}, seconds", sorted(measure.measure(command).wall for _ in range(3))[1], at_most=2,
                     detail=f"{count_samples(profile):,} samples, {int(frames):,} frames")


if __name__ == "__main__":
    main()
