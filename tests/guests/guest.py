"""A Debian kernel under QEMU, in which tests run shell commands. The other end is the script `init`."""
import dataclasses
import os
import pathlib
import re
import select
import shutil
import subprocess
import time

import pytest

import harness

TRIPLES = {"amd64": "x86_64-linux-gnu", "i386": "i686-linux-gnu", "arm64": "aarch64-linux-gnu",
           "armhf": "arm-linux-gnueabihf"}
# What scripts/test-guests has prepared.
ARCHITECTURES = os.environ.get("LOCUS_GUESTS", "").split()
# A command prefix. The path keeps busybox's shell from running its own setpriv.
AS_USER = "/usr/bin/" + " ".join(harness.AS_NOBODY)

# The clock advances 4 ns with each instruction. So a busy host changes no count of samples, and an
# interrupt can fall on any instruction, not only on the first of a translated block.
COUNTED_TIME = "-icount shift=2"


@dataclasses.dataclass(frozen=True)
class Machine:
    arch: str
    qemu: str
    console: str
    compat: str = ""  # the 32-bit architecture whose programs it runs too
    kernel_arguments: str = ""


MACHINES = {
    "amd64": Machine("amd64", f"qemu-system-x86_64 -M q35 -cpu Nehalem -m 512 {COUNTED_TIME}", "ttyS0", "i386"),
    "amd64-smp": Machine("amd64", "qemu-system-x86_64 -M q35 -cpu Nehalem -m 512 -smp 4", "ttyS0"),
    "amd64-systemd": Machine("amd64", "qemu-system-x86_64 -M q35 -cpu Nehalem -m 512", "ttyS0",
                             kernel_arguments="systemd=yes"),
    "arm64": Machine("arm64", f"qemu-system-aarch64 -M virt -cpu neoverse-n1 -m 768 {COUNTED_TIME}", "ttyAMA0",
                     "armhf"),
    # With SVE, perf 6.1 asks for a register that cpu-clock refuses.
    "arm64-pac": Machine("arm64", f"qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on,sve=off -m 512 {COUNTED_TIME}",
                         "ttyAMA0"),
    "armhf": Machine("armhf", f"qemu-system-arm -M virt -cpu cortex-a15 -m 256 {COUNTED_TIME}", "ttyAMA0"),
}


def case(machine, *values):
    """A test's parameters, of which the first is its guest. One worker gets all tests of a guest."""
    marks = [pytest.mark.xdist_group(machine),
             pytest.mark.skipif(MACHINES[machine].arch not in ARCHITECTURES, reason="architecture not chosen")]
    return pytest.param(machine, *values, marks=marks)


def on(*machines):
    return pytest.mark.parametrize("guest", [case(machine) for machine in machines], indirect=True)


def on_each(names, *rows):
    return pytest.mark.parametrize(f"guest, {names}", [case(*row) for row in rows], indirect=["guest"])


def locus_for(arch):
    return harness.LOCUS if arch == "amd64" else harness.ROOT / "build-cross" / arch / "locus"


class Guest:
    def __init__(self, machine, shared):
        self.arch = machine.arch
        self._shared = shared
        self._jobs = 0
        home = pathlib.Path(os.environ["LOCUS_CACHE"]) / "guests" / machine.arch
        self.root = home / "root"
        self._qemu = subprocess.Popen(
            [*machine.qemu.split(), *"-accel tcg -nodefaults -nic none -display none -serial stdio -no-reboot".split(),
             "-kernel", next(self.root.glob("boot/vmlinuz-*")), "-initrd", home / "initramfs.cpio",
             "-append", f"console={machine.console} quiet panic=-1 cryptomgr.notests {machine.kernel_arguments}",
             "-virtfs", f"local,path={self.root},mount_tag=root,security_model=none,readonly=on",
             "-virtfs", f"local,path={shared},mount_tag=host,security_model=none"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._wait_until_ready()
        self.put(locus_for(machine.arch), "/opt/bin/locus")
        if machine.compat:
            self.put(locus_for(machine.compat), "/opt/bin/locus32")

    def is_running(self):
        return self._qemu.poll() is None

    def power_off(self):
        self._qemu.kill()
        self._qemu.wait()

    def _wait_until_ready(self, timeout=300):
        """Returns the last job's exit status."""
        console = b""
        deadline = time.monotonic() + timeout
        while not (ready := re.search(rb"guest is ready: (\d+)\s", console)):
            readable, _, _ = select.select([self._qemu.stdout], [], [], max(0, deadline - time.monotonic()))
            more = os.read(self._qemu.stdout.fileno(), 4096) if readable else b""
            if not more:
                self.power_off()
                pytest.fail(f"the guest has {'stopped' if readable else 'hung'}:\n{console.decode(errors='replace')}")
            console += more
        return int(ready[1])

    def run(self, script, status=0):
        """Runs shell commands as root in the test's directory, up to the first that fails."""
        self._jobs += 1
        job = f"job{self._jobs}"
        (self._shared / job).write_text(f"mkdir -pm 777 /tmp/work; cd /tmp/work\n{script}\n")
        os.write(self._qemu.stdin.fileno(), f"{job}\n".encode())
        done = subprocess.CompletedProcess(script, self._wait_until_ready(), (self._shared / "stdout").read_text(),
                                           (self._shared / "stderr").read_text())
        print(f"guest$ {script}\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        assert done.returncode == status
        return done

    def reset(self):
        """Undoes what a test may change. The settings are Debian's."""
        self.run("rm -rf /tmp/work; sysctl -qw kernel.perf_event_paranoid=3 kernel.kptr_restrict=0 "
                 "kernel.perf_event_max_sample_rate=100000 kernel.perf_event_mlock_kb=516 kernel.yama.ptrace_scope=0")

    def put(self, path, destination=None):
        shutil.copy(path, self._shared / "file")
        self.run(f"mv /host/file {destination or pathlib.Path(path).name}; chmod 755 {destination or '*'}")

    def get(self, path):
        # Each write is a round trip to the host, so they are large.
        self.run(f"dd if={path} of=/host/file bs=1M iflag=fullblock status=none")
        shutil.move(self._shared / "file", pathlib.Path(path).name)

    def build(self, source, *flags, arch=None):
        """Compiles a workload on the host and copies it in."""
        program = harness.build(source, *flags, cc=f"{TRIPLES[arch or self.arch]}-gcc")
        self.put(program)
        return program

    def samples(self):
        """The guest's profile.locus, as the host's locus reads it."""
        self.get("profile.locus")
        return harness.samples()

    def record(self, arguments, locus="locus", engine="perf"):
        self.run(f"{locus} record --engine {engine} {arguments}")
        return self.samples()
