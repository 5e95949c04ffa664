"""Java stacks from real JVMs, against the call chains that the workloads are known to have."""
import collections
import contextlib
import functools
import os
import pathlib
import re
import shlex
import shutil

import pytest

from harness import (LOCUS, WORKLOADS, TooFewSamples, as_ordinary_user, attached, background, build, functions, info,
                     locus, need_engine, need_namespaces, need_root, not_on, record, run, samples, share, user_frames,
                     wait_until, weight, with_user_stack)
from jdks import INNER_JAVA, NEW_PIDS, jdk_fixture, private_tmp, write_java_project  # noqa: F401

pytestmark = pytest.mark.usefixtures("work")

# scripts/test-jvms runs each workload for longer.
SECONDS = float(os.environ.get("LOCUS_JAVA_SECONDS", "0.8"))
QUIET = "-XX:CompileCommand=quiet"
HOT = [QUIET, "-XX:CompileCommand=exclude,Hot::i1", "-XX:CompileCommand=exclude,Hot::i2", "Hot"]
CROSSINGS = ["-Xbatch", QUIET, "-XX:CompileCommand=dontinline,Crossings::spin*", "Crossings"]
EXACT_LEAVES = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]


@pytest.fixture
def seconds():
    return SECONDS


def longer_if_busy(test):
    """A busy machine gives fewer samples. Where they are too few to judge, the workload runs again for longer."""
    @functools.wraps(test)
    def repeated(seconds, **fixtures):
        for factor in (1, 3, 9):
            with contextlib.suppress(TooFewSamples):
                return test(seconds=seconds * factor, **fixtures)
        return test(seconds=seconds * 27, **fixtures)
    return repeated


def java_frames(sample):
    return [frame for frame in sample["frames"] if frame["kind"] == "java"]


def java_functions(sample):
    return [frame["function"] for frame in java_frames(sample)]


def under(found, function):
    return [sample for sample in found if function in functions(sample)]


def before_exit(found):
    """Without the last moments, whose frames may not have been read by the time that the JVM is gone."""
    return [sample for sample in found if sample["time_ns"] < found[-1]["time_ns"] - 50e6]


def while_in(found, main):
    """All samples of the thread that runs `main`, from the first that shows it to the last."""
    showing = under(before_exit(found), main)
    assert showing, f"no sample shows {main}"
    return [sample for sample in with_user_stack(found) if sample["tid"] == showing[0]["tid"]
            and showing[0]["time_ns"] <= sample["time_ns"] <= showing[-1]["time_ns"]]


def share_reaching(found, main, at_least=50):
    reached = share(while_in(found, main), lambda sample: java_functions(sample)[-1:] == [main], at_least)
    print(f"{reached:.2%} reach {main}")
    return reached


def line_of(source, text):
    return next(number for number, line in enumerate((WORKLOADS / source).read_text().splitlines(), 1) if text in line)


def wait_for_cpu_time(pid, seconds):
    def used():
        return int(pathlib.Path(f"/proc/{pid}/stat").read_text().split()[13]) / os.sysconf("SC_CLK_TCK")
    goal = used() + seconds
    wait_until(lambda: used() >= goal, "the JVM to work")


def notes():
    return " ".join(locus("report").stdout.split())


@longer_if_busy
def test_interpreted_and_compiled_frames(jdk, seconds):
    found = record("-F", 2000, "--", *jdk.java(*HOT, seconds))
    assert share_reaching(found, "Hot.main", at_least=1000) >= 0.99
    main = while_in(found, "Hot.main")
    assert share(main, lambda sample: sample["stack"] == "complete" and "call_stub" in functions(sample)) >= 0.99
    assert share(main, lambda sample: sample.get("thread_name") == "main") >= 0.9
    chains = (["Hot.main", "Hot.a", "Hot.b", "Hot.c"], ["Hot.main", "Hot.i1", "Hot.i2"])
    for sample in main:
        chain = [name for name in reversed(java_functions(sample)) if name.startswith("Hot.")]
        assert any(chain == known[:len(chain)] for known in chains), chain
    frames = [frame for sample in main for frame in java_frames(sample)]
    for name, execution in (("i2", "interpreted"), ("b", "compiled")):
        own = [frame for frame in frames if frame["function"] == f"Hot.{name}"]
        assert share(own, lambda frame: frame["execution"] == execution, 20) >= 0.8
        # A loop with no safepoint has no lines.
        assert {frame["line"] for frame in own} - {None} == {line_of("Hot.java", f"long {name}(")}
        assert {frame["file"] for frame in own} == {"Hot.java"}
    assert "-XX:+DebugNonSafepoints" in notes()


@pytest.mark.parametrize("flags", [[], ["-Xint"], ["-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer"],
                                   [QUIET, "-XX:CompileCommand=exclude,*::apply"]],
                         ids=["default", "interpreter", "c1", "adapters"])
@longer_if_busy
def test_stubs_prologues_and_epilogues(jdk, flags, seconds):
    found = record("-F", 4000, "--", *jdk.java(*flags, "Calls", seconds))
    assert share_reaching(found, "Calls.main", at_least=1500) >= 0.99
    steps = [sample for sample in before_exit(found)
             if any(re.fullmatch(r"Calls\$\w+\.apply", name) for name in java_functions(sample))]
    assert share(steps, lambda sample: java_functions(sample)[1:] == ["Calls.b", "Calls.a", "Calls.main"],
                 at_least=400) >= 0.995


@longer_if_busy
def test_an_inlined_leaf(jdk, seconds):
    found = under(record("-F", 2000, "--", *jdk.java(*EXACT_LEAVES, *HOT, seconds)), "Hot.b")
    inlined = share(found, lambda sample: java_functions(sample)[:2] == ["Hot.c", "Hot.b"]
                    and java_frames(sample)[0]["inlined"], at_least=300)
    print(f"{inlined:.2%} of Hot.b is the inlined Hot.c")
    assert inlined >= 0.5
    assert "approximate" not in notes()


def test_the_bpf_engine_finishes_stacks_deeper_than_any_copy(jdk):
    need_root()
    need_engine("bpf")
    not_on("perf", "ptrace", because="it names its engine")
    found = under(record("--engine", "bpf", "--", *jdk.java("-Xint", "Deep", 3000)), "Deep.down")
    assert share(found[len(found) // 3:], lambda sample: sample["stack"] == "complete"
                 and java_functions(sample)[-1] == "Deep.main" and len(java_functions(sample)) <= 3002) >= 0.98
    assert share(found, lambda sample: java_functions(sample).count("Deep.down") == 3001) >= 0.6
    assert info()["unwound_in_kernel"] > 0.6 * info()["samples"]


def test_a_sample_that_is_sent_in_parts_is_lost_only_once(jdk):
    need_root()
    need_engine("bpf")
    not_on("perf", "ptrace", because="it names its engine")
    script = '"$@" & sleep 1; kill -STOP $PPID; wait; kill -CONT $PPID; times'
    done = locus("record", "--engine", "bpf", "--", "bash", "-c", script, "bash", *jdk.java("-Xint", "Deep", 3000))
    cpu_seconds = sum(float(each) for each in re.findall(r"m([\d.]+)s", done.stdout))
    summary = info()
    assert summary["lost"] > 0
    assert summary["samples"] + summary["lost"] < 1.25 * 999 * cpu_seconds


def test_javac(jdk, work):
    sources = write_java_project(work / "src", int(SECONDS ** 2 * 5))
    found = record("--", jdk.tool("javac"), "-d", work, *sources)
    assert share_reaching(found, "com.sun.tools.javac.Main.main") >= 0.95
    compilers = [sample for sample in with_user_stack(found) if "CompilerThread" in sample.get("thread_name", "")]
    assert share(compilers, lambda sample: sample["stack"] == "complete") >= 0.9


@longer_if_busy
def test_where_java_meets_native_code_and_the_vm(jdk, seconds):
    parts = ["vm", "jni", "deoptimise", "allocate", "throw"]
    found = record("-F", 2000, "--", *jdk.java("-Xmn8m", "-XX:+UseG1GC", *CROSSINGS, seconds / 5, *parts))
    assert share_reaching(found, "Crossings.main", at_least=1000) >= 0.98

    def at_line(function, text):
        line = line_of("Crossings.java", text)
        return lambda sample: (function, line) in ((frame["function"], frame["line"]) for frame in sample["frames"])

    def kinds(sample):
        letters = "".join("j" if frame["kind"] == "java" else "n" for frame in user_frames(sample))
        return re.sub(r"(.)\1+", r"\1", letters)

    initialising = under(under(found, "Crossings$Initialised.<clinit>"), "Crossings.spinOnce")
    assert share(initialising, at_line("Crossings.throughTheVm", "calls the VM")) >= 0.99
    assert share(initialising, lambda sample: kinds(sample).endswith("jnjn")) >= 0.99
    in_zlib = [sample for sample in under(found, "Crossings.compress") if kinds(sample) == "njn"
               and any((frame["image"] or "").endswith("/libzip.so") for frame in sample["frames"])]
    assert share(in_zlib, lambda sample: java_functions(sample)[0].startswith("java.util.zip.Deflater.")) >= 0.9
    deoptimised = under(under(found, "Crossings.spinIfAsked"), "Crossings.spinOnce")
    assert share(deoptimised, at_line("Crossings.invalidated", "is deoptimised")) >= 0.99
    collecting = [sample for sample in with_user_stack(found)
                  if re.match("GC Thread#|Gang worker#", sample.get("thread_name", ""))]
    assert share(collecting, lambda sample: sample["stack"] == "complete") >= 0.95


@pytest.mark.parametrize("since, flags", [(8, []), (8, ["-XX:-UseCompressedOops"]), (17, ["-XX:+UseZGC", "-Xmx64m"]),
                                          (25, ["-XX:+UseCompactObjectHeaders"])],
                         ids=["default", "wide_pointers", "zgc", "compact_headers"])
def test_threads_have_their_whole_names(jdk, since, flags):
    if jdk.major < since:
        pytest.skip(f"needs Java {since}")
    found = under(record("--", *jdk.java(*flags, *CROSSINGS, 0.25, "thread")), "Crossings.spinOnce")
    names = collections.Counter(sample.get("thread_name") for sample in found)
    assert names["a name far longer than fifteen bytes: é世😀"] > len(found) / 4, names
    assert names["renamed while it was running"] > len(found) / 4, names


@pytest.mark.parametrize("flag", ["-XX:+UseG1GC", "-XX:+UseZGC", "-XX:CompileCommand=exclude,Requests::query"])
def test_a_virtual_thread_that_has_yielded_has_its_frames_from_the_heap(jdk, flag):
    if jdk.major < 21:
        pytest.skip("needs Java 21")
    run(jdk.tool("javac"), "-d", ".", WORKLOADS / "java21" / "Requests.java")
    found = under(record("-F", 4000, "--", jdk.tool("java"), flag, "-cp", ".", "Requests"), "Requests.crunch")

    def callers(sample):
        return [name.removeprefix("Requests.") for name in java_functions(sample) if name.startswith("Requests.")]
    whole = [sample for sample in found if sample["stack"] == "complete"]
    assert len(whole) > 0.9 * len(found)
    chains = [["crunch", *["query"] * 61, handler, "lambda$main$0"] for handler in ("checkout", "search")]
    assert share(whole, lambda sample: callers(sample) in chains, 500) > 0.995
    assert share(whole, lambda sample: callers(sample) == chains[0]) == pytest.approx(0.5, abs=0.1)
    carrier = {"jdk.internal.vm.Continuation.enterSpecial", "java.util.concurrent.ForkJoinWorkerThread.run"}
    assert share(whole, lambda sample: carrier <= set(functions(sample))) > 0.99


@longer_if_busy
def test_constant_class_loading_and_unloading(jdk, seconds):
    found = record("-F", 2000, "--", *jdk.java("-XX:+UseSerialGC", "-Xmx16m", "-Xbatch", "Churn", seconds * 2, 20))
    assert share_reaching(found, "Churn.main", at_least=1000) >= 0.9
    verdicts, workers = collections.Counter(), set()
    for sample in while_in(found, "Churn.main"):
        lane = next((name[-1] for name in java_functions(sample) if name.startswith("Churn.lane")), None)
        for frame in user_frames(sample):
            worker = re.match(r"Churn\$Worker(\d+)\.(mix|applyAsLong)", frame["function"] or "")
            if frame["kind"] == "anon":
                verdicts["unknown"] += 1
            elif worker and lane:
                verdicts["right" if int(worker.group(1)) % 7 == int(lane) else "wrong"] += 1
                workers.add(worker.group(1))
            elif frame["kind"] == "java":
                verdicts["lasting"] += 1
    print(dict(verdicts))
    assert len(workers) >= 5
    assert verdicts["right"] + verdicts["lasting"] >= 0.9 * verdicts.total()
    assert verdicts["wrong"] < 0.005 * verdicts.total()


def test_eight_jvms_at_the_same_addresses(jdk, work):
    need_namespaces()
    for number in range(8):
        (work / f"Own{number}.java").write_text((WORKLOADS / "Hot.java").read_text().replace("Hot", f"Own{number}"))
    run(jdk.tool("javac"), "-J-XX:TieredStopAtLevel=1", "-d", jdk.classes, *work.glob("*.java"))
    commands = [["setarch", "-R", *(private_tmp(jdk, work / f"tmp{number}") + NEW_PIDS + INNER_JAVA if number % 2
                                    else jdk.java()), f"Own{number}", SECONDS] for number in range(8)]
    script = "".join(shlex.join(map(str, each)) + " & " for each in commands) + "wait"
    found = record("-F", 2000, "--", "sh", "-c", script)
    classes = collections.defaultdict(set)
    for sample in found:
        classes[sample["pid"]] |= {name.split(".")[0] for name in java_functions(sample) if name.startswith("Own")}
    assert sorted(sorted(names) for names in classes.values() if names) == [[f"Own{number}"] for number in range(8)]


def test_a_running_jvm_that_is_killed_meanwhile(jdk):
    if os.geteuid() != 0:
        pytest.skip("needs root, in case Yama restricts ptrace")
    with background(*jdk.java("-Xrs", "-XX:-UsePerfData", "-XX:+DisableAttachMechanism", "Calls", 600)) as jvm:
        wait_for_cpu_time(jvm.pid, 0.4)
        with background(LOCUS, "record", "-p", jvm.pid) as recorder:
            wait_until(lambda: os.path.exists("profile.locus"), "the recording")
            wait_for_cpu_time(jvm.pid, SECONDS)
            jvm.kill()
            jvm.wait()
            assert recorder.wait(60) == 0
    assert share_reaching(samples(), "Calls.main") >= 0.99


@longer_if_busy
def test_as_an_ordinary_user(jdk, work, seconds):
    prefix = as_ordinary_user()
    if run(*prefix[:-1], "test", "-x", jdk.tool("java"), status=None).returncode != 0:
        pytest.skip("an ordinary user cannot reach this JDK")
    shutil.copytree(jdk.classes, work / "classes", dirs_exist_ok=True)
    run(*prefix, "record", "--", jdk.tool("java"), "-cp", "classes", "Calls", seconds)
    assert share_reaching(samples(), "Calls.main", at_least=500) >= 0.99


def test_a_jvm_of_another_make_gets_one_warning():
    library = build("shares.c", "-shared", "-fPIC", out="libjvm.so")
    loop = "i=0; while [ $i -lt 99999 ]; do i=$((i+1)); done"
    done = locus("record", "--", "env", f"LD_PRELOAD={library}", "sh", "-c", loop)
    assert done.stderr.count("has no gHotSpotVM") == 1 and "perf map" in notes()


def test_a_lambda_has_one_name_across_runs(jdk):
    def lambdas(*arguments):
        # Inlined, mix has no safepoint, and so only a handful of samples.
        java = jdk.java("-XX:CompileCommand=dontinline,Lambdas::mix", "Lambdas", *arguments)
        found = under(record("--", *java), "Lambdas.mix")
        return {name for sample in found for name in java_functions(sample) if name.startswith("Lambdas$$")}
    assert lambdas() == lambdas("others first") != set()


# The package of the only methods that call each routine.
ROUTINES = {"sha": "sun.security.provider.", "md5": "sun.security.provider.", "updateBytes": "java.util.zip.",
            "montgomery": "java.math.", "multiplyToLen": "java.math.", "mulAdd": "java.math.",
            "ghash": "com.sun.crypto.provider.", "counterMode": "com.sun.crypto.provider."}


@pytest.mark.parametrize("how", ["launched", "running", "by a user"])
def test_allocations_have_their_sites_and_types(jdk, how):
    not_on("ptrace", because="sets no breakpoints")
    run(jdk.tool("javac"), "-d", ".", WORKLOADS / "Allocs.java")
    # Buffers of one fixed size, as G1's are, can fall into step with the workload: see docs/memory.md.
    java = [jdk.tool("java"), "-XX:+UseSerialGC", "-Xmn16m", "-cp", ".", "Allocs"]
    if how == "running":
        with background(*java, 10**9) as target:
            wait_until(lambda: "libjava" in pathlib.Path(f"/proc/{target.pid}/maps").read_text(), "the JVM")
            with attached("--alloc", "-p", target.pid):
                wait_until(lambda: locus("export", "--format", "jsonl").stdout.count("long[]") > 100, "allocations")
    else:
        prefix = as_ordinary_user() if how == "by a user" else [LOCUS]
        if run(*prefix[:-1], "test", "-x", jdk.tool("java"), status=None).returncode != 0:
            pytest.skip("an ordinary user cannot reach this JDK")
        done = run(*prefix, "record", "--alloc", "--", *java, 400000)
        # It allocates gigabytes a second, so a user's small rings may overflow.
        allocations = samples("profile.locus", "-e", "alloc")
        with_lost = weight(allocations) * (1 + info()["lost"] / len(allocations))
        assert weight(allocations) * 0.95 < int(done.stdout.split()[3]) < with_lost * 1.05
    found = [sample for sample in samples("profile.locus", "-e", "alloc") if "Allocs.round" in functions(sample)]
    assert share(found, lambda sample: sample["stack"] == "complete") >= 0.99
    for site, kind, size, part in (("bytesSite", "byte[]", 192, 1 / 2), ("nodeSite", "Allocs$Node", 32, 1 / 3),
                                   ("leakySite", "long[]", 1024, 1 / 6)):
        own = [sample for sample in found if sample["type"] == kind]
        assert share(own, lambda sample: f"Allocs.{site}" in functions(sample) and sample["size"] == size) > 0.98
        assert weight(own) / weight(found) == pytest.approx(part, abs=0.1)
    assert "Allocs$Node" in locus("report", "--by", "type").stdout
    assert "nothing is known" in locus("report", "-e", "live", status=1).stderr


def test_the_blocks_of_a_launcher_do_not_pass_for_the_heap_of_its_jvm(jdk):
    not_on("ptrace", because="sets no breakpoints")
    run(jdk.tool("javac"), "-d", ".", WORKLOADS / "Allocs.java")
    locus("record", "--alloc=4K", "--", jdk.tool("java"), "-Xmn16m", "-cp", ".", "Allocs", 100000)
    assert "nothing is known" in locus("report", "-e", "live", status=1).stderr


def test_the_routines_of_the_jvm_have_only_true_callers(jdk):
    if jdk.major < 11:
        pytest.skip("the workload needs Java 11")
    run(jdk.tool("javac"), "-d", ".", WORKLOADS / "java11" / "Stubs.java")
    found = while_in(record("-F", "2000", "--", jdk.tool("java"), "-cp", ".", "Stubs"), "Stubs.main")
    assert share(found, lambda sample: java_functions(sample)[-1:] == ["Stubs.main"]) > 0.98
    calls = [(functions(sample)[0], java_functions(sample)) for sample in found]
    judged = [(routine, callers[0], package) for routine, callers in calls for prefix, package in ROUTINES.items()
              if routine.startswith(prefix) and callers]
    assert len(judged) > 300
    # Where the inlined caller is not certain, the method that it was compiled into stands alone.
    wrong = collections.Counter((routine, caller) for routine, caller, package in judged
                                if not caller.startswith((package, "Stubs.", "Stubs$$", "java.security.", "javax.")))
    assert not wrong
