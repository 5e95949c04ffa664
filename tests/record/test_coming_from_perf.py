"""Runs every locus command in docs/coming-from-perf.md."""
import re
import shlex

import harness
from harness import run

# The page's times are for people.
SHORTER = {"-d 10": "-d 50ms", "--delay 500ms": "--delay 1ms", "-p PID": "-p $!"}


def test_every_command_of_the_page_succeeds(work):
    harness.need_namespaces()
    harness.need("perf")
    harness.build("shares.c", "-Dhalf=work", out="app")
    (work / "root").mkdir()
    commands = set(re.findall(r"`(locus \w+[^`]*)`", (harness.ROOT / "docs/coming-from-perf.md").read_text()))
    commands.remove("locus record")
    assert len(commands) > 25
    recording = sorted(command for command in commands if command.startswith("locus record"))
    # Last of those, one for the others to read.
    lines = [*recording, "locus record -- ./app", *sorted(commands.difference(recording))]
    script = "\n".join(lines).replace("./app", "./app 3")
    for long, short in SHORTER.items():
        script = script.replace(long, short)
    # In a PID namespace, -a sees only these processes, and all end with the shell.
    run("unshare", "--pid", "--fork", "--mount-proc", "bash", "-exc", f"""
        PATH={shlex.quote(str(harness.BUILD))}:$PATH
        perf record -qN -o perf.data -e cpu-clock ./app 3
        ./app 100000 &
        {script}""")
