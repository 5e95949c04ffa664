"""Whole stacks of each architecture's programs, as its kernels sample them."""
import json
import pathlib
import shutil

import pytest

from guest import AS_USER, TRIPLES, on, on_each
from harness import WORKLOADS, functions, leaf, locus, run, samples, share, user_frames, with_user_stack

# Each is an architecture and its compiler's flags. Without -g, ARMv7 has only .ARM.exidx.
BUILDS = {
    "i386": ("i386", []),
    "arm64": ("arm64", []),
    "pac": ("arm64", ["-mbranch-protection=standard"]),
    "thumb": ("armhf", ["-g0", "-funwind-tables"]),
    "arm": ("armhf", ["-g0", "-funwind-tables", "-marm"]),
    "debug-frame": ("armhf", []),
}
ARM_PAIRS = [("arm64", "arm64"), ("arm64-pac", "pac"), ("armhf", "thumb"), ("arm64", "thumb")]
ON_ARM = on_each("variant", *ARM_PAIRS)
EVERYWHERE = on_each("variant", *ARM_PAIRS, ("armhf", "arm"), ("armhf", "debug-frame"), ("amd64", "i386"))
# Each is a command, and the calls that lead to its work. They last long enough to outweigh the loader, which
# on ARMv7 has no unwind entries.
CHAINS = {"shares": ("./shares 10", ["outer", "main"]), "stacks": ("./stacks sorts 260", ["sorts", "outer", "main"])}


def build(guest, source, variant):
    arch, flags = BUILDS[variant]
    return guest.build(source, *flags, arch=arch)


def is_under(sample, chain):
    return f" {' '.join(chain)} " in f" {' '.join(map(str, functions(sample)))} "


def during(function, found):
    """One thread's samples from the first under a function to the last, so without its start and end."""
    inside = [at for at, sample in enumerate(found) if function in functions(sample)]
    assert inside, f"no stack has {function}"
    return [sample for sample in found[inside[0]:inside[-1]] if sample["tid"] == found[inside[0]]["tid"]]


def check_chain(found, chain):
    found = with_user_stack(found)
    assert share(found, lambda sample: is_under(sample, chain), at_least=300) >= 0.98
    assert share(found, lambda sample: sample["stack"] == "complete") >= 0.98
    for frame in (frame for sample in found for frame in user_frames(sample)):
        # A signature would put an address outside every mapping.
        assert frame["kind"] == "native" and not (frame["function"] or "").startswith("$")


@EVERYWHERE
@pytest.mark.parametrize("workload", CHAINS)
def test_stacks_reach_main(guest, variant, workload):
    command, chain = CHAINS[workload]
    build(guest, f"{workload}.c", variant)
    found = guest.record(f"-- {command}")
    check_chain(found, chain)
    if variant != "i386":
        assert all(int(frame["offset"], 16) % 2 == 0 for sample in found for frame in user_frames(sample))
    if workload == "stacks":
        assert share(found, lambda sample: is_under(sample, ["qsort_r"])) > 0.5


@ON_ARM
@pytest.mark.parametrize("workload", CHAINS)
def test_perfs_recordings_reach_main_when_imported_on_another_architecture(guest, variant, workload):
    command, chain = CHAINS[workload]
    program = build(guest, f"{workload}.c", variant)
    guest.run(f"perf record -N --no-bpf-event -e cpu-clock -F 999 --call-graph dwarf {command}")
    guest.get("perf.data")
    pathlib.Path("sysroot/tmp/work").mkdir(parents=True)
    shutil.move(program, "sysroot/tmp/work")
    libraries = pathlib.Path("usr/lib", TRIPLES[BUILDS[variant][0]])
    ("sysroot" / libraries).mkdir(parents=True)
    for library in (*(guest.root / libraries).glob("ld-*"), guest.root / libraries / "libc.so.6"):
        shutil.copy(library, "sysroot" / libraries)
    locus("import", "perf.data", "--sysroot", "sysroot")
    check_chain([sample for sample in samples() if sample["comm"] == workload], chain)


@EVERYWHERE
@pytest.mark.parametrize("mode", ["signals", "rt_signals"])
def test_a_handler_leads_through_the_kernels_trampoline_to_the_interrupted_code(guest, variant, mode):
    build(guest, "stacks.c", variant)
    found = [sample for sample in guest.record(f"-- ./stacks {mode} 10") if leaf(sample) == "hot"]
    assert share(found, lambda sample: is_under(sample, ["hot", "handler"])
                 and is_under(sample, [mode, "outer", "main"]) and sample["stack"] == "complete") >= 0.98


@on_each("variant", *ARM_PAIRS, ("amd64", "i386"))
@pytest.mark.parametrize("mode, rounds", [("signal_storm", 20), ("system_calls", 25)])
def test_stacks_are_whole_on_the_way_into_and_out_of_the_kernel(guest, variant, mode, rounds):
    build(guest, "stacks.c", variant)
    found = during("main", with_user_stack(guest.record(f"-- ./stacks {mode} {rounds}")))
    assert share(found, lambda sample: is_under(sample, [mode, "outer", "main"])) >= 0.98


@on_each("variant", ("arm64", "arm64"), ("arm64-pac", "pac"), ("armhf", "thumb"))
def test_the_vdso_is_named_and_left_for_its_caller(guest, variant):
    build(guest, "stacks.c", variant)
    # ARMv7's libc has unwind entries only where an exception may pass. The rest are in its debug file.
    options = "--debug-dir /opt/debug" if variant == "thumb" else ""
    found = during("main", guest.record(f"{options} -- ./stacks clocks 20"))
    assert share(found, lambda sample: is_under(sample, ["clocks", "outer", "main"])) >= 0.98
    assert share(found, lambda sample: sample["frames"][0]["image"] == "[vdso]"
                 and "clock_gettime" in (leaf(sample) or "")) > 0.1


@on_each("arch", ("armhf", "armhf"), ("arm64", "armhf"))
def test_arm_code_without_unwind_entries_ends_there_and_the_report_names_the_flag(guest, arch):
    guest.build("shares.c", "-g0", arch=arch)
    assert share(guest.record("-- ./shares 1"), lambda sample: sample["stack"] == "no_unwind_info") >= 0.95
    report = locus("report")
    assert "-funwind-tables" in report.stdout + report.stderr


@on_each("arch", ("arm64", "arm64"), ("arm64", "armhf"), ("armhf", "armhf"))
def test_regions_that_grow_stay_with_their_own_process(guest, arch):
    guest.build("grow_anon.c", arch=arch)
    found = [sample for sample in guest.record("-- ./grow_anon 4 8") if sample["frames"][0]["kind"] != "kernel"]
    assert share(found, lambda sample: sample["frames"][0]["kind"] == "anon") >= 0.99
    pages = {(sample["pid"], frame["image"], int(frame["offset"], 16) >> 12)
             for sample in found if (frame := sample["frames"][0])["kind"] == "anon"}
    assert [page for _, _, page in sorted(pages)] == [megabytes * 256 - 1 for megabytes in range(2, 6)]
    assert len({image for _, image, _ in pages}) == 4


@on("armhf")
def test_a_256_mb_board_records_and_reports_with_the_default_settings(guest):
    guest.build("shares.c")
    report = guest.run("locus record -- ./shares 5; locus report --format json")
    assert "warning" not in report.stderr and ", 0 lost" in report.stderr
    assert json.loads(report.stdout)
    found = guest.samples()
    for function, expected in (("half", 0.5), ("third", 0.3), ("fifth", 0.2)):
        assert share(found, lambda sample: leaf(sample) == function) == pytest.approx(expected, abs=0.03)


@on_each("recorder, arch", ("armhf", "locus", "armhf"), ("arm64", "locus32", "armhf"), ("arm64", "locus32", "arm64"),
         ("amd64", "locus32", "i386"), ("amd64", "locus32", "amd64"))
def test_a_32_bit_locus_writes_profiles_that_read_the_same_everywhere(guest, recorder, arch):
    guest.build("shares.c", arch=arch)
    # The i386 build is not optimised, and falls behind at the usual rate on the guest's one slow CPU.
    found = guest.record("-F 199 --stack-size 4096 -- "
                         "sh -c './shares 5; dd if=/dev/urandom of=/dev/null bs=64k count=200'", recorder)
    assert share(during("outer", with_user_stack(found)), lambda sample: is_under(sample, ["outer", "main"])) >= 0.98
    assert share([sample for sample in found if sample["comm"] == "dd"], at_least=30,
                 condition=lambda sample: sample["frames"][0]["kind"] == "kernel"
                 and sample["frames"][0]["function"]) >= 0.8
    for command in ("export --format jsonl", "export --format offsets", "report", "info --format json"):
        assert guest.run(f"{recorder} {command}").stdout == locus(*command.split()).stdout


@on_each("recorder", ("arm64-pac", "locus"), ("arm64", "locus32"))
def test_the_self_test_passes_with_signed_returns_and_on_a_64_bit_kernel(guest, recorder):
    assert "passed" in guest.run(f"{recorder} doctor").stdout


JAVA = ("/usr/lib/jvm/default-java/bin/java -XX:CompileCommand=quiet "
        "-XX:CompileCommand=exclude,Hot::i1 -XX:CompileCommand=exclude,Hot::i2")


def put_java_workload(guest):
    run("javac", "--release", "11", "-d", ".", WORKLOADS / "Hot.java")
    guest.put("Hot.class")


@on("arm64")
def test_java_stacks_reach_main(guest):
    put_java_workload(guest)
    found = during("Hot.main", with_user_stack(guest.record(f"-- {JAVA} Hot 4")))
    assert share(found, lambda sample: "Hot.main" in functions(sample), at_least=2000) >= 0.95
    assert share(found, lambda sample: is_under(sample, ["Hot.b", "Hot.a", "Hot.main"])) > 0.1
    assert share(found, lambda sample: is_under(sample, ["Hot.i2", "Hot.i1", "Hot.main"])) > 0.1


@on("arm64")
def test_yama_costs_java_frames_and_one_warning_names_the_remedy(guest):
    put_java_workload(guest)
    done = guest.run(f"""sysctl kernel.perf_event_paranoid=2 kernel.yama.ptrace_scope=1
                         {AS_USER} {JAVA} Hot 1000 &
                         until grep -qs 'Service Thread' /proc/$!/task/*/comm; do sleep 0.5; done; sleep 2
                         {AS_USER} locus record -d 0.5 -p $!; kill -9 $!""")
    assert done.stderr.count("kernel.yama.ptrace_scope") == 1
    assert share(guest.samples(), lambda sample: all(frame["kind"] != "java" for frame in sample["frames"])) == 1
