"""Runs the built locus as a user would, and reads what it wrote."""
import contextlib
import functools
import json
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

import cpu_supply

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("LOCUS_BUILD", ROOT / "build")).resolve()
LOCUS = BUILD / "locus"
WORKLOADS = ROOT / "tests" / "workloads"
SPINNER_FLAGS = ["-O2", "-g", "-fomit-frame-pointer"]
NOBODY = 65534
# The engine of every recording that names none.
CHOSEN_ENGINE = os.environ.get("LOCUS_TEST_ENGINE", "auto")


def missing(what):
    """Skips for want of something installable. CI installs all of those, so there it fails."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            missing(tool)
    if "perf" in tools:
        need_engine("perf")


def conda_prefix(name, package):
    """The folder of a cached environment with a package from conda-forge."""
    if not shutil.which("micromamba"):
        pytest.skip(f"{package} comes from conda-forge, and micromamba is not installed")
    script = 'source scripts/lib/setup.sh; conda_env "$@"'
    return pathlib.Path(run("bash", "-c", script, "bash", name, package, cwd=ROOT, timeout=900).stdout.strip())


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def need_namespaces():
    need_root()
    if run("unshare", "--pid", "--fork", "--mount-proc", "true", status=None).returncode != 0:
        pytest.skip("may not create namespaces")


@functools.cache
def engine_in_use():
    with tempfile.TemporaryDirectory() as directory:
        locus("record", "--", "true", cwd=directory)
        return info(f"{directory}/profile.locus")["engine"]


@functools.cache
def refusal_of(engine):
    """Why an engine cannot record here, or None."""
    done = locus("record", "--engine", engine, "-o", os.devnull, "--", "true", status=None)
    return done.stderr.splitlines()[0] if done.returncode != 0 else None


def need_engine(engine):
    """For a test that names its engine. The perf tool needs what the perf engine does.

    In CI every engine must start, unless the run denies it on purpose.
    """
    if refusal := refusal_of(engine):
        denied = os.environ.get("LOCUS_TEST_DENIED_ENGINES", "").split()
        must_start = os.environ.get("CI") == "true" and engine not in denied
        (pytest.fail if must_start else pytest.skip)(f"no {engine} engine here: {refusal}")


@functools.cache
def for_short_tasks():
    """The options with which the perf engine samples tasks that live for less than a period, if it may."""
    options = ["--child-cgroup"]
    with tempfile.TemporaryDirectory() as directory:
        works = engine_in_use() == "perf" and locus("record", *options, "--", "true", status=None,
                                                    cwd=directory).returncode == 0
    return options if works else []


def not_on(*engines, because):
    """Skips if the engine in use is one of these."""
    if engine_in_use() in engines:
        pytest.skip(f"the {engine_in_use()} engine {because}")


def with_chosen_engine(command):
    """A command as strings, with LOCUS_TEST_ENGINE added to each `locus record`, also inside shell scripts."""
    words = [str(word) for word in command]
    engine = CHOSEN_ENGINE
    # Where `auto` takes ptrace for a command, attaching must ask for it by name.
    if engine == "auto" and {"record", "-p"} <= set(words) and engine_in_use() == "ptrace":
        engine = "ptrace"
    if engine == "auto" or any("--engine" in word for word in words):
        return words
    for at in range(1, len(words)):
        if words[at] == "record" and os.path.basename(words[at - 1]) == "locus":
            return [*words[:at + 1], "--engine", engine, *words[at + 1:]]
    return [word.replace(f"{LOCUS} record ", f"{LOCUS} record --engine {engine} ") for word in words]


def as_ordinary_user():
    """A command prefix that runs locus without privileges, from the test's directory."""
    if engine_in_use() != "ptrace" and int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf_event_paranoid denies ordinary users")
    if CHOSEN_ENGINE == "bpf":
        pytest.skip("the bpf engine is not for ordinary users")
    return unprivileged_locus()


def unprivileged_locus():
    """The same, for a test that does not need perf events."""
    if os.geteuid() != 0:
        return [LOCUS]
    if not os.path.exists("locus"):
        shutil.copy(LOCUS, "locus")
    return [*AS_NOBODY, os.path.abspath("locus")]


AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def run(*command, status=0, timeout=300, **options):
    """Runs a command to its end. status=None accepts any."""
    done = subprocess.run(with_chosen_engine(command), capture_output=True, encoding="utf-8",
                          timeout=timeout, check=False, **options)
    assert status is None or done.returncode == status, f"{command}\n{done.stdout[-2000:]}{done.stderr[-4000:]}"
    return done


@contextlib.contextmanager
def background(*command, **options):
    """A process in a group of its own, which is killed at the end of the block."""
    process = subprocess.Popen(with_chosen_engine(command), start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def locus(*arguments, **options):
    return run(LOCUS, *arguments, **options)


def build(source, *flags, cc="gcc", out=None):
    """Compiles a file of tests/workloads as a spinner, into the current directory."""
    need(cc)
    program = pathlib.Path(out or pathlib.Path(source).stem).absolute()
    run(cc, *SPINNER_FLAGS, f"-I{WORKLOADS}", WORKLOADS / source, "-o", program, *flags)
    return program


def record(*arguments, out="profile.locus", **options):
    """Runs `locus record -o OUT ARGUMENTS`, and returns the samples."""
    if arguments[0] == "--engine":
        need_engine(arguments[1])
    locus("record", "-o", out, *arguments, **options)
    return samples(out)


@contextlib.contextmanager
def attached(*arguments, prefix=(LOCUS,), out="profile.locus"):
    """Records with `locus record ARGUMENTS` for the length of the block."""
    with background(*prefix, "record", "-o", out, *arguments) as recorder:
        # The file takes its name once sampling has started.
        wait_until(lambda: os.path.exists(out) or recorder.poll() is not None, "the recorder")
        yield recorder
        recorder.terminate()
        assert recorder.wait(timeout=120) == 0


def samples(path="profile.locus", *arguments):
    return [json.loads(line) for line in locus("export", path, "--format", "jsonl", *arguments).stdout.split("\n")
            if line]


def info(path="profile.locus"):
    return json.loads(locus("info", path, "--format", "json").stdout)


def user_frames(sample):
    return [frame for frame in sample["frames"] if frame["kind"] != "kernel"]


def functions(sample):
    """The user-space functions of a sample, leaf first."""
    return [frame["function"] for frame in user_frames(sample)]


def leaf(sample):
    """The innermost user-space function, or None."""
    return next(iter(functions(sample)), None)


def with_user_stack(found):
    return [sample for sample in found if sample["stack"] != "kernel_only"]


class TooFewSamples(AssertionError):
    pass


class StarvedOfCpu(TooFewSamples):
    """The only failure after which a test is run again."""


def share(found, condition, at_least=50):
    """The share of samples that meet a condition. Fails if there are too few to tell."""
    if len(found) < at_least:
        slowdown = cpu_supply.OF_THIS_TEST.slowdown()
        failure = StarvedOfCpu if len(found) * slowdown >= at_least else TooFewSamples
        raise failure(f"only {len(found)} samples, and {at_least} are needed; load slowed the test {slowdown:.1f}x")
    return sum(1 for sample in found if condition(sample)) / len(found)


def weight(found, condition=lambda sample: True):
    """The summed periods of the samples that meet a condition."""
    return sum(sample["period"] for sample in found if condition(sample))


def symbol_range(program, name, nm="nm"):
    """A function's VMAs, according to nm."""
    for line in run(nm, "-S", "--defined-only", program).stdout.splitlines():
        fields = line.split()
        if len(fields) == 4 and fields[3] == name:
            return range(int(fields[0], 16), int(fields[0], 16) + int(fields[1], 16))
    raise AssertionError(f"nm shows no {name} in {program}")
