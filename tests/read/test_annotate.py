"""locus annotate and record --embed, against objdump on the real file and against the report."""
import json
import os
import pathlib
import re
import shutil

import pytest

import profile_file
from harness import (AS_NOBODY, NOBODY, SPINNER_FLAGS, WORKLOADS, as_ordinary_user, build, locus, need, need_namespaces,
                     need_root, run, symbol_range)
from jdks import jdk_fixture  # noqa: F401
from test_import import made_up, mapping, sample_at

pytestmark = pytest.mark.usefixtures("work")


def record(*command, embed=False, out="profile.locus"):
    return locus("record", "-F", 4000, "-o", out, *(["--embed"] if embed else []), "--", *command)


def annotate(*arguments):
    return json.loads(locus("annotate", *arguments, "--format", "json").stdout)["events"][0]


def instructions(event):
    return [row for listing in event["code"] for row in listing["instructions"]]


def report_rows(*arguments):
    rows = json.loads(locus("report", "--format", "json", *arguments).stdout)["events"][0]["rows"]
    return {row["function"]: row for row in rows}


def check_sums(event, row):
    for field in ("self_samples", "self_weight"):
        assert event[field] == row[field]
        assert sum(line[field] for line in event["lines"]) == row[field]
        assert sum(each[field] for each in instructions(event)) == row[field]


def objdump(program, function, tool="objdump"):
    """The mnemonic at each address of a function."""
    listing = run(tool, "-z", f"--disassemble={function}", "--no-show-raw-insn", program).stdout
    return {int(address, 16): word for address, word in re.findall(r"^ *([0-9a-f]+):\t(\S+)", listing, re.M)}


def mnemonics(event):
    return {int(row["vma"], 16): row["text"].split()[0] for row in instructions(event)}


def build_copy(*flags, folder="src", out="app"):
    """Builds a copy of annotated.c, which the test may then change."""
    os.mkdir(folder)
    source = pathlib.Path(shutil.copy(WORKLOADS / "annotated.c", folder)).absolute()
    run("gcc", *SPINNER_FLAGS, f"-I{WORKLOADS}", source, "-o", out, *flags)
    return source


def hot_share(event):
    return sum(line["percent"] for line in event["lines"] if "/* HOT */" in (line["source"] or ""))


def test_half_is_in_its_loop_and_sums_are_those_of_the_report():
    program = build("shares.c")
    record(program, 60)
    event = annotate("half")
    assert event["samples"] > 100
    check_sums(event, report_rows()["half"])
    assert mnemonics(event) == objdump(program, "half")
    rows = instructions(event)
    jumps = [(int(row["text"].split()[1], 16), int(row["vma"], 16)) for row in rows
             if row["text"].startswith(("j", "b."))]
    (start, end), = [(target, jump) for target, jump in jumps if target < jump]
    assert sum(row["percent"] for row in rows if start <= int(row["vma"], 16) <= end) >= 95
    assert re.search(r"^ +100(\.0)?% +7 +KEEP void half", locus("annotate", "half").stdout, re.M)


def test_inlined_calls_count_on_the_line_of_the_call():
    record(build("inlined_spin.c"))
    check_sums(annotate("inner"), report_rows()["inner"])
    assert annotate("inner")["code"][0]["inlined_into"] == "host"
    host = annotate("host")
    hottest = max(host["lines"], key=lambda line: line["samples"])
    assert "middle();" in hottest["source"] and hottest["percent"] > 95
    assert host["self_samples"] < host["samples"] / 20
    check_sums(annotate("host", "--no-inline"), report_rows("--no-inline")["host"])


def test_a_function_with_no_symbol_has_all_of_its_code():
    program = build("annotated.c")
    run("strip", program, "-o", "bare")
    record("./bare")
    name = f"bare+{symbol_range(program, 'mix').start:#x}"
    check_sums(annotate(name), report_rows()[name])
    assert mnemonics(annotate(name)) == objdump(program, "mix")


def test_code_with_neither_symbol_nor_unwind_range_gets_a_function_of_its_own():
    program = build("annotated.c", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    run("strip", program, "-o", "bare")
    record("./bare")
    true = objdump(program, "mix")
    assert mnemonics(annotate(f"bare+{min(true):#x}")) == true


@pytest.mark.parametrize("triple, machine, flags", [
    ("x86_64-linux-gnu", b"x86_64", []), ("i686-linux-gnu", b"i686", []), ("aarch64-linux-gnu", b"aarch64", []),
    ("arm-linux-gnueabihf", b"armv7l", ["-mthumb"]), ("arm-linux-gnueabihf", b"armv7l", ["-marm"])])
def test_every_architecture_reads_as_objdump_reads_the_file(triple, machine, flags):
    need(f"{triple}-objdump", "llvm-objdump")
    program = build("annotated.c", "-pie", *flags, cc=f"{triple}-gcc")
    true = objdump(program, "run", f"{triple}-objdump")
    made_up(mapping(1, 1, bytes(program)), *(sample_at(1, 2, 0x10000 + at) for at in list(true)[1:4]), arch=machine)
    locus("import", "perf.data", "--sysroot", "/")
    event = annotate("run")
    assert mnemonics(event) == true
    assert "mix" in [row["target"] for row in instructions(event)]
    lines = run(f"{triple}-addr2line", "-e", program, *map(hex, true)).stdout
    assert [row["line"] for row in instructions(event)] == list(map(int, re.findall(r":(\d+)", lines)))
    by_llvm = annotate("run", "--objdump", "llvm-objdump")
    assert mnemonics(by_llvm).keys() == true.keys()
    assert "mix" in [row["target"] for row in instructions(by_llvm)]


def test_another_build_is_refused_and_the_right_one_is_found():
    build_copy()
    record("./app")
    os.mkdir("kept")
    os.rename("app", "kept/app")
    assert "no code for" in locus("annotate", "mix").stderr
    build("annotated.c", "-O1", out="app")
    refused = locus("annotate", "mix", status=1)
    assert "another build" in refused.stderr and refused.stdout == ""
    assert hot_share(annotate("mix", "--no-code")) > 95
    assert mnemonics(annotate("mix", "--debug-dir", "kept")) == objdump("kept/app", "mix")


def test_a_newer_or_missing_source_says_so():
    source = build_copy()
    record("./app")
    assert locus("annotate", "mix").stderr == ""
    os.utime(source)
    assert f"{source} is newer than" in locus("annotate", "mix").stderr
    record("./app", 300, embed=True, out="embedded.locus")
    os.rename("src", "moved")
    assert f"{source} is newer than" in locus("annotate", "mix", "embedded.locus").stderr
    assert "--source-dir" in locus("annotate", "mix").stderr
    assert hot_share(annotate("mix", "--source-dir", "moved")) > 95
    os.mkdir("src")
    os.mkfifo(source)
    assert "not a regular file" in locus("annotate", "mix").stderr


def test_dead_ends_say_what_to_try():
    build("annotated.c", out="one")
    build("annotated.c", "-O1", out="two")
    record("sh", "-c", "./one 30; ./two 30")
    message = locus("annotate", "mix", status=1).stderr
    assert "one:mix" in message and "two:mix" in message
    assert mnemonics(annotate("two:mix")) == objdump("two", "mix")
    assert "locus report" in locus("annotate", "no_such_function", status=1).stderr
    assert "--focus" in locus("annotate", "one:main", status=1).stderr
    assert "install binutils" in locus("annotate", "one:mix", status=1, env={"PATH": "/nonexistent"}).stderr
    assert "no samples" in locus("annotate", "mix", profile_file.make_profile([], "empty.locus"), status=1).stderr
    locus("annotate", status=2)


def test_names_and_source_stay_text():
    source = build_copy(out="plain")
    source.write_bytes(source.read_bytes().replace(b"/* HOT */", b"/* HOT */ /* \x1b[2J \xff */"))
    name, program = "--version;$(touch made)\x1b[2J", "./@--help $(touch made)"
    run("objcopy", "--redefine-sym", f"mix={name}", "plain", program)
    record(program)
    done = locus("annotate", "--", name)
    assert "\x1b" not in done.stdout + done.stderr and r"\x1b[2J" in done.stdout
    assert mnemonics(annotate("version;")) == objdump("plain", "mix")
    assert not os.path.exists("made")


def test_embedded_code_outlives_its_files_and_a_merge():
    build_copy()
    true = objdump("app", "mix")
    for out in ("a.locus", "b.locus"):
        run(*as_ordinary_user(), "record", "-F", 4000, "-o", out, "--embed", "--", "./app", 300)
    shutil.rmtree("src")
    build("annotated.c", "-O1", out="app")
    locus("merge", "a.locus", "b.locus", "-o", "both.locus")
    for files in (["a.locus"], ["a.locus", "b.locus"], ["both.locus"]):
        assert locus("annotate", "mix", *files).stderr == ""
        event = annotate("mix", *files)
        assert mnemonics(event) == true and hot_share(event) > 95
        assert all(row["line"] for row in instructions(event))
        check_sums(event, report_rows(*files)["mix"])


def test_source_is_embedded_from_the_root_of_the_process():
    need_namespaces()
    source = build_copy()
    os.rename("src", "inside")
    os.mkdir("src")
    source.write_text("of the host\n" * 30)
    record("unshare", "--mount", "sh", "-c", "mount --bind inside src && exec ./app 300", embed=True)
    assert hot_share(annotate("mix")) > 95


@pytest.mark.parametrize("case", ["readable", "file", "folder", "group", "fifo"])
def test_root_embeds_only_what_the_user_of_the_process_can_read(case):
    need_root()
    source = build_copy()
    os.chmod("src", 0o700 if case == "folder" else 0o755)
    source.chmod({"file": 0o600, "group": 0o640}.get(case, 0o644))
    if case == "readable":
        os.chown(source, NOBODY, NOBODY)
        source.chmod(0o400)
    if case == "fifo":
        source.unlink()
        os.mkfifo(source)
    messages = record(*AS_NOBODY, "./app", 300, embed=True).stderr
    shutil.rmtree("src")
    event = annotate("mix")
    assert mnemonics(event) == objdump("app", "mix")
    assert (hot_share(event) > 95) == (case == "readable")
    assert (f"left out {source}" in messages) == (case != "readable")


def check_generated(name, *files):
    event = annotate(name, *files)
    check_sums(event, report_rows("--no-inline")[name] if files else report_rows()[name])
    code = [row for listing in event["code"] if not listing["interpreted"] for row in listing["instructions"]]
    assert sum(row["percent"] for row in code if row["text"] and "bad" not in row["text"]) > 80
    return event


def test_java_is_annotated_after_the_jvm_is_gone(jdk):
    shutil.copy(WORKLOADS / "Hot.java", ".")
    record(*jdk.java("-Xbatch", "-XX:CompileCommand=dontinline,Hot::i2", "-XX:CompileCommand=exclude,Hot::a", "Hot", 1),
           embed=True)
    os.unlink("Hot.java")
    locus("merge", "profile.locus", "-o", "merged.locus")
    event = check_generated("Hot.b", "merged.locus", "--no-inline")
    assert "static long b(" in max(event["lines"], key=lambda line: line["samples"])["source"]
    assert any(row["text"].startswith(("xor", "eor")) for row in instructions(event) if row["text"])


def test_javascript_has_its_instructions_only_with_embed():
    need("node")
    for embed in (True, False):
        record("node", WORKLOADS / "calls.js", "a", 400, embed=embed)
        event = annotate("hot_a")
        assert sum(line["samples"] for line in event["lines"]) == report_rows()["hot_a"]["total_samples"]
        decoded = sum(row["percent"] for row in instructions(event) if row["text"] and "bad" not in row["text"])
        assert decoded > 80 if embed else decoded == 0


@pytest.mark.parametrize("table", [
    profile_file.table(16, 1, [5]), profile_file.table(16, 1, [0], [], [], [], [], [], [1]),
    profile_file.table(17, 1, [0], [0]), profile_file.table(18, 1, [0], [], [], [2**60])],
    ids=["image", "text", "block", "count"])
def test_unsound_embedded_tables_lose_nothing_else(table):
    tables = profile_file.made_up_tables([profile_file.Sample(["main"])])
    profile_file.write_chunks("profile.locus", [(1, profile_file.zstandard.compress(tables + table))])
    done = locus("annotate", "main")
    assert re.search("inconsistent|far more data", done.stderr) and "1 sample" in done.stdout
