"""locus diff, on made-up profiles whose truth is known, and on two builds of a real program."""
import json
import pathlib
import random

import pytest

from harness import WORKLOADS, build, locus
from profile_file import Sample, make_profile

pytestmark = pytest.mark.usefixtures("work")

MS = 10**6
SHARES = {"half": 500, "third": 300, "fifth": 200}


def exact(path, counts, period=MS, **options):
    return make_profile([Sample(["main", name], period) for name, count in counts.items() for _ in range(count)],
                        path, **options)


def sampled(path, chance, truth, slowdown=1.0):
    """Samples drawn independently, which is noisier than a timer."""
    names = chance.choices(list(truth), truth.values(), k=round(sum(truth.values()) * slowdown))
    return exact(path, {name: names.count(name) for name in truth})


def compare(*arguments):
    found = json.loads(locus("diff", "--format", "json", *arguments).stdout)
    return {row["function"]: row for row in found["functions"]}


def gate(*arguments):
    status = locus("diff", "--fail-above", "5", *arguments, status=None).returncode
    assert status in (0, 3)
    return status == 3


def test_a_change_is_given_in_time_and_in_share():
    rows = compare(exact("a", SHARES), exact("b", {**SHARES, "fifth": 400}))
    assert next(iter(rows)) == "fifth"
    time, share = rows["fifth"]["self_weight"], rows["fifth"]["self_percent"]
    assert (time["before"], time["after"], time["change"]) == (200 * MS, 400 * MS, 200 * MS)
    assert 100 * MS < time["low"] < 200 * MS < time["high"] < 300 * MS and time["significant"]
    assert share["change"] == pytest.approx(100 / 3 - 20) and share["significant"]
    # Its share fell, though it took as long as before.
    assert not rows["half"]["self_weight"]["significant"] and rows["half"]["self_percent"]["high"] < 0
    lines = locus("diff", "a", "b").stdout.splitlines()
    assert [line.split()[-1] for line in lines if "slower" in line and not line.startswith("Change")] == ["fifth"]


def test_equal_runs_pass_on_a_drifting_machine_and_a_doubling_never_does():
    chance = random.Random(1)
    alarms = 0
    for slowdown in [1.15] * 10 + [1 / 1.15] * 5 + [1] * 5:
        before = sampled("before", chance, SHARES)
        alarms += gate(before, sampled("equal", chance, SHARES, slowdown))
        assert gate(before, sampled("doubled", chance, {**SHARES, "fifth": 400}, slowdown))
    assert alarms <= 1


@pytest.mark.parametrize("truth", [SHARES, {"only": 1000}])
def test_drift_excuses_only_so_much(truth):
    def slower(factor):
        return exact("after", {name: round(count * factor) for name, count in truth.items()})

    before = exact("before", truth)
    assert not gate(before, slower(1.15))
    assert gate(before, slower(1.6))
    assert gate(before, slower(1.6), "--drift", "0") and not gate(before, slower(1.6), "--drift", "60")


def test_drift_is_no_excuse_when_the_rest_kept_its_speed():
    assert gate(exact("a", {"big": 6000, "rest": 4000}), exact("b", {"big": 6800, "rest": 4000}))


def test_many_unchanged_functions_give_no_result():
    chance = random.Random(2)
    truth = {f"f{number}": 25 for number in range(200)}
    rows = compare(sampled("a", chance, truth), sampled("b", chance, truth))
    assert len(rows) == 200 and not any(row["self_weight"]["significant"] for row in rows.values())


def test_several_runs_widen_the_interval_by_their_variation():
    def runs(side, counts):
        return [f"--{side}", *(exact(f"{side}{at}", {**SHARES, "fifth": count}) for at, count in enumerate(counts))]

    assert gate(*runs("before", [200, 201, 199]), *runs("after", [400, 401, 399]))
    varied = runs("before", [100, 200, 300]) + runs("after", [300, 400, 500])
    assert not gate(*varied)
    # Student's interval for these numbers: 200 ± 2.776 × 100 × sqrt(2 / 3).
    assert compare(*varied)["fifth"]["self_weight"]["high"] == pytest.approx(426.7 * MS, rel=1e-3)


def test_functions_match_across_images_clones_and_rates():
    before = exact("a", {"f.isra.0": 60, "f.cold": 40, "g(int) [clone .constprop.1]": 50, "gone": 90}, image="/old")
    after = exact("b", {"f": 200, "g(int)": 100, "new": 180}, period=MS // 2, image="/new", build_id="cd" * 20)
    rows = compare(before, after)
    assert {name: row["self_weight"]["change"] for name, row in rows.items()} == {
        "f": 0, "g(int)": 0, "gone": -90 * MS, "new": 90 * MS}


def test_a_real_regression_fails_the_gate_by_name():
    source = pathlib.Path("slower.c").absolute()
    source.write_text((WORKLOADS / "shares.c").read_text().replace("SPIN(2)", "SPIN(8)"))
    locus("record", "-F", "4000", "-o", "a", "--", build("shares.c"), "30")
    locus("record", "-F", "4000", "-o", "b", "--", build(source), "30")
    assert "fifth has grown" in locus("diff", "a", "b", "--fail-above", "5", "-o", "diff.html", status=3).stderr
    assert pathlib.Path("diff.html").read_text().startswith("<!DOCTYPE html>")


def test_names_stay_text():
    profile = exact("a", {"\x1b[2J\udcff\"\n": 5})
    assert list(compare(profile, profile)) == ['\x1b[2J\ufffd"\n']
    assert "\x1b" not in locus("diff", profile, profile).stdout


@pytest.mark.parametrize("arguments, status, message", [
    ("a", 2, "give two files"), ("a a a", 2, "give two files"), ("a --after a", 2, "give two files"),
    ("a a --fail-above -1", 2, "not a percentage"), ("a a --drift nan", 2, "not a percentage"),
    ("a a -o a", 2, "also an input"), ("a nowhere", 1, "nowhere"),
    ("a empty --fail-above 5", 1, "empty has no samples"), ("a cycles", 1, "same -e"), ("a a --comm x", 1, "app7")])
def test_bad_input_is_explained(arguments, status, message):
    exact("a", {"f": 3})
    exact("cycles", {"f": 3}, events=["cycles"])
    exact("empty", {})
    assert message in locus("diff", *arguments.split(), status=status).stderr


def test_an_unset_variable_does_not_switch_the_gate_off():
    locus("diff", exact("a", {"f": 3}), "a", "--fail-above", "", status=2)


def total_gate(*arguments):
    status = locus("diff", "--fail-total-above", "10", *arguments, status=None).returncode
    assert status in (0, 3)
    return status == 3


def test_the_total_gate_sees_a_slowdown_that_is_spread_thinly():
    thin = {f"f{at}": 50 for at in range(40)}
    exact("a", thin)
    exact("b", {name: 76 for name in thin})
    assert not gate("a", "b") and total_gate("a", "b") and not total_gate("b", "a")
    done = locus("diff", "a", "b", "--fail-total-above", "50%", "--format", "json", status=3)
    assert json.loads(done.stdout)["failed"] and "+52.0%" in done.stderr
    locus("diff", "a", "b", "--fail-total-above", 55)
    locus("diff", "a", "b", "--fail-total-above", "", status=2)


@pytest.mark.parametrize("focus", [[], ["--focus", "half"]])
def test_the_total_gate_on_twenty_pairs(focus):
    chance = random.Random(5)
    truth = {name: 3 * count for name, count in SHARES.items()}
    slower = {name: count * (1.3 if not focus or name == "half" else 1) for name, count in truth.items()}
    alarms = catches = 0
    for _ in range(20):
        sampled("a", chance, truth)
        alarms += total_gate("a", sampled("b", chance, truth, chance.uniform(0.92, 1.08)), *focus)
        catches += total_gate("a", sampled("c", chance, slower, chance.uniform(0.97, 1.08)), *focus)
    assert alarms <= 1 and catches == 20


def test_a_name_must_match_one_function_on_both_sides():
    exact("a", {"parse": 50})
    exact("b", {"parse_all": 50})
    assert "parse_all in b, but parse in another run" in locus("diff", "a", "b", "--focus", "parse", status=1).stderr


def test_markdown_keeps_names_as_text():
    name = "operator|<b>`x`@all"
    exact("a*.locus", {name: 100, "rest": 900})
    exact("b", {name: 900, "rest": 900})
    text = locus("diff", "a*.locus", "b", "--format", "markdown", "--fail-above", 5, status=3).stdout
    assert "**Failed:** `` operator|<b>`x`@all `` has grown" in text and "in `a*.locus`" in text
    table = [line for line in text.splitlines() if line.startswith("|")]
    assert table[2].startswith("| `` operator\\|<b>`x`@all `` | 100 ms | 900 ms | +800 ms |")
    assert {line.replace("\\|", "").count("|") for line in table} == {9}
