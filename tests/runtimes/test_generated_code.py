"""Names and stacks for code that a JIT made, from perf maps and jitdumps."""
import pathlib
import platform

import pytest

import harness as h

pytestmark = [pytest.mark.usefixtures("work"),
              pytest.mark.skipif(platform.machine() != "x86_64", reason="the workloads generate x86-64 code")]
RATE = ["-F", "4000"]


@pytest.fixture
def maps():
    """PIDs whose /tmp/perf-PID.map is removed after the test."""
    pids = set()
    yield pids
    for pid in pids:
        pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def record(maps, *command):
    """The samples with a user stack, and the recorder's messages."""
    done = h.locus("record", *RATE, "--", *command)
    found = h.samples()
    maps.update(sample["pid"] for sample in found)
    return h.with_user_stack(found), done.stderr


def generated(found):
    return [sample for sample in found if h.user_frames(sample)[0]["kind"] in ("jit", "anon")]


def named(found, name):
    return h.share(generated(found), lambda sample: h.leaf(sample) == name)


def record_after(maps, preparation, mode="none"):
    """Records reuse_code after a shell command, in which $MAP and $DUMP are its files."""
    script = f"MAP=/tmp/perf-$$.map DUMP=jit-$$.dump; rm -f $MAP; {preparation}; exec $0 {mode} 40"
    return record(maps, "sh", "-c", script, h.build("reuse_code.c"))


def test_code_that_replaces_other_code_gets_its_own_name_lines_and_stack(maps):
    found, _ = record(maps, h.build("reuse_code.c"), "dump", "100")
    assert named(found, "code_a") == pytest.approx(0.5, abs=0.1)
    assert named(found, "code_b") == pytest.approx(0.5, abs=0.1)
    assert [h.leaf(sample) for sample in generated(found)] == sorted(h.leaf(sample) for sample in generated(found))
    places = {("code_a", "a.src", 11), ("code_b", "b.src", 21)}
    leaves = [h.user_frames(sample)[0] for sample in generated(found)]
    assert h.share(leaves, lambda frame: (frame["function"], frame["file"], frame["line"]) in places) > 0.98
    assert h.share(generated(found), lambda sample: h.functions(sample)[1:3] == ["run_code", "main"]
                   and sample["stack"] == "complete") == 1


def test_records_that_are_written_late_name_the_samples_of_their_time(maps):
    found, _ = record(maps, h.build("reuse_code.c"), "buffered", "400")
    assert named(found, "code_a") > 0.35 and named(found, "code_b") > 0.35
    names = [h.leaf(sample) for sample in generated(found) if h.leaf(sample)]
    assert names == sorted(names)


def test_moved_code_keeps_its_name_and_rules(maps):
    found, _ = record(maps, h.build("reuse_code.c"), "move", "50")
    moved = [sample for sample in generated(found) if int(h.user_frames(sample)[0]["vma"], 16) >= 0x30001000]
    assert h.share(moved, lambda sample: h.functions(sample)[:3] == ["code_a", "run_code", "main"]) == 1


def test_the_last_entry_of_a_perf_map_wins(maps):
    found, _ = record(maps, h.build("reuse_code.c"), "map", "200")
    assert named(found, "code_b") == 1


def test_processes_with_code_at_one_address_are_named_from_their_own_maps(maps):
    found, _ = record(maps, h.build("grow_anon.c"), "3", "30", "map")
    names = {}
    for sample in generated(found):
        names.setdefault(sample["pid"], set()).add(h.leaf(sample))
    assert sorted(map(sorted, names.values())) == [["jit_loop_0"], ["jit_loop_1"], ["jit_loop_2"]]


@pytest.mark.parametrize("text", [
    "30000000 12 a name\r\n", "0x30000000 0x12 a name\n", "\n\n  30000000\t12\ta name \n\n", "30000000 12 a name",
    "30000000 12 a name\n30000000 12 cut sh", "30000000 12 a name\n3000", "\ufeff30000000 12 a name\n",
    "10 1 other\r30000000 12 a name\r", "2ffff000 2000 older\n30000000 12 a name\n30000012 10 neighbour\n"])
def test_an_untidy_perf_map_gives_the_same_names(maps, text):
    pathlib.Path("map").write_bytes(text.encode())
    found, messages = record_after(maps, "cp map $MAP")
    assert named(found, "a name") == 1
    assert ".map" not in messages


@pytest.mark.parametrize("preparation, mode, message", [
    ("mkfifo $MAP", "none", "regular file"),
    ("head -c 100000 /dev/urandom >$MAP", "none", "START SIZE NAME"),
    ("truncate -s 100G $MAP", "none", "only its first"),
    ("head -c 100000 /dev/urandom >$DUMP", "foreign", "jitdump header"),
    ("cp header $DUMP; truncate -s 100G $DUMP", "foreign", "damaged at byte 40"),
    ("cp header $DUMP; echo half >>$DUMP", "foreign", "cut short")])
def test_a_bad_file_gives_a_warning_and_costs_no_sample(maps, preparation, mode, message):
    pathlib.Path("header").write_bytes(b"DTiJ\1\0\0\0\x28".ljust(40, b"\0"))
    found, messages = record_after(maps, preparation, mode)
    assert message in messages
    assert named(found, None) == 1


def test_a_map_of_another_user_is_not_read(maps):
    h.need_root()
    found, messages = record_after(maps, f"echo 30000000 12 planted >$MAP; chown {h.NOBODY} $MAP")
    assert f"belongs to user {h.NOBODY}" in messages
    assert named(found, None) == 1


def test_a_map_that_is_older_than_its_process_is_not_read(maps):
    found, _ = record_after(maps, "echo 30000000 12 stale >$MAP; touch -d 2001-01-01 $MAP")
    assert named(found, None) == 1


def is_hot_javascript(sample, name):
    return h.leaf(sample) == f"hot_{name}"


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_javascript_frames_lie_between_native_ones(maps, flag):
    h.need("node")
    found, _ = record(maps, "node", flag, h.WORKLOADS / "calls.js", "a", "400")
    assert len(generated(found)) < 0.02 * len(found)
    hot = [sample for sample in found if is_hot_javascript(sample, "a")]
    assert len(hot) > len(found) / 2

    def is_whole(sample):
        return any("node::Start" in (name or "") for name in h.functions(sample)) and sample["stack"] == "complete"
    assert h.share(hot, is_whole) > 0.98


def test_two_containers_with_one_pid_are_named_from_their_own_maps(maps):
    h.need("node")
    h.need_namespaces()
    # The script is read before a new /tmp can hide it.
    pathlib.Path("contained").write_text(
        f'exec <{h.WORKLOADS / "calls.js"}; mount -t tmpfs none /tmp; cd /tmp; exec node --perf-basic-prof - $1 300')
    contain = "unshare --pid --fork --mount-proc sh contained"
    found, _ = record(maps, "sh", "-c", f"{contain} a & {contain} b; wait")
    pids = [[sample["pid"] for sample in found if is_hot_javascript(sample, name)] for name in "ab"]
    assert min(map(len, pids)) > 500
    assert len(set(pids[0])) == len(set(pids[1])) == 1 and pids[0][0] != pids[1][0]


def python_with_trampolines():
    return h.conda_prefix("python312", "python=3.12") / "bin" / "python3.12"


def python_functions(sample):
    """With those of the perf map, which would show a frame a second time."""
    return [frame["function"] for frame in sample["frames"]
            if frame["language"] == "python" or (frame["function"] or "").startswith("py::")]


@pytest.mark.parametrize("how", ["plain", "fork"])
def test_python_stacks_are_whole_through_its_trampolines(maps, how):
    chain = ["inner", "outer", "<module>"]
    found, _ = record(maps, python_with_trampolines(), "-S", "-X", "perf", h.WORKLOADS / "calls.py", how)
    hot = [sample for sample in found if python_functions(sample)[:1] == ["inner"]]
    assert len(hot) > len(found) * 0.7
    assert h.share(hot, lambda sample: python_functions(sample) == chain and "Py_BytesMain" in h.functions(sample)
                   and sample["stack"] == "complete") > 0.99


def test_a_forked_worker_has_the_names_of_its_parents_frames(maps):
    found, _ = record(maps, python_with_trampolines(), "-X", "perf", h.WORKLOADS / "pool.py")
    hot = [sample for sample in found if python_functions(sample)[:2] == ["crunch", "worker"]]
    assert h.share(hot, lambda sample: python_functions(sample)[-3:] == ["start_workers", "main", "<module>"]) > 0.99


def test_names_survive_their_perf_map_being_emptied(maps):
    found, _ = record(maps, "sh", "-c", 'MAP=/tmp/perf-$$.map; echo 30000000 12 kept >$MAP; (sleep 0.4; : >$MAP) & '
                      "exec $0 none 500", h.build("reuse_code.c"))
    assert named(found, "kept") == 1


def test_a_jitdump_of_llvm_has_lines(maps):
    h.need("clang", "lli")
    h.run("clang", "-O1", "-g", "-S", "-emit-llvm", h.WORKLOADS / "shares.c", "-o", "shares.ll")
    found, _ = record(maps, "env", f"JITDUMPDIR={pathlib.Path.cwd()}", "lli", "--jit-kind=mcjit", "shares.ll", "10")
    leaves = [h.user_frames(sample)[0] for sample in generated(found) if h.leaf(sample) == "half"]
    sources = ("shares.c", "spin.h")
    assert h.share(leaves, lambda frame: (frame["file"] or "").endswith(sources) and frame["line"]) > 0.98
