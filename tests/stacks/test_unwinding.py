"""Whole stacks where unwinders tend to fail, against call chains that are known from the source."""
import json
import shutil

import pytest

from harness import (BUILD, WORKLOADS, background, build, for_short_tasks, functions, leaf, locus, need, record, run,
                     samples, share, user_frames, wait_until, with_user_stack)

pytestmark = pytest.mark.usefixtures("work")
X86 = pytest.mark.parametrize("cc", ["gcc", "i686-linux-gnu-gcc"])


def build_stacks(cc, *flags):
    return build("stacks.c", "-pthread", *flags, cc=cc)


def record_mode(program, mode, rounds=80):
    return with_user_stack(record("-F", "4000", *for_short_tasks(), "--", program, mode, rounds))


def has_chain(sample, *chain):
    """Whether these functions follow each other in a stack, callee first."""
    names = functions(sample)
    return any(tuple(names[at:at + len(chain)]) == chain for at in range(len(names)))


def is_whole(sample, *chain):
    return (sample["stack"] == "complete" and functions(sample)[-1] == "_start"
            and has_chain(sample, *chain, "outer", "main"))


def in_hot(found):
    return [sample for sample in found if leaf(sample) == "hot"]


def is_complete(sample):
    return sample["stack"] == "complete"


def has_known_root(sample):
    """The program's entry point, the loader's, or for a thread the C library's clone."""
    root = user_frames(sample)[-1]
    if sample["tid"] != sample["pid"]:
        return is_complete(sample) and "libc.so" in root["image"]
    return is_complete(sample) and (root["function"] == "_start" or "ld-linux" in root["image"])


@X86
@pytest.mark.parametrize("mode, rounds", [("vforks", 300), ("spawns", 500)])
def test_the_parent_of_a_vfork_reaches_main(cc, mode, rounds):
    found = record_mode(build_stacks(cc), mode, rounds)
    if not any(frame["kind"] == "kernel" for sample in found for frame in sample["frames"]):
        pytest.skip("the time is spent in the kernel, which may not be sampled")
    parent = [sample for sample in found if sample["pid"] == found[0]["pid"]]
    assert share(parent, lambda sample: is_whole(sample, mode), at_least=30) > 0.9
    assert share(found, is_complete) > 0.97


@X86
@pytest.mark.parametrize("mode", ["threads", "signal_storm", "system_calls", "sorts"])
def test_stacks_are_complete_at_every_instruction(cc, mode):
    assert share(record_mode(build_stacks(cc), mode, 200), has_known_root, at_least=5) > 0.97


@X86
def test_the_vdso_is_left_for_its_caller(cc):
    found = [sample for sample in record_mode(build_stacks(cc), "clocks", 150)
             if user_frames(sample)[0]["image"] == "[vdso]"]
    assert share(found, lambda sample: is_whole(sample, "clocks") and leaf(sample)) > 0.99


@X86
@pytest.mark.parametrize("mode", ["signals", "rt_signals"])
def test_a_handler_leads_to_the_interrupted_code(cc, mode):
    found = in_hot(record_mode(build_stacks(cc), mode))
    assert share(found, lambda sample: has_chain(sample, "hot", "handler") and is_whole(sample, mode)) > 0.99


@X86
def test_a_handler_on_its_own_stack_is_truncated_at_the_interrupted_code(cc):
    found = in_hot(record_mode(build_stacks(cc), "other_stack"))
    assert share(found, lambda sample: sample["stack"] == "truncated" and len(functions(sample)) >= 4
                 and has_chain(sample, "hot", "handler")) > 0.99


@X86
@pytest.mark.parametrize("chain", [["allocates"], ["realigns"], ["never_returns", "ends_with_call"]])
def test_unusual_frames_have_the_right_caller(cc, chain):
    found = in_hot(record_mode(build_stacks(cc), chain[-1]))
    assert share(found, lambda sample: is_whole(sample, "hot", *chain)) > 0.99


def test_the_copy_gets_past_an_untouched_page():
    found = in_hot(record("--engine", "perf", "-F", "4000", "--", build_stacks("gcc"), "untouched_buffer", 800))
    # Its next frame is larger than the copy.
    assert share(found, lambda sample: functions(sample) == ["hot", "under_buffer", "untouched_buffer"]) > 0.7


def test_eh_frame_needs_no_header():
    found = in_hot(record_mode(build_stacks("gcc", "-Wl,--no-eh-frame-hdr"), "allocates"))
    assert share(found, lambda sample: is_whole(sample, "hot", "allocates")) > 0.99


def test_eh_frame_needs_no_section_headers():
    program = build_stacks("gcc")
    expected = [frame["offset"] for frame in user_frames(in_hot(record_mode(program, "allocates"))[0])[1:]]
    content = bytearray(program.read_bytes())
    content[0x28:0x30], content[0x3c:0x40] = bytes(8), bytes(4)  # e_shoff; e_shnum and e_shstrndx
    program.write_bytes(content)
    assert share(record_mode(program, "allocates", 200), lambda sample: is_complete(sample)
                 and [frame["offset"] for frame in user_frames(sample)[1:]] == expected) > 0.9


def test_rules_come_from_a_separate_debug_frame():
    program = build_stacks("gcc", "-fno-asynchronous-unwind-tables")
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "stacks.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=stacks.debug", program)
    found = in_hot(record_mode(program, "allocates"))
    assert share(found, lambda sample: is_whole(sample, "hot", "allocates")) > 0.99


def record_shares(*flags, cc="gcc"):
    found = record("-F", "4000", "--", build("shares.c", *flags, cc=cc), 10)
    return [sample for sample in found if leaf(sample) in ("half", "third", "fifth")]


def test_frame_pointers_stand_in_and_skip_no_caller():
    found = record_shares("-g0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer")
    assert share(found, lambda sample: is_whole(sample, leaf(sample))) > 0.99


def test_instructions_stand_in_for_both():
    found = record_shares("-g0", "-fno-asynchronous-unwind-tables")
    assert share(found, lambda sample: is_whole(sample, leaf(sample))) > 0.99


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_a_musl_program_is_whole_down_to_main(flags):
    found = record_shares(*flags, cc="musl-gcc")
    assert share(found, lambda sample: functions(sample)[1:3] == ["outer", "main"]) > 0.99


def test_nothing_is_invented_inside_musl():
    found = record_mode(build_stacks("musl-gcc"), "sorts", 100)
    assert share(found, lambda sample: is_whole(sample, "sorts")) > 0.9
    assert all(has_chain(sample, "sorts", "outer", "main") for sample in found if "outer" in functions(sample)[1:])


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_plt_stubs_are_left_for_their_caller(linker):
    need(f"ld.{linker}")
    found = record_mode(build_stacks("gcc", f"-fuse-ld={linker}"), "sorts", 300)
    assert share(found, lambda sample: is_whole(sample, "sorts")) > 0.97
    assert all(is_complete(sample) for sample in found if (leaf(sample) or "").endswith("@plt"))


@pytest.mark.parametrize("command", [
    ["sqlite3", ":memory:", f".read {WORKLOADS / 'query.sql'}"],
    ["g++", "-O2", "-c", WORKLOADS / "compile_me.cpp", "-o", "/dev/null"]], ids=lambda command: command[0])
def test_stripped_programs_reach_their_entry_point(command):
    need(command[0])

    def reaches_root(sample):
        frames = user_frames(sample)
        return "ld-linux" in frames[-1]["image"] or "__libc_start_main" in (frames[-2:][0]["function"] or "")

    found = with_user_stack(record("-F", "499", "--", *command))
    assert share(found, lambda sample: reaches_root(sample) and is_complete(sample)) >= 0.99


def test_a_32_bit_program_is_whole_launched_and_attached():
    program = build("shares.c", cc="i686-linux-gnu-gcc")
    assert share(with_user_stack(record("-F", "2000", "--", program, 40)), is_whole) >= 0.98
    with background(program, 100000) as process:
        wait_until(lambda: "libc" in run("cat", f"/proc/{process.pid}/maps").stdout, "the program to start")
        assert share(record("-F", "4000", "-d", "500ms", "-p", process.pid), is_whole) >= 0.98


def test_a_stripped_go_program_reaches_the_root_of_its_goroutine(work):
    need("go")
    run("go", "build", "-ldflags=-s -w", "-o", "goroutine", WORKLOADS / "goroutine.go")
    found = [sample for sample in record("-F", "4000", "--", work / "goroutine") if leaf(sample) == "main.spin"]
    assert share(found, lambda sample: is_complete(sample)
                 and functions(sample) == ["main.spin", "main.work", "main.main.func1", "runtime.goexit"]) > 0.99


EMULATED = {
    "arm64": ("aarch64-linux-gnu", "qemu-aarch64", []),
    "arm64-pac": ("aarch64-linux-gnu", "qemu-aarch64", ["-mbranch-protection=standard"]),
    "thumb": ("arm-linux-gnueabihf", "qemu-arm", ["-g0", "-funwind-tables"]),
    "arm": ("arm-linux-gnueabihf", "qemu-arm", ["-g0", "-funwind-tables", "-marm"]),
    "thumb-debug-frame": ("arm-linux-gnueabihf", "qemu-arm", []),
}


def sample_emulated(triple, qemu, flags, mode):
    """The samples that a program takes of itself under qemu-user."""
    need(qemu)
    program = build_stacks(f"{triple}-gcc", WORKLOADS / "self_sampler.c", *flags)
    cpu = ["-cpu", "max,pauth-impdef=on"] if qemu == "qemu-aarch64" else []
    run(qemu, *cpu, "-L", f"/usr/{triple}", program, mode, 30 if mode == "sorts" else 80)
    locus("import", "self.data", "--sysroot", "/")
    # The emulator takes long to translate the code that runs once, at the start and in exit.
    found = samples()
    in_mode = [at for at, sample in enumerate(found) if mode in functions(sample)]
    return found[in_mode[0]:in_mode[-1]]


@pytest.mark.emulated
@pytest.mark.parametrize("mode", ["sorts", "rt_signals"])
@pytest.mark.parametrize("variant", EMULATED)
def test_arm_stacks_are_whole(variant, mode):
    found = sample_emulated(*EMULATED[variant], mode)
    assert share(found, lambda sample: is_whole(sample, mode)) >= 0.98


@pytest.mark.emulated
def test_arm_code_without_tables_says_so():
    found = in_hot(sample_emulated("arm-linux-gnueabihf", "qemu-arm", ["-g0"], "allocates"))
    assert share(found, lambda sample: sample["stack"] == "no_unwind_info"
                 and functions(sample) == ["hot", "allocates"]) > 0.99


def test_libdw_agrees_on_recorded_stacks():
    need("perf")
    if not shutil.which(BUILD / "unwinder_bench"):
        pytest.skip("built without LOCUS_TESTS")
    run("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", "199", "--call-graph", "dwarf,65528",
        "-o", "perf.data", "--", "g++", "-fsyntax-only", WORKLOADS / "compile_me.cpp")
    result = json.loads(run(BUILD / "unwinder_bench", "perf.data", 1).stdout)
    assert result["compared_frames"] > 500 and result["disagreements"] == 0
