"""Script frames in servers and other programs, and in what locus makes of a profile."""
import gzip
import json
import pathlib
import re
import shutil

import pytest

import harness as h
from interpreters import SCRIPTS, read_in_time

pytestmark = pytest.mark.usefixtures("work")
PYTHON = "/usr/bin/python3"


def scripted(sample):
    return [frame["function"] for frame in sample["frames"] if frame["kind"] == "managed"]


def test_python_inside_another_program_without_the_gil():
    h.need(f"{PYTHON}-config")
    flags = h.run(f"{PYTHON}-config", "--includes", "--ldflags", "--embed").stdout.split()
    found = h.record("--", h.build("languages/host.c", *flags), 1.5)
    hot = read_in_time([sample for sample in found if "spin_in_host" in h.functions(sample)])
    chain = ["spin_in_host", "plugin", "<module>", "run_script", "main"]
    assert h.share(hot, lambda sample: [name for name in h.functions(sample) if name in chain] == chain) > 0.9


def test_a_function_that_takes_anothers_place_never_gets_its_name():
    found = h.record("--", PYTHON, SCRIPTS / "churn.py", 1)
    made = [names for names in map(scripted, found) if len(names) == 4 and names[1] == "run"]
    assert h.share(made, lambda names: names[0] in (None, "<module>") or names[2] == f"from_{names[0].split('_')[0]}",
                   at_least=300) == 1


def test_the_workers_of_php_fpm(work):
    h.need("php-fpm8.2", "cgi-fcgi")
    pathlib.Path("fpm.conf").write_text(f"[global]\nerror_log = {work}/log\n[www]\nlisten = {work}/socket\n"
                                        "pm = static\npm.max_children = 2\n")
    pathlib.Path("cart.php").write_text(
        "<?php class Cart {\n function total() {\n  for ($i = 0; $i < 5e6; $i++);\n }\n}\n")
    pathlib.Path("index.php").write_text("<?php require 'cart.php';\n(new Cart)->total();\n")
    with h.background("php-fpm8.2", "-F", "-R", "-y", "fpm.conf") as server:
        h.wait_until(pathlib.Path("socket").exists, "php-fpm")
        request = f"SCRIPT_FILENAME={work}/index.php REQUEST_METHOD=GET cgi-fcgi -bind -connect socket </dev/null"
        h.run("sh", "-c", request)
        found = h.record("-p", server.pid, "--", "sh", "-c", f"for i in $(seq 30); do {request}; done")
    found = read_in_time(found)
    assert h.share(found, lambda sample: scripted(sample) == ["Cart::total", "{main}"], at_least=100) > 0.7


def test_a_new_ruby_that_is_stripped_as_distributions_do(work):
    prefix = h.conda_prefix("ruby", "ruby=4.0")
    h.run("strip", prefix / "lib/libruby.so", "-o", "libruby.so")
    found = h.record("--", "env", f"LD_PRELOAD={work}/libruby.so", prefix / "bin/ruby", SCRIPTS / "shares.rb", 1)
    hot = [sample for sample in found if "Object#three" in scripted(sample)]
    chain = ["Object#three", "rb_yield", "Object#main", "ruby_run_node"]
    assert h.share(hot, lambda sample: [*dict.fromkeys(name for name in h.functions(sample) if name in chain)] == chain
                   and any(frame["image"] == f"{work}/libruby.so" for frame in sample["frames"])) > 0.9


def test_a_wait_has_the_line_that_waited(off_cpu):
    script = "import time\ndef pause():\n    time.sleep(0.02)\nfor _ in range(60):\n    pause()"
    waits = [sample for sample in h.record(*off_cpu, "--", PYTHON, "-c", script) if sample["event"] == "off-cpu"]

    def is_pause(sample):
        return [(frame["function"], frame["line"]) for frame in sample["frames"] if frame["kind"] == "managed"] == [
            ("pause", 3), ("<module>", 5)]
    # On a busy machine the first few come before locus has seen the interpreter.
    pauses = [sample for sample in waits if sample["period"] > 15e6]
    assert h.share(pauses[-30:], is_pause, 30) > 0.8


@pytest.mark.parametrize("command", [
    [PYTHON, "-c", "import os, time\ndef last():\n    time.sleep(0.2)\ntime.sleep(0.2)\nlast()\nos._exit(0)"],
    ["node", "-e", "const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);"
                   "function last() { pause(); } pause(); last();"]], ids=["python", "node"])
def test_a_wait_that_ends_its_program_has_its_name(command):
    h.need_engine("bpf")
    h.need(command[0])
    found = h.record("--engine", "bpf", "--wall", "--", "sh", "-c", 'for _ in 1 2 3 4 5 6; do "$@"; done', "sh",
                     *command)
    assert len({sample["pid"] for sample in found if sample["period"] > 150e6 and "last" in scripted(sample)}) >= 3


def test_an_unknown_version_keeps_its_native_stacks_and_gets_a_note():
    pathlib.Path("future.c").write_text(
        "const unsigned long Py_Version = 0x036300f0; char _PyRuntime[64] = {1};\n"
        "__attribute__((noinline)) void _PyEval_EvalFrameDefault(void) { for (volatile long i = 0; i < 3e8; i++); }\n"
        "int main(void) { _PyEval_EvalFrameDefault(); }\n")
    h.run("gcc", "-O1", "-rdynamic", "future.c", "-o", "future")
    found = h.record("--", "./future")
    assert h.share(found, lambda sample: h.functions(sample)[:2] == ["_PyEval_EvalFrameDefault", "main"], 20) > 0.8
    assert "it is Python 3.99" in h.locus("report").stdout


def test_reports_leave_out_dispatch_frames_and_every_output_has_the_scripts():
    shutil.copy(SCRIPTS / "shares.py", ".")
    found = h.record("--embed", "--", PYTHON, "shares.py", 1)
    assert h.share(found, lambda sample: "_PyEval_EvalFrameDefault" in h.functions(sample)) > 0.8

    def totals(*options):
        rows = json.loads(h.locus("report", "--format", "json", "--limit", 0, *options).stdout)["events"][0]["rows"]
        return {row["function"]: row["total_percent"] for row in rows}
    # A stack whose script frames were read too late keeps its native ones.
    unread = 100 * (1 - len(read_in_time(found)) / len(found))
    assert totals().get("_PyEval_EvalFrameDefault", 0) < unread + 10
    assert totals("--interpreter-frames")["_PyEval_EvalFrameDefault"] > 80
    assert totals()["three"] == pytest.approx((100 - unread) / 2, abs=12)
    assert "outer;three" in h.locus("export", "--format", "folded").stdout
    for name in ("pprof", "firefox", "callgrind"):
        h.locus("export", "--format", name, "-o", name)
        content = pathlib.Path(name).read_bytes()
        assert b"shares.py" in (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content), name

    pathlib.Path("shares.py").unlink()
    h.locus("merge", "profile.locus", "-o", "merged.locus")
    assert re.search(r"\d% +\d+ +return three\(", h.locus("annotate", "outer", "merged.locus").stdout)
