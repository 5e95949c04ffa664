"""The frames of Python, JavaScript, Ruby and PHP, against known chains and each runtime's own traceback."""
import collections
import itertools
import json
import re
import shutil

import pytest

import harness as h
from interpreters import for_each, read_in_time

pytestmark = pytest.mark.usefixtures("work")
LONG_NAME = "a name longer than the kernel keeps"


def rate():
    return ["-F", 999 if h.engine_in_use() == "ptrace" else 4999]


def torn_chain(interpreter, sample):
    """Empty if a function has no name, as when V8 has moved it before it was read."""
    calls = interpreter.calls(sample)
    return [] if "?" in calls else [name for name in reversed(calls) if re.fullmatch("[ab][123]", name)]


def is_possible(chain):
    return chain == [f"{chain[0][0]}{link + 1}" for link in range(len(chain))]


def check_torn(interpreter, found):
    chains = [chain for sample in found if (chain := torn_chain(interpreter, sample))]
    assert h.share(chains, is_possible, 200) >= 0.999
    assert h.share(chains, lambda chain: chain[0] == "a1") == pytest.approx(0.5, abs=0.15)
    return chains


def after_start(interpreter, found):
    """Where fresh memory is slow, YJIT takes as long to start as the script does to run."""
    return list(itertools.dropwhile(lambda sample: not torn_chain(interpreter, sample), found))


@for_each()
def test_no_stack_is_torn(interpreter):
    found = read_in_time(after_start(interpreter, h.record(*rate(), "--", *interpreter.command("torn", 1.5))))
    assert len(check_torn(interpreter, found)) > 0.6 * len(found)


@for_each()
def test_shares_are_right_with_the_native_callback_between(interpreter):
    found = h.record(*rate(), "--", *interpreter.command("shares", 2))
    hot = [sample for sample in found if {"three", "two", "one"} & set(interpreter.calls(sample))]
    for name, expected in (("three", 1 / 2), ("two", 1 / 3), ("one", 1 / 6)):
        assert h.share(hot, lambda sample, name=name: name in interpreter.calls(sample), 300) == pytest.approx(
            expected, abs=0.1)

    def has_native_code_between(sample):
        kinds = {(frame["function"] or "").split("#")[-1]: index for index, frame in enumerate(sample["frames"])
                 if frame["language"] == interpreter.language}
        between = sample["frames"][kinds.get("outer", 0):kinds.get("main", 0)]
        return any(frame["kind"] == "native" for frame in between) and sample["stack"] == "complete"
    assert h.share(hot, has_native_code_between) > 0.97


def comparable(interpreter, name):
    """Older runtimes leave the class out of their own tracebacks, and PHP's names for closures vary."""
    name = re.sub(r".*\{closure.*", "{closure}", name or "?")
    return re.sub(r"[\w:<>.]+[#.]", "", name) if interpreter.language in ("ruby", "javascript") else name


def as_told(interpreter, sample):
    """Ruby's own traceback gives a built-in method the place of its caller."""
    frames = interpreter.frames(sample)
    for frame, caller in reversed(list(itertools.pairwise(frames))):
        if interpreter.language == "ruby" and (frame["file"] or "<internal:").startswith("<internal:"):
            frame.update(file=caller["file"], line=caller["line"])
    return frames


@for_each()
def test_names_and_lines_equal_the_runtimes_own_traceback(interpreter):
    done = h.locus("record", "--", *interpreter.command("tour", 0.15))
    told = {tuple((comparable(interpreter, name), line) for name, line in json.loads(text))
            for text in done.stdout.splitlines()}
    seen, threads = collections.Counter(), set()
    for sample in h.samples():
        own = [(comparable(interpreter, frame["function"]), frame["line"]) for frame in as_told(interpreter, sample)
               if frame["file"] == str(interpreter.script("tour"))]
        names = [name.removeprefix("Trade\\") for name, _ in own]
        if "here" in names:
            seen[tuple(own[names.index("here") + 1:])] += 1
            threads.add(sample.get("thread_name"))
    wrong = {stack: count for stack, count in seen.items() if stack not in told}
    assert not told - seen.keys(), wrong
    assert sum(wrong.values()) <= 0.005 * seen.total(), wrong
    assert interpreter.language not in ("python", "ruby") or {LONG_NAME, "second"} <= threads


@for_each()
def test_a_running_process_in_a_container(interpreter):
    h.need_namespaces()
    with h.background("unshare", "--pid", "--fork", "--mount-proc", *interpreter.command("torn", 600)) as outer:
        def child():
            with open(f"/proc/{outer.pid}/task/{outer.pid}/children", encoding="ascii") as children:
                return children.read().strip()
        pid = h.wait_until(child, "the interpreter")
        h.wait_until(lambda: any(torn_chain(interpreter, sample) for sample in h.record("-p", pid, "-d", 0.1)), "it")
        found = read_in_time(h.record(*rate(), "-p", pid, "-d", 1))
    assert len(check_torn(interpreter, found)) > 0.8 * len(found)


@for_each("python", "ruby", "php")
def test_an_ordinary_user_needs_no_flag(interpreter):
    if not interpreter.program.startswith("/usr/"):
        pytest.skip("other users may not be able to reach this interpreter")
    script = shutil.copy(interpreter.script("torn"), ".")
    h.run(*h.as_ordinary_user(), "record", *rate(), "--", interpreter.program, *interpreter.flags, script, 1.5)
    found = after_start(interpreter, h.samples())
    # On a busy CPU, the scheduler does not always let such a user's reader in. Those samples are counted.
    assert len(check_torn(interpreter, found)) + h.info()["unread_scripts"] > 0.6 * len(found)


@for_each()
def test_each_part_of_a_series_has_its_names(interpreter, work):
    h.locus("record", *rate(), "--rotate", "1s", "-o", "parts", "--", *interpreter.command("torn", 3))
    parts = sorted((work / "parts").glob("*.locus"))
    assert len(parts) >= 3
    check_torn(interpreter, h.samples(parts[1]))
