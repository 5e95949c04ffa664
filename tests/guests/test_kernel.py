"""What only a real kernel of our own can show: the whole system, its own code, and its modules."""
import bisect
import csv
import re

from guest import TRIPLES, on, on_each
from harness import functions, leaf, locus, run, share, symbol_range, user_frames, with_user_stack

ALL_KERNELS = ("amd64", "arm64", "armhf")


def kernel_frames(sample):
    return [frame for frame in sample["frames"] if frame["kind"] == "kernel"]


def of(comm, found):
    return [sample for sample in found if sample["comm"] == comm]


@on(*ALL_KERNELS)
def test_the_whole_system_has_old_and_new_processes_and_no_idle_time(guest):
    guest.build("shares.c", "-funwind-tables")
    guest.run("""cp shares early; ./early 100000 &
                 locus record --engine perf -a -- sh -c "./shares 2; kill $!; sleep 0.3" """)
    found = guest.samples()
    for comm in ("early", "shares"):
        assert share(with_user_stack(of(comm, found)), lambda sample: "main" in functions(sample)) >= 0.95
    assert all(sample["pid"] != 0 for sample in found)


@on(*ALL_KERNELS)
def test_idle_time_is_there_when_asked_for(guest):
    # The emulated kernel spends up to half of this on listing its symbols.
    idle = [sample for sample in guest.record("-a --idle -F 199 -d 5") if sample["pid"] == 0]
    assert share(idle, lambda sample: sample["stack"] == "kernel_only" and sample["comm"].startswith("swapper")
                 and any("idle" in (frame["function"] or "") for frame in sample["frames"])) >= 0.95


@on(*ALL_KERNELS)
def test_kernel_threads_have_their_names_and_stacks(guest):
    # Once it is switched on, this thread scans all the time.
    guest.build("mergeable.c")
    guest.run("""cd /sys/kernel/mm/ksm; echo 0 >sleep_millisecs; echo 1 >run; cd /tmp/work
                 locus record --engine perf -a -- ./mergeable 500; echo 0 >/sys/kernel/mm/ksm/run""")
    found = of("ksmd", guest.samples())
    assert share(found, lambda sample: sample["stack"] == "kernel_only" and not user_frames(sample)) == 1
    # The kernel's own unwinder does not always get that far.
    assert share(found, lambda sample: "ksm_scan_thread" in [frame["function"] for frame in sample["frames"]]) >= 0.75


@on("amd64")
def test_a_32_bit_program_with_two_mappings_of_one_page_is_one_image(guest):
    program = guest.build("shares.c", "-Wl,-z,noseparate-code", arch="i386")
    guest.run("""./shares 100000 & sleep 0.1
                 locus record --engine perf -a -- ./shares 5; kill $!""")
    found = with_user_stack(of("shares", guest.samples()))
    pids = {sample["pid"] for sample in found}
    assert len(pids) == 2
    hot = {name: symbol_range(program, name) for name in ("half", "third", "fifth")}
    for pid in pids:
        own = [sample for sample in found if sample["pid"] == pid]
        assert share(own, lambda sample: user_frames(sample)[0]["image"] == "/tmp/work/shares"
                     and int(user_frames(sample)[0]["vma"], 16) in hot.get(leaf(sample), ())) >= 0.98
        assert all(frame["kind"] != "unknown" for sample in own for frame in sample["frames"])


@on(*ALL_KERNELS)
def test_kernel_offsets_count_from_the_text_wherever_it_was_put(guest):
    found = guest.record("-- dd if=/dev/urandom of=/dev/null bs=4k count=4000")
    guest.get("/proc/kallsyms")
    with open("kallsyms", encoding="utf-8") as lines:
        symbols = {(int(fields[0], 16), fields[2]) for fields in map(str.split, lines)}
    starts = sorted(address for address, _ in symbols)
    anchors = {name: address for address, name in symbols if name in ("_text", "_stext")}
    text = anchors.get("_text", anchors["_stext"])
    if guest.arch == "amd64":
        assert text != 0xffffffff81000000, "the kernel is where it was linked"
    leaves = [sample["frames"][0] for sample in found if sample["frames"][0]["image"] == "[kernel]"]
    assert len(leaves) > 100
    for frame in leaves:
        assert (starts[bisect.bisect(starts, text + int(frame["offset"], 16)) - 1], frame["function"]) in symbols


def table(*arguments):
    return list(csv.DictReader(locus(*arguments).stdout.splitlines(), delimiter="\t"))


def module_file(guest, name):
    return next(guest.root.glob(f"usr/lib/modules/*/kernel/crypto/{name}.ko"))


def disassembled_functions(guest, module):
    """For each address at which objdump shows an instruction of .text, its function."""
    owners = {}
    for line in run(f"{TRIPLES[guest.arch]}-objdump", "-d", "-j", ".text", module).stdout.splitlines():
        if heading := re.fullmatch(r"[0-9a-f]+ <(.+)>:", line):
            function = heading[1]
        elif instruction := re.match(r" +([0-9a-f]+):", line):
            owners[int(instruction[1], 16)] = function
    return owners


def check_module_samples(guest, found, name):
    owners = disassembled_functions(guest, module_file(guest, name))
    inside = [sample for sample in found if sample["frames"][0]["image"] == f"[{name}]"]
    assert len(inside) >= 0.8 * len(found) >= 80
    for sample in inside:
        frame = sample["frames"][0]
        assert frame["kind"] == "kernel"
        # What the kernel adds to a module as it loads it has no address in the file.
        assert not frame["vma"] or frame["function"] == owners[int(frame["vma"], 16)]
    assert share(inside, lambda sample: sample["frames"][0]["vma"]) >= 0.95
    assert share(inside, lambda sample: "hash_sendmsg" in [frame["function"] for frame in kernel_frames(sample)]
                 and {"hash_blocks", "main"} <= set(functions(sample))) >= 0.98


WHIRLPOOL = "./kernel_hash wp512 12"
RIPEMD = "./kernel_hash rmd160 80"


@on(*ALL_KERNELS)
def test_a_hot_module_has_the_addresses_that_objdump_shows(guest):
    guest.build("kernel_hash.c", "-funwind-tables")
    guest.run(f"modprobe -a algif_hash wp512; locus record --engine perf -- {WHIRLPOOL}; rmmod wp512")
    check_module_samples(guest, guest.samples(), "wp512")

    # A row without a VMA is in the PLT that the kernel adds, of which the file knows nothing.
    rows = [row for row in table("export", "--format", "offsets") if row["image"] == "[wp512]" and row["vma"]]
    for given, options in (("offset", []), ("vma", ["--vma", "--section", ".text"])):
        answers = table("resolve", module_file(guest, "wp512"), "--format", "tsv", *options,
                        *(row[given] for row in rows))
        assert [(row["offset"], row["vma"]) for row in answers] == [(row["offset"], row["vma"]) for row in rows]


@on(*ALL_KERNELS)
def test_modules_that_come_and_go_during_a_recording_keep_their_own_samples(guest):
    guest.build("kernel_hash.c", "-funwind-tables")
    found = of("kernel_hash", guest.record(
        f"-- sh -c 'modprobe -a algif_hash wp512; {WHIRLPOOL}; rmmod wp512; modprobe rmd160; {RIPEMD}; rmmod rmd160'"))
    for pid, name in zip(sorted({sample["pid"] for sample in found}), ("wp512", "rmd160"), strict=True):
        check_module_samples(guest, [sample for sample in found if sample["pid"] == pid], name)


@on_each("program", ("arm64", "arm64"), ("arm64", "armhf"))
def test_cycles_are_sampled_on_the_emulated_pmu(guest, program):
    guest.build("shares.c", arch=program)
    found = with_user_stack(guest.record("-e cycles -c 1000000 -- ./shares 2"))
    assert {(sample["event"], sample["period"]) for sample in found} == {("cycles", 1000000)}
    assert share(found, lambda sample: functions(sample)[1:3] == ["outer", "main"]) >= 0.95


@on("amd64")
def test_without_a_pmu_cycles_are_refused_with_the_alternative(guest):
    assert "cpu-clock" in guest.run("locus record --engine perf -e cycles -- true", status=1).stderr
