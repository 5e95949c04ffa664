"""locus top, under tmux and in a PID namespace."""
import re
import shlex
import subprocess

import pytest

import harness
from harness import run, wait_until


class Screen:
    """A tmux server of the test's own, which is the first process of its namespace."""

    def __init__(self, work):
        self.work = work

    def tmux(self, *arguments):
        return run("tmux", "-N", "-u", "-S", self.work / "tmux", *arguments).stdout

    def start(self, script):
        """The terminal's modes are noted before and after the script, whose processes end with the server."""
        (self.work / "script").write_text(f"""ulimit -c 0; trap : INT QUIT; PATH={shlex.quote(str(harness.BUILD))}:$PATH
            stty -g >before; {script}; echo "status $?"; stty -g >after; echo finished; read -r _""")
        self.tmux("new-session", "-d", "-x", 100, "-y", 20, "bash", "script")

    def shows(self, pattern):
        return wait_until(lambda: re.search(pattern, self.tmux("capture-pane", "-p")), pattern, timeout=30)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def assert_restored(self, status):
        self.shows(f"status {status}\nfinished")
        assert (self.work / "before").read_text() == (self.work / "after").read_text()
        assert self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1\n"


@pytest.fixture
def screen(work):
    harness.need("tmux")
    harness.need_namespaces()
    harness.build("shares.c")
    with harness.background("unshare", "--pid", "--fork", "--mount-proc",
                            "tmux", "-D", "-u", "-f", "/dev/null", "-S", work / "tmux", stdin=subprocess.DEVNULL):
        wait_until(lambda: run("tmux", "-N", "-S", work / "tmux", "show", "-s", status=None).returncode == 0, "tmux")
        yield Screen(work)


def test_a_script_shows_its_own_functions(screen):
    screen.start(f"/usr/bin/python3 {harness.WORKLOADS}/languages/shares.py 1000 & locus top -F 2000")
    screen.shows(r"shares.py +three\n")


def test_functions_callers_and_processes(screen):
    screen.start("./shares 10000 & locus top -F 2000")
    screen.shows(r"shares +half\n(.*\n)*.*shares +third\n")
    screen.press("p")
    screen.shows(r"PID +Command\n.* \./shares 10000")
    screen.press("Enter")
    screen.shows(r"Functions in process \d+, \./shares(.*\n)+.*Function\n.* half\n")
    screen.press("c")
    screen.shows(r"Callers of half(.*\n)+.* half\n.* outer\n.* main\n")
    screen.press("Escape")
    screen.shows("Functions in process")
    screen.press("Down", "c")
    screen.shows("Callers of third")
    screen.tmux("resize-window", "-x", 60, "-y", 8)
    screen.shows(r"third\n.* outer\n.* main\nq quit")
    screen.press("q")
    screen.assert_restored(0)


@pytest.mark.parametrize("key, status", [("C-c", 130), ("C-\\", 131)])
def test_signals_restore_the_terminal(screen, key, status):
    screen.start("locus top -- ./shares 10000")
    screen.shows("q quit")
    screen.press(key)
    screen.assert_restored(status)


def test_a_suspended_top_gives_the_terminal_back(screen):
    screen.start("set -m; locus top -- ./shares 10000; stty -g >between; echo suspended; read -r _; fg")
    screen.shows("q quit")
    screen.press("C-z")
    screen.shows("suspended")
    assert (screen.work / "before").read_text() == (screen.work / "between").read_text()
    screen.press("Enter")
    screen.shows("q quit")
    screen.press("q")
    screen.assert_restored(0)


def test_a_command_cannot_steer_the_terminal(screen):
    (screen.work / "shares").rename(screen.work / "\033[2Jodd")
    screen.start("locus top --by process -- sh -c 'echo no''ise | tr a-z A-Z; ./*odd 10000'")
    assert "NOISE" not in screen.shows(r"\d +\./\\x1b\[2Jodd 10000").string


def test_the_window_forgets(screen):
    screen.start("locus top --window 500ms -- sh -c './shares 10000 & until [ -e stop ]; do sleep .1; done;"
                 " kill $!; sleep 100'")
    screen.shows("half")
    (screen.work / "stop").touch()
    screen.shows(r"\n0 samples")


def test_full_tables_start_afresh_and_keep_the_commands_status(work):
    harness.build("shares.c")
    output = harness.locus("top", "--max-tables", 1, "--", "sh", "-c", "timeout 4 ./shares 10000; exit 5",
                           status=5).stdout
    spans = [float(span) for span in re.findall(r"in the last ([\d.]+) s", output)]
    assert output.count(" half\n") >= 2 and max(spans, default=0) < 3
    assert "\033" not in output
