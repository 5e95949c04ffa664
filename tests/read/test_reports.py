"""Reports on made-up profiles, whose right answers are known exactly."""
import collections
import csv
import io
import json
import pathlib
import random
import struct

import pytest
import zstandard

from harness import LOCUS, info, locus, run, samples
from profile_file import Sample, made_up_tables, make_profile, table, write_chunks

pytestmark = pytest.mark.usefixtures("work")

SMALL = [Sample(["main", "parse", "read"], 500, time=10), Sample(["main", "eval", "eval", "read"], 300, time=2 * 10**9),
         Sample(["main", "eval"], 200, pid=8, time=3 * 10**9)]


def sections(*arguments):
    return json.loads(locus("report", "--format", "json", *arguments).stdout)["events"]


def rows(fields, *arguments):
    return [tuple(row[field] for field in fields.split()) for row in sections(*arguments)[0]["rows"]]


def test_shares_are_weighted_and_recursion_counts_once():
    make_profile(SMALL)
    assert rows("function self_percent total_percent self_samples") == [
        ("read", 80, 80, 2), ("eval", 20, 50, 1), ("main", 0, 100, 0), ("parse", 0, 50, 0)]
    assert rows("function", "--sort", "total", "--limit", "2") == [("main",), ("read",)]


def test_random_stacks_agree_with_plain_counting():
    chance = random.Random(1)
    made = [Sample(chance.choices("abcdefg", k=chance.randrange(9)), chance.randrange(1, 99), chance.randrange(1, 4))
            for _ in range(400)]
    own, total = collections.Counter(), collections.Counter()
    for sample in made:
        own[sample.pid, (sample.stack or [None])[-1]] += sample.period
        total.update({(sample.pid, name): sample.period for name in sample.stack or [None]})
    # Merging turns the separate chains into a trie with shared nodes.
    locus("merge", make_profile(made, "chains.locus"), "-o", "profile.locus")
    found = rows("pid function self_weight total_weight", "--by", "process,function")
    assert sorted(found, key=str) == sorted(((*key, own[key], total[key]) for key in total), key=str)
    assert rows("function total_weight", "--callers", "c")[0] == ("c", sum(total[pid, "c"] for pid in (1, 2, 3)))
    assert sum(weight for weight, in rows("self_weight", "--tree")) == sum(own.values())


@pytest.mark.parametrize("key, fields, first", [
    ("image", "image", ("/bin/app", 1000)), ("line", "file line", ("app.c", 4, 800)),
    ("address", "offset vma", ("0x30", "0x400030", 800)), ("comm", "comm", ("app7", 800)),
    ("process", "pid command", (7, "app --rank=7", 800)), ("thread", "tid", (7, 800)), ("cpu", "cpu", (0, 1000)),
    ("container", "container", (None, 1000)), ("host", "host", ("alpha", 1000))])
def test_every_key(key, fields, first):
    make_profile(SMALL)
    assert rows(fields + " self_weight", "--by", key)[0] == first
    assert f"{first[-1] / 10:.1f}%" in locus("report", "--by", key).stdout
    assert "main" in locus("report", "--by", key, "--callers", "read").stdout


def test_tree_and_callers():
    make_profile([*SMALL, Sample(["main", "eval"], 1)])
    assert rows("depth function total_weight", "--tree") == [
        (0, "main", 1001), (1, "eval", 501), (2, "read", 300), (1, "parse", 500), (2, "read", 500)]
    assert [line.split("app  ")[1] for line in locus("report", "--tree", "--width", "80").stdout.splitlines()[-5:]] == [
        "  main", "  ├ eval", "  │ read", "  └ parse", "    read"]
    assert rows("depth function total_weight", "--callers", "read") == [
        (0, "read", 800), (1, "parse", 500), (2, "main", 500), (1, "eval", 300), (2, "main", 300)]


@pytest.mark.parametrize("arguments, weight", [
    ("--pid 8", 200), ("--tid 7,8", 1000), ("--comm app[7]", 800), ("--image app", 1000), ("--focus eval", 500),
    ("--from 1 --to 2500ms", 300), ("--event cpu-clock --cpu 0 --pid 7", 800)])
def test_filters(arguments, weight):
    make_profile(SMALL)
    assert sections(*arguments.split())[0]["weight"] == weight


@pytest.mark.parametrize("arguments, status, hint", [
    ("--pid 9", 1, "7 (app7), 8 (app8)"), ("--image libc", 1, "for: app"), ("--from 9", 1, "to 3.00 s"),
    ("--event cycles", 1, "cpu-clock"), ("--callers zzz", 1, "no function"), ("--callers e", 1, "app:parse"),
    ("--pid 8 --callers parse", 1, "in no stack"), ("--by colour", 2, "the keys are"), ("--pid x", 2, "not a number"),
    ("--from 2 --to 1", 2, "later"), ("--tree --callers main", 2, "not both"), ("absent", 1, "No such file"),
    ("/bin/sh", 1, "an ELF file"), ("/etc/passwd", 1, "it is text"), ("/dev/null", 1, "empty"),
    ("/proc/self/fdinfo", 1, "holds no profile")])
def test_a_dead_end_says_what_to_try(arguments, status, hint):
    make_profile(SMALL)
    done = locus("report", *arguments.split(), status=status)
    assert hint in done.stderr and not done.stdout


def test_an_empty_profile_says_so():
    make_profile([])
    assert "the profile is empty" in locus("report").stdout
    assert sections() == []


def test_events_are_not_added_together():
    make_profile([Sample(["a"], 5, event=0), Sample(["a"], 7, event=1), Sample(["b"], 9, event=2)],
                 events=("cpu-clock", "cycles", "cycles"))
    assert [(each["event"], each["weight"], each["rows"][0]["self_percent"]) for each in sections()] == [
        ("cpu-clock", 5, 100), ("cycles", 7, 100), ("cycles#2", 9, 100)]
    assert locus("export", "--format", "folded").stdout == "cpu-clock;a 1\ncycles;a 7\ncycles#2;b 9\n"


def test_the_summary_gives_causes_and_remedies():
    make_profile([Sample(["a"], end=end) for end in ("complete", "truncated", "no_unwind_info", "no_unwind_info",
                                                     "kernel_only")], arch="armv7", counters=(5, 0, 0, 3, 2 * 10**9))
    text = locus("report").stdout
    for part in ("25.0% whole", "5 samples lost (50.0%)", "2.00 s of CPU time unsampled", "3 samples of tasks outside",
                 "50.0% no_unwind_info: app has no"):
        assert part in text
    # The profile does not say why those stacks were cut.
    assert "-funwind-tables" not in text and "larger --stack-size" not in text


def test_names_stay_text_everywhere():
    names = ["=cmd|' /C calc'!A0", 'a,"b";c', "two\nlines\r", "\x1b[2J\x9b", "bad\udcff", "sep\u2028", "漢" * 90]
    make_profile([Sample(["main", name]) for name in names])
    assert {name for name, in rows("function")} == {"main", *(name.replace("\udcff", "\ufffd") for name in names)}
    assert len(locus("export", "--format", "jsonl").stdout.splitlines()) == len(names)
    cells = [row["function"] for row in csv.DictReader(io.StringIO(locus("report", "--format", "csv").stdout))]
    assert len(cells) == 8 and "'" + names[0] in cells and names[1] in cells
    folded = locus("export", "--format", "folded").stdout.split("\n")[:-1]
    assert [line.count(";") for line in folded] == [1] * len(names)
    text = locus("report", "--width", "60").stdout
    assert not set(text) & set("\x1b\x9b\r")
    assert max(len(line) + line.count("漢") for line in text.split("\n")) <= 60


def test_a_long_name_loses_its_template_arguments_first():
    make_profile([Sample(["std::map<" + "Key, " * 30 + "int>::find(int) const"])])
    assert "std::map<…>::find(int) const" in locus("report", "--width", "80").stdout
    assert "std::map<…>" in run("env", "COLUMNS=80", LOCUS, "report").stdout
    assert "Key, " * 30 in locus("report", "--callers", "find").stdout


def test_several_files_read_as_one_and_merge_the_same():
    files = [make_profile([Sample(["main", "work"], 100)], "a.locus"),
             make_profile([Sample(["main", "work"], 300), Sample(["main", "yield"], 50)], "b.locus", host="beta",
                          image="/opt/copy")]
    locus("merge", *files)
    for inputs in (files, ["merged.locus"]):
        assert rows("function image self_min self_mean self_max", "--spread", *inputs)[:2] == [
            ("work", "/bin/app", 100, 200, 300), ("yield", "/bin/app", 0, 25, 50)]
        assert rows("host pid self_weight", "--by", "process", *inputs) == [("beta", 7, 350), ("alpha", 7, 100)]
    assert samples("merged.locus") == samples(*files)
    assert pathlib.Path("merged.locus").stat().st_mode & 0o777 == 0o600


def test_a_profile_can_come_through_a_pipe():
    make_profile(SMALL)
    assert run("sh", "-c", 'cat profile.locus | "$0" report -', LOCUS).stdout == locus("report").stdout


def test_unknown_chunks_tables_and_columns_are_skipped():
    later = table(99, 1, ["new"]) + table(3, 1, [0], ["a note"], *[["new"]] * 20)
    write_chunks("profile.locus", [(77, b"new"), (1, zstandard.compress(made_up_tables(SMALL) + later)),
                                   (2, struct.pack("<QQ", 3, 1))])
    assert locus("info").stderr == ""
    assert (info()["samples"], info()["notes"], info()["finished"]) == (3, ["a note"], True)


@pytest.mark.parametrize("extra, count, complaint", [
    (table(15, 2**50), 3, "far more data"), (table(15, 1, [0], [0], [200]), 4, "inconsistent"),
    (b"", 4, "should hold")], ids=["vast", "bad thread", "short"])
def test_an_unsound_file_gives_its_sound_part_and_a_warning(extra, count, complaint):
    write_chunks("profile.locus", [(1, zstandard.compress(made_up_tables(SMALL) + extra)),
                                   (2, struct.pack("<Q", count))])
    assert complaint in locus("report").stderr
    assert (info()["samples"], info()["finished"]) == (3, False)
