"""locus sql, against report, the jsonl export and Python's own SQLite."""
import collections
import csv
import io
import json
import sqlite3

import pytest

from harness import build, locus, record
from profile_file import Sample, make_profile

pytestmark = pytest.mark.usefixtures("work")


def query(statement, *arguments):
    return json.loads(locus("sql", statement, "--format", "json", *arguments).stdout)


def test_the_tables_have_what_jsonl_has_and_the_kept_database_is_the_same():
    found = record("--", build("inlines.cpp", cc="g++"), 200)
    statement = ("SELECT time_ns, event, weight, pid, tid, comm, depth, function, file, line, language "
                 "FROM samples JOIN frames USING(stack)")
    expected = collections.Counter(
        (*(sample[key] for key in ("time_ns", "event", "period", "pid", "tid", "comm")), depth,
         *(frame.get(key) for key in ("function", "file", "line", "language")))
        for sample in found for depth, frame in enumerate(sample["frames"]))

    def plain(rows):
        return collections.Counter((*row[:7], row[7] and row[7].split("@0x")[0], *row[8:]) for row in rows)
    assert len(found) > 20 and plain(tuple(row.values()) for row in query(statement)) == expected
    locus("sql", "CREATE TABLE mine AS SELECT count(*) AS n FROM samples", "-o", "kept.db")
    database = sqlite3.connect("kept.db")
    assert plain(database.execute(statement)) == expected
    assert database.execute("SELECT n FROM mine").fetchall() == [(len(found),)]
    for everything in ("SELECT * FROM frames ORDER BY stack, depth", "SELECT * FROM functions"):
        assert database.execute(everything).fetchall() == [tuple(row.values()) for row in query(everything)]
    sums = "SELECT function, image, sum(weight) FROM samples JOIN frames USING(stack) WHERE outermost GROUP BY 1, 2"
    assert set(database.execute(sums)) == set(database.execute("SELECT function, image, total FROM functions"))


@pytest.mark.parametrize("flags", [[], ["--hide", "b", "--exclude", "d"], ["--pid", 8], ["profile.locus"] * 2])
def test_totals_equal_those_of_report(flags):
    stacks = ["abab", "abc", "aa", "ad", ""] * 3
    make_profile([Sample(list(stack), 10 + at, 7 + at % 2) for at, stack in enumerate(stacks)])
    report = json.loads(locus("report", "--format", "json", *flags).stdout)["events"][0]["rows"]
    for column, condition in ("self_weight", "depth = 0"), ("total_weight", "outermost"):
        rows = query(f"SELECT function, sum(weight) AS sum FROM samples JOIN frames USING(stack) WHERE {condition} "
                     "GROUP BY 1", *flags)
        assert {row["function"]: row["sum"] for row in rows} == {row["function"]: row[column] for row in report
                                                                 if row[column]}
    columns = ("function", "self_weight", "total_weight", "self_samples", "total_samples")
    assert {tuple(row.values()) for row in query("SELECT function, self, total, self_count, total_count FROM functions",
                                                 *flags)} == {tuple(map(row.get, columns)) for row in report}


def test_lookups_by_stack_and_depth_find_what_a_scan_does():
    make_profile([Sample(list("abcd"[:length])) for length in (1, 2, 3, 4, 0)])
    for table, condition in (("frames", "{}stack = 3"), ("frames", "{}depth = 2"), ("frames", "{}depth = -1"),
                             ("frames", "{0}stack IN (0, 6, 7) AND {0}depth = 0"), ("samples", "{}stack = 10"),
                             ("samples", "{}stack = 2.5"), ("samples", "{}stack > 0 ORDER BY stack")):
        assert query(f"SELECT * FROM {table} WHERE {condition.format('')}") == query(
            f"SELECT * FROM {table} WHERE {condition.format('+')}")


def test_names_stay_text_in_every_format():
    make_profile([Sample(['=cmd|"a,b"\x1b\udcff'])])
    statement = 'SELECT leaf AS "a ""b""", NULL AS n, 0.1 + 0.2 AS f, -3 AS i, x\'00ff\' AS b FROM samples'
    assert query(statement) == [{'a "b"': '=cmd|"a,b"\x1b\ufffd', "n": None, "f": 0.1 + 0.2, "i": -3, "b": "00ff"}]
    assert list(csv.reader(io.StringIO(locus("sql", statement, "--format", "csv").stdout))) == [
        ['a "b"', "n", "f", "i", "b"], ['\'=cmd|"a,b"\\x1b\ufffd', "", str(0.1 + 0.2), "-3", "00ff"]]
    assert "\x1b" not in locus("sql", statement).stdout


def test_a_failure_names_its_cause_and_keeps_the_earlier_file():
    make_profile([Sample(["f"])])
    locus("sql", "", "-o", "kept.db")
    assert "no such column: nope" in locus("sql", "SELECT nope FROM samples", "-o", "kept.db", status=2).stderr
    assert sqlite3.connect("kept.db").execute("SELECT leaf FROM samples").fetchall() == [("f",)]
    assert "not authorized" in locus("sql", "SELECT load_extension('x')", status=1).stderr
    assert "also an input" in locus("sql", "", "-o", "profile.locus", status=2).stderr
