"""locus-record.service as the .deb has it, under a real systemd."""
from guest import on
from harness import ROOT, functions, samples, share

PACKAGING = ROOT / "packaging"
UNITS = "/etc/systemd/system"


@on("amd64-systemd")
def test_the_service_records_restarts_after_a_kill_and_has_a_memory_limit(guest):
    guest.build("shares.c")
    guest.run(f"mkdir -p {UNITS}/locus-record.service.d /etc/sysusers.d /etc/locus /usr/local/bin\n"
              "cp /opt/bin/locus /usr/local/bin")
    guest.put(PACKAGING / "locus-record.service", f"{UNITS}/locus-record.service")
    guest.put(PACKAGING / "debian/perf-event-paranoid.conf", f"{UNITS}/locus-record.service.d/paranoid.conf")
    guest.put(PACKAGING / "locus.sysusers", "/etc/sysusers.d/locus.conf")
    said = guest.run("""
        property() { systemctl show --value -p $1 locus-record; }
        wait_for_files() {
          until [ $(ls /var/lib/locus | wc -l) -ge $1 ]; do systemctl -q is-failed locus-record && exit 1; sleep 1; done
        }
        systemd-sysusers /etc/sysusers.d/locus.conf
        systemctl daemon-reload
        systemctl start locus-record
        wait_for_files 1
        cat /sys/fs/cgroup$(property ControlGroup)/memory.max
        kill -KILL $(property MainPID)
        wait_for_files 2
        property NRestarts
        timeout 6 ./shares 100000 || true
        systemctl stop locus-record
        property Result
        stat -c %U /var/lib/locus/*
        cp $(ls /var/lib/locus/* | tail -n 1) last.locus""").stdout.split()
    assert said == [str(1 << 30), "1", "success", "locus", "locus"]
    guest.get("last.locus")
    found = [sample for sample in samples("last.locus") if sample["comm"] == "shares"]
    # An emulated machine takes a tenth of these few samples to load the program.
    assert share(found, lambda sample: "main" in functions(sample)) > 0.7
