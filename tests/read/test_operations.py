"""Patterns, the operations on stacks and the keys, against a model of them and against known programs."""
import collections
import json
import random

import pytest

from harness import build, locus, need, record
from profile_file import Sample, make_profile

pytestmark = pytest.mark.usefixtures("work")
MS = 10**6


def stacks(*arguments):
    lines = locus("export", "--format", "folded", *arguments).stdout.splitlines()
    return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}


def rows(*arguments):
    return json.loads(locus("report", "--format", "json", *arguments).stdout)["events"][0]["rows"]


def shares(key, *arguments):
    return {row[key]: row["self_percent"] for row in rows("--by", key, *arguments)}


def modelled(stack, focus, require, exclude, root, hide, fold, depth):
    """What the operations make of one stack; None if it is dropped."""
    if (focus and not focus & set(stack)) or require - set(stack) or exclude & set(stack):
        return None
    if root:
        if not root & set(stack):
            return None
        stack = stack[min(stack.index(name) for name in root & set(stack)):]
    kept = []
    for name in stack:
        if name not in hide:
            kept = (kept[:kept.index(name)] if fold and name in kept else kept) + [name]
    return ";".join(kept[:depth] or ["[hidden]"])


@pytest.mark.parametrize("seed", range(12))
def test_operations_follow_the_model_in_one_file_and_in_several(seed):
    chance = random.Random(seed)
    names = list("abcdef")
    made = [Sample(chance.choices(names, k=chance.randint(1, 9))) for _ in range(300)]
    make_profile(made)
    parts = [make_profile(made[:150], "1.locus"), make_profile(made[150:], "2.locus")]
    chance.shuffle(names)
    chosen = {flag: set(names[at:at + chance.randint(0, most)]) for flag, at, most in
              (("focus", 0, 2), ("require", 1, 2), ("exclude", 5, 1), ("root", 2, 2), ("hide", 3, 2))}
    fold, depth = chance.random() < 0.5, chance.choice([2, 4, 99])
    flags = [word for flag, each in chosen.items() for name in each for word in (f"--{flag}", name)]
    flags += ["--depth", depth] + ["--fold-recursion"] * fold
    expected = collections.Counter(filter(None, (modelled(s.stack, **chosen, fold=fold, depth=depth) for s in made)))
    assert stacks(*flags) == stacks(*parts, *flags) == expected
    selves = collections.Counter(stack.split(";")[-1] for stack in expected.elements())
    assert {row["function"]: row["self_samples"] for row in rows(*flags) if row["self_samples"]} == selves


def test_a_stack_that_loses_every_frame_keeps_its_time():
    make_profile([Sample(["a", "b"])] * 3)
    assert stacks("--hide", "image=app") == {"[hidden]": 3}


NAMES = ["std::collections::hash::map::HashMap<K,V,S,A>::insert", "Box<int>::work(int)", "Box<long>::work(long)",
         "void ns::sort<int, std::less<int> >(int*, std::less<int>) const", "over(int)", "over(long)",
         "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "(anonymous namespace)::pass::operator()(int)",
         "main.(*Server).Serve", "clear(bitmap_head*)", "bitmap_set(int)", "lex.isra.0", "odd\x1b;name",
         "std::ostream& std::operator<< <std::char_traits<char> >(std::ostream&, char const*)",
         "name[abi:cxx11](int)", "run()::{lambda(int)#1}::operator()(int) const",
         "hashbrown::map::HashMap<K,V,S,A>::insert"]


@pytest.mark.parametrize("text,found", [
    ("HashMap::insert", [0, 16]), ("Box::work", [1, 2]), ("Box<int>::work", [1]), ("ns::sort", [3]),
    ("over(int)", [4]), ("Vec::drop", [6]), ("pass::operator()", [7]), ("Server.Serve", [8]),
    ("bitmap", [10]), ("bitmap_head*", [9]), ("lex", [11]), ("odd\\x1b:name", [12]), ("std::operator<<", [13]),
    ("name", [14]), ("app:over(long)", [5]), ("run::{lambda#1}::operator()", [15]),
    (r"/^over\(/", [4, 5]), ("Box<…>::work(…)", [1, 2])])
def test_a_name_finds_its_function(text, found):
    make_profile([Sample([name], period=1 << at) for at, name in enumerate(NAMES)])
    assert sum(row["self_weight"] for row in rows("--focus", text)) == sum(1 << at for at in found)


@pytest.mark.parametrize("width", [60, 75, 100])
def test_every_name_that_a_report_prints_finds_its_function(width):
    make_profile([Sample([name]) for at, name in enumerate(NAMES) for _ in range(at + 1)])
    table = locus("report", "--width", width).stdout.split("Function\n")[1].splitlines()
    assert len(table) == len(NAMES)
    for line in table:
        count, printed = int(line.split()[2]), line.split(" app ")[1].strip()
        assert count in [row["self_samples"] for row in rows("--focus", printed)], printed


def test_doubts_and_broken_patterns_are_named():
    make_profile([Sample([name]) for name in NAMES])
    for flag in "--focus", "--require", "--exclude", "--root", "--hide", "--callers":
        assert "app:over(int)\n  app:over(long)" in locus("report", flag, "over", status=1).stderr
        assert "not a regular expression" in locus("report", flag, "/(/", status=2).stderr
    assert "no kind of frame" in locus("report", "--hide", "kind=odd", status=2).stderr
    assert "above zero" in locus("report", "--depth", 0, status=2).stderr
    assert "no sample is left" in locus("report", "--exclude", "kind=native", status=1).stderr
    assert "--hide typo matches no function" in locus("export", "--format", "folded", "--hide", "typo").stderr
    assert "2 functions: Box<int>::work(int), Box<long>" in locus("report", "--focus", "Box::work").stdout


def test_a_scope_with_the_name_of_the_program_is_no_image():
    record("--", build("scopes.cpp", cc="g++", out="app"))
    assert "--focus app::parse: app::parse_all()" in locus("report", "--focus", "app::parse").stdout
    assert rows("--focus", "app::parse")[0]["function"] == "app::parse_all()"
    assert rows("--focus", "app:parse")[0]["function"] == "lib::parse()"
    assert list(shares("package", "--hide", "kind=kernel", "--root", "main"))[:2] == ["app", "lib"]


def test_an_inlined_call_is_a_frame_like_any_other():
    found = record("--", build("inlined_spin.c"))
    chain = collections.Counter(tuple(frame["function"] for frame in reversed(sample["frames"])) for sample in found
                                if sample["frames"][0].get("inlined")).most_common(1)[0][0]
    *callers, host, inlined = chain
    for files in (["profile.locus"], ["profile.locus"] * 2):
        assert ";".join([*callers, inlined]) in stacks(*files, "--hide", host)
        assert ";".join([*callers, host]) in stacks(*files, "--hide", inlined)
        assert inlined in stacks(*files, "--root", inlined)
        assert max(stack.count(";") for stack in stacks(*files, "--depth", len(chain) - 1)) == len(chain) - 2


def test_the_keys_of_a_script():
    need("/usr/bin/python3")
    with open("job.py", "w", encoding="ascii") as script:
        script.write("import json, time\nend = time.process_time() + 0.7\n"
                     "while time.process_time() < end: json.dumps([[1] * 50] * 50, indent=1)\n")
    record("--", "/usr/bin/python3", "job.py")
    only = ["--hide", "kind=native", "--hide", "kind=kernel", "--focus", "language=python"]
    assert shares("language", *only)["python"] == pytest.approx(100)
    assert shares("package", *only)["json"] > 50
    assert max(shares("file", *only).items(), key=lambda each: each[1])[0].endswith("/json/encoder.py")
    assert max(shares("directory", *only).items(), key=lambda each: each[1])[0].endswith("/json")
    assert set(shares("language")) == {"python", None}


def test_steps_of_time_are_in_order_and_share_a_wait():
    make_profile([Sample(["f"], MS, 7, 0, time * MS) for time in (10, 260, 270, 900)]
                 + [Sample(["g"], 400 * MS, 7, 1, 200 * MS)], events=["cpu-clock", "off-cpu"])

    def steps(event):
        return [(row["time_ns"] // MS, row["self_weight"] // MS) for row in rows("--by", "time:250ms", "-e", event)]
    assert steps("cpu-clock") == [(0, 1), (250, 2), (750, 1)]
    assert steps("off-cpu") == [(0, 50), (250, 250), (500, 100)]
    assert "0.75 s" in locus("report", "--by", "time:250ms,function").stdout
    assert "longer step" in locus("report", "--by", "time:1ns", status=1).stderr
    assert "time:STEP" in locus("report", "--by", "time", status=2).stderr


def test_comm_matches_the_title_of_a_process():
    make_profile([Sample(["f"], pid=7), Sample(["g"], pid=8)])
    for title in "app --rank=8", "app *=8", "app …=8":
        assert stacks("--comm", title) == {"g": 1}


def test_text_stops_where_rows_no_longer_matter():
    def shown(made):
        make_profile(made)
        return [line.split()[-1] for line in locus("report").stdout.splitlines() if " app " in line and "%" in line]
    tail = [Sample([f"small{at}"]) for at in range(60)]
    assert shown([Sample(["hot"], 900_000), Sample(["warm"], 40_000), *tail]) == ["hot", "warm"]
    assert len(shown(tail)) == 60
    assert len(shown([Sample([f"small{at}"]) for at in range(1000)])) == 10


def test_top_has_the_operations():
    loop = f"for i in 1 2 3 4 5 6 7 8 9; do {build('scopes.cpp', cc='g++', out='app')}; done"
    text = locus("top", "--hide", "lib::parse", "--root", "main", "--", "sh", "-c", loop).stdout
    last = text.split("Functions in")[-1]
    assert "Matched --hide lib::parse: lib::parse()" in last
    table = last.split("Function\n")[1]
    assert "app::parse_all()" in table and "lib::parse" not in table and "_start" not in table
