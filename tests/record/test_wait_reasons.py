"""Each language's locks, queues and timers have their reasons. A workload's functions are named after them."""
import re

import pytest

from harness import WORKLOADS, build, conda_prefix, functions, need, need_engine, record, run, weight

PRIMITIVES = WORKLOADS / "primitives"


def cpp():
    return [build("primitives/primitives.cpp", "-std=c++20", cc="g++")]


def rust():
    need("rustc")
    run("rustc", "-O", PRIMITIVES / "primitives.rs")
    return ["./primitives"]


def java():
    need("javac")
    run("javac", "-d", ".", PRIMITIVES / "Primitives.java")
    return ["java", "Primitives"]


def script(interpreter, suffix):
    need(interpreter)
    return [interpreter, PRIMITIVES / f"primitives.{suffix}"]


@pytest.mark.parametrize("suffix, command", [
    ("cpp", cpp), ("rs", rust), ("java", java), ("py", lambda: script("/usr/bin/python3", "py")),
    ("rb", lambda: script("ruby", "rb")), ("rb", lambda: script(conda_prefix("ruby", "ruby=4.0") / "bin/ruby", "rb"))],
    ids=["c++", "rust", "java", "python", "ruby", "ruby4"])
def test_a_wait_has_the_reason_of_its_primitive(work, suffix, command):
    need_engine("bpf")
    [source] = PRIMITIVES.glob(f"*.{suffix}")
    names = set(re.findall(r"[a-z]+_of_\w+", source.read_text()))
    blocked = [sample for sample in record("--engine", "bpf", "--wall", "--", *command())
               if "wait" in sample and sample["wait"]["reason"] not in ("cpu", "disk", "page_fault")]
    waits = {name: [each for each in blocked if name in " ".join(map(str, functions(each)))] for name in names}
    # On a busy machine a lock may be free again before its waiter comes.
    judged = {name: own for name, own in waits.items() if weight(own) > 100e6}
    assert len(judged) > len(names) / 2
    for name, own in judged.items():
        assert weight(own, lambda sample, name=name: name.startswith(sample["wait"]["reason"])) > 50e6, name
