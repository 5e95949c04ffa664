"""CPython's frames on an older kernel, and on ARM64."""
import re

from guest import AS_USER, on, on_each
from harness import WORKLOADS, share


def check_torn(found):
    chains = [[frame["function"] for frame in reversed(sample["frames"])
               if frame["language"] == "python" and re.fullmatch("main|[ab][123]", frame["function"] or "")]
              for sample in found]
    chains = chains[next(at for at, chain in enumerate(chains) if chain):]
    assert share(chains, bool, at_least=200) > 0.8
    possible = [["main", *(f"{letter}{link}" for link in (1, 2, 3))][:length] for letter in "ab" for length in range(5)]
    assert share(chains, lambda chain: chain in possible) == 1
    assert share(chains, lambda chain: "a3" in chain) > 0.2 and share(chains, lambda chain: "b3" in chain) > 0.2


def record_torn(guest, engine, prefix=""):
    guest.put(WORKLOADS / "languages" / "torn.py")
    guest.run("sysctl kernel.perf_event_paranoid=2")
    return guest.record("-F 199 -- /usr/bin/python3.11 -S torn.py 6", engine=engine,
                        locus=f"{prefix} {AS_USER if engine == 'perf' else ''} locus")


@on_each("engine", *((machine, engine) for machine in ("amd64", "arm64") for engine in ("bpf", "perf", "ptrace")))
def test_python_stacks_are_not_torn(guest, engine):
    check_torn(record_torn(guest, engine))


@on("amd64")
def test_held_reads_share_a_cpu_quota_with_their_target(guest):
    guest.run("""mkdir groups; mount -t cgroup2 none groups; echo +cpu >groups/cgroup.subtree_control
                 mkdir groups/half; echo 50000 100000 >groups/half/cpu.max""")
    try:
        check_torn(record_torn(guest, "perf", "sh -c 'echo $$ >groups/half/cgroup.procs; exec \"$@\"' sh"))
    finally:
        guest.run("rmdir groups/half; umount groups")
