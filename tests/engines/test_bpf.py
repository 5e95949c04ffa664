"""The bpf engine: what it finishes in the kernel, and that it is never wrong or worse than the perf engine."""
import collections
import platform
import subprocess

import pytest

from harness import (LOCUS, as_ordinary_user, attached, background, build, functions, info, leaf, locus, need,
                     need_engine, need_namespaces, need_root, record, run, samples, share)


@pytest.fixture(autouse=True)
def bpf_loads(work):
    need_root()
    need_engine("bpf")


def share_in_kernel():
    return info()["unwound_in_kernel"] / info()["samples"]


@pytest.mark.parametrize("prefix", [[], ["unshare", "--pid", "--fork", "--mount-proc"]], ids=["host", "pid-namespace"])
def test_stacks_beyond_any_copy_have_their_exact_depth(prefix):
    if prefix:
        need_namespaces()
    run(*prefix, LOCUS, "record", "--engine", "bpf", "--", build("deep.c"), 2000, 500)
    found = [sample for sample in samples() if leaf(sample) == "bottom"]
    assert share(found[200:], lambda sample: functions(sample)[:2002] == ["bottom", *["descend"] * 2000, "main"]
                 and functions(sample)[-1] == "_start" and sample["stack"] == "complete") >= 0.99


def test_javascript_stacks_beyond_any_copy_have_their_exact_depth():
    need("node")
    if platform.machine() != "x86_64":
        pytest.skip("V8's frames are walked in the kernel only on x86-64")
    script = """function bottom() { while (process.cpuUsage().user < 2e6) for (let i = 0; i < 1e6; i++) x = i }
                function down(n) { return n == 0 ? bottom() : 1 + down(n - 1) }
                down(1999)"""
    found = [each for each in record("--engine", "bpf", "--", "node", "-e", script) if "bottom" in functions(each)]
    assert share(found[len(found) // 2:], lambda sample: sample["stack"] == "complete"
                 and functions(sample).count("down") == 2000) >= 0.95


def test_a_stack_beyond_its_limit_is_truncated():
    found = [each for each in record("--engine", "bpf", "--", build("deep.c"), 5000, 100) if leaf(each) == "bottom"]
    assert share(found, lambda each: each["stack"] == "truncated" and set(functions(each)[1:]) == {"descend"}) == 1


def test_kernel_mode_samples_get_both_stacks_as_on_the_perf_engine():
    job = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=8000", "status=none"]
    stacks = {}
    for engine in ("perf", "bpf"):
        found = [each for each in record("--engine", engine, "--", *job) if each["frames"][0]["kind"] == "kernel"]
        counts = collections.Counter(tuple((frame["image"], frame["offset"]) for frame in each["frames"][1:])
                                     for each in found)
        stacks[engine] = counts.most_common(1)[0][0]
    assert stacks["bpf"] == stacks["perf"] and len(stacks["bpf"]) > 5
    assert share_in_kernel() > 0.5


def test_stale_tables_give_no_wrong_stack_while_the_recorder_is_stopped():
    # The two have different frames at the same addresses. The program has the rules of the first.
    plugins = [build("plugin.c", "-shared", "-fPIC", "-DNAME=plugin_a", "-fno-omit-frame-pointer", out="a.so"),
               build("plugin.c", "-shared", "-fPIC", "-DNAME=plugin_b", out="b.so")]
    with background(build("lifecycle.c"), "swap", *plugins, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target, \
            attached("--engine", "bpf", "-F", 500, "-p", target.pid) as recorder:
        for signal in ("-CONT", "-STOP"):
            run("kill", signal, recorder.pid)
            target.stdin.write(b"\n")
            target.stdin.flush()
            target.stdout.readline()
        run("kill", "-CONT", recorder.pid)
    for name in ("plugin_a", "plugin_b"):
        own = [sample for sample in samples() if leaf(sample) == name]
        assert share(own, lambda sample: functions(sample)[:4] == [name, "run", "swap_on_request", "main"], 20) == 1
    assert info()["unwound_in_kernel"] > 0


@pytest.mark.parametrize("damage", [[], ["cycle"]])
def test_a_smashed_or_cyclic_stack_is_a_bad_frame(damage):
    found = record("--engine", "bpf", "--", build("smashed.c", "-fno-omit-frame-pointer"), *damage)
    spinning = [sample for sample in found if leaf(sample) == "spin"]
    assert {sample["stack"] for sample in spinning[:40]} == {"complete"}
    assert {sample["stack"] for sample in spinning[-40:]} == {"bad_frame"}


def test_auto_takes_it_where_it_can_and_by_name_it_says_what_is_lacking():
    locus("record", "--engine", "auto", "--", "true")
    assert info()["engine"] == "bpf"
    assert "CAP_BPF" in run(*as_ordinary_user(), "record", "--engine", "bpf", "-o", "p", "--", "true", status=1).stderr
    assert "warning" not in run(*as_ordinary_user(), "record", "--engine", "auto", "-o", "p", "--", "true").stderr
    assert info("p")["engine"] == "perf"


def test_two_capabilities_are_enough():
    *setpriv, program = as_ordinary_user()
    run(*setpriv, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon", program, "record", "--engine", "bpf",
        "--", build("shares.c"), 30)
    assert share(samples(), lambda sample: "main" in functions(sample)) > 0.95
    assert share_in_kernel() > 0.5
