"""Profiles that a release wrote, with what it showed of them. Every later release must show the same.

Never write these files again: a new format version gets a folder of its own. An output may gain fields.

format-1/series is shares.c, recorded with --rotate, --embed and --label.
format-1/java.locus is Hot.java, recorded as root with --off-cpu.
format-1/languages.locus is shares.py, .js, .rb and .php, Allocs.java and allocs.c, with --wall and --alloc.
"""
import collections
import csv
import json
import re

import pytest

from harness import ROOT, info, locus, need, samples

FIXTURES = ROOT / "tests" / "fixtures"
PROFILES = pytest.mark.parametrize("profile", ["format-1/series", "format-1/java.locus", "format-1/languages.locus"])


def expected(profile, suffix):
    return (FIXTURES / profile).with_suffix(suffix).read_text()


def cut_to(old, new):
    """`new` without the members that `old` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [cut_to(*pair) for pair in zip(old, new)]
    return new


@PROFILES
def test_the_report_is_the_same(profile):
    done = locus("report", FIXTURES / profile, "--by", "thread,line", "--min-percent", 2, "--library-frames",
                 "--format", "csv")
    old = list(csv.DictReader(expected(profile, ".csv").splitlines()))
    assert cut_to(old, list(csv.DictReader(done.stdout.splitlines()))) == old
    assert done.stderr == ""


@PROFILES
def test_the_recording_its_images_and_its_processes_are_the_same(profile):
    old = json.loads(expected(profile, ".json"))
    assert cut_to(old, info(FIXTURES / profile)) == old


@pytest.mark.parametrize("profile", ["format-1/series", "format-1/java.locus"])
def test_every_sample_is_the_same(profile):
    shown = [f"{sample['time_ns']} {sample['tid']} {sample['cpu']} {sample['event']} {sample['period']} "
             f"{sample['stack']} {' '.join(frame['offset'] for frame in sample['frames'])}"
             for sample in samples(FIXTURES / profile)]
    assert shown == expected(profile, ".samples").splitlines()


@pytest.mark.parametrize("event, keys", [("cpu-clock", "language,function"), ("wall", "wait"), ("off-cpu", "waker"),
                                         ("alloc", "type,line"), ("live", "function"), ("peak", "function")])
def test_waits_allocations_and_languages_are_the_same(event, keys):
    done = locus("report", FIXTURES / "format-1/languages.locus", "-e", event, "--by", keys, "--min-percent", 0.5,
                 "--format", "csv")
    old = list(csv.DictReader(expected("format-1/languages", f".{event}.csv").splitlines()))
    assert old and cut_to(old, list(csv.DictReader(done.stdout.splitlines()))) == old


def test_the_series_has_the_known_shares_and_its_embedded_code():
    need("objdump")
    found = samples(FIXTURES / "format-1/series")
    leaves = collections.Counter(sample["frames"][0]["function"] for sample in found)
    assert [leaves[name] / len(found) for name in ("half", "third", "fifth")] == pytest.approx([.5, .3, .2], abs=.06)
    listing = locus("annotate", "half", FIXTURES / "format-1/series").stdout
    assert "SPIN(5)" in listing and re.search(r"imul +\$0x19660d", listing)
