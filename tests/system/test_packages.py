"""locus as it reaches users. scripts/test-packages builds what these tests need, and runs them."""
import json
import os
import pathlib
import pty
import re
import select
import shutil

import pytest

import harness
from harness import BUILD, ROOT, locus, need, run

DESCRIBED = BUILD / "described"


def check_records_and_reports(*locus_command, program="./shares"):
    run(*locus_command, "record", "-F", "4000", "--", program, "20")
    report = run(*locus_command, "report").stdout
    assert re.search(r"\bhalf\b.*\bthird\b.*\bfifth\b", report, re.DOTALL), report
    lines = run(*locus_command, "export", "--format", "jsonl").stdout.splitlines()
    found = harness.with_user_stack([json.loads(line) for line in lines])
    assert harness.share(found, lambda sample: harness.functions(sample)[1:3] == ["outer", "main"]) > 0.9


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    need("dpkg-shlibdeps", "file")
    folder = tmp_path_factory.mktemp("deb")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("locus_*.deb")
    return package


# What is installed goes to a layer in memory, and the checkout is hidden.
PRIVATE_SYSTEM = """
mkdir layers && mount -t tmpfs tmpfs layers
for folder in usr etc var; do
  mkdir layers/$folder layers/$folder-work
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$PWD/layers/$folder,workdir=$PWD/layers/$folder-work" /$folder
done
mount -t tmpfs tmpfs "$1"
mount -t tmpfs tmpfs /run  # the package's scripts must not reach a running systemd
touch ready
exec sleep infinity
"""


@pytest.fixture
def private_system(work):
    """A command prefix under which a package can be installed without a trace on this machine."""
    harness.need_namespaces()
    with harness.background("unshare", "--mount", "sh", "-ec", PRIVATE_SYSTEM, "sh", ROOT) as holder:
        harness.wait_until(lambda: os.path.exists("ready") or holder.poll() is not None, "the mounts")
        if holder.poll() is not None:
            pytest.skip("may not mount overlays")
        yield ["nsenter", "--target", holder.pid, "--mount", "--wd"]


def test_the_deb_installs_and_works(deb, private_system):
    need("zsh", "fish", "mandoc", "systemd-analyze")
    harness.build("shares.c")
    shutil.copy(deb, "locus.deb")
    was_installed = os.path.exists("/usr/bin/locus")
    # A container's dpkg is often told to leave out manuals.
    run(*private_system, "dpkg", "--path-include=/usr/share/*", "--install", "locus.deb")
    assert os.path.exists("/usr/bin/locus") == was_installed

    def shell(command):
        return run(*private_system, "bash", "-ec", command).stdout

    check_records_and_reports(*private_system, "/usr/bin/locus")
    examples = "/usr/share/doc/locus/examples"
    shell(f"gcc {examples}/offsets.c $(pkg-config --cflags --libs locus) -o offsets")
    assert shell("./offsets") == shell("locus export --format offsets")
    assert '"half"' in shell(f"/usr/bin/python3 -B {examples}/samples.py")
    assert "frequency" in shell("mandoc -T html /usr/share/man/man1/locus-record.1.gz")
    assert shell("zsh -fc 'autoload compinit; compinit -uD; echo $_comps[locus]'") == "_locus\n"
    assert shell("HOME=$PWD fish -c 'complete -C \"locus rec\"'").startswith("record\t")
    assert "_locus" in shell("set +e; . /usr/share/bash-completion/bash_completion; _completion_loader locus; "
                             "complete -p locus")
    assert shell("id -gn locus") == "locus\n"
    assert shell("systemd-analyze verify --man=no locus-record.service 2>&1") == ""
    assert shell("systemctl --root=/ is-enabled locus-record.service || true") == "disabled\n"
    assert "CAP_SYS_ADMIN" in shell("cat /usr/lib/systemd/system/locus-record.service.d/*.conf")
    run(*private_system, "dpkg", "--purge", "locus")
    assert shell("find layers/usr -name '*locus*'") == ""


def test_the_deb_depends_on_the_package_of_each_library_that_it_loads(deb, work):
    run("dpkg-deb", "--extract", deb, "files")
    owners = set()
    for binary in "files/usr/bin/locus", *work.rglob("liblocus.so.1"):
        for library in re.findall(r"NEEDED +(\S+)", run("objdump", "-p", binary).stdout):
            native = run("gcc", "-print-multiarch").stdout.strip()
            owners.add(run("dpkg", "--search", f"*/lib/{native}/{library}").stdout.split(":")[0])
        assert not re.search("RPATH|RUNPATH", run("objdump", "-p", binary).stdout)
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    assert {entry.split()[0] for entry in depends.split(",")} == owners
    assert "libc6" in owners


def test_a_clone_installs_and_works(work):
    need("git", "ccache")
    run("git", "clone", "--quiet", ROOT.as_uri(), "clone")
    # With the same flags as build/, ccache has every object.
    kept = r"CMAKE_(UNITY_BUILD\w*|CXX_COMPILER|CXX_COMPILER_LAUNCHER|BUILD_TYPE|CXX_FLAGS)|LOCUS_WERROR"
    settings = [f"-D{line}" for line in (BUILD / "CMakeCache.txt").read_text().splitlines()
                if re.match(f"({kept}):", line)]
    in_clone = {"cwd": "clone", "timeout": 3600,
                "env": {**os.environ, "CCACHE_BASEDIR": str(work / "clone"), "CCACHE_NOHASHDIR": "1"}}
    run("cmake", "-B", "build", "-G", "Ninja", *settings, **in_clone)
    run("cmake", "--build", "build", "--parallel", os.cpu_count(), **in_clone)
    run("cmake", "--install", "build", "--prefix", work / "prefix", **in_clone)
    shutil.rmtree("clone")
    harness.build("shares.c")
    check_records_and_reports(work / "prefix/bin/locus")


@pytest.fixture
def empty_root(work):
    """Holds the static locus and a program to profile, and nothing else."""
    harness.need_namespaces()
    root = work / "root"
    root.mkdir()
    shutil.copy(BUILD / "locus-static", root / "locus")
    harness.build("shares.c", "-static", out=root / "shares")
    return root


def test_the_static_executable_works_in_an_empty_root(empty_root):
    (empty_root / "proc").mkdir()
    inside = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={empty_root}", "/locus"]
    check_records_and_reports(*inside, program="/shares")
    assert "passed" in run(*inside, "doctor").stdout
    # With no network features, it says so and goes on.
    run("strip", empty_root / "shares")
    done = run(*inside, "record", "--", "/shares", "5", env={**os.environ, "DEBUGINFOD_URLS": "file:///absent"})
    assert "the static locus cannot download" in done.stderr
    assert "the static locus cannot push" in run(*inside, "push", "http://127.0.0.1:4040", status=1).stderr


def test_without_proc_the_static_executable_reports_and_says_why_it_cannot_record(empty_root):
    inside = ["unshare", f"--root={empty_root}", "/locus"]
    assert "mount -t proc" in run(*inside, "record", "--", "/shares", status=1).stderr
    locus("record", "-o", empty_root / "profile.locus", "--", empty_root / "shares", "10")
    assert "half" in run(*inside, "report").stdout


def check_abi(header, status):
    need("abidiff")
    if run("getconf", "LONG_BIT").stdout != "64\n":
        pytest.skip("the baseline is that of 64-bit machines")
    return run(ROOT / "packaging/check-abi", BUILD / "liblocus.so", header, status=status).stdout


def test_the_abi_is_that_of_the_baseline():
    check_abi(ROOT / "include/locus/locus.h", status=0)


@pytest.mark.parametrize("old, new, named", [
    ("uint32_t caller;", "uint64_t caller;", "locus_stack"),
    ("uint64_t lost_samples;", "uint64_t first, lost_samples;", "locus_recording"),
    ("LOCUS_STACK_TRUNCATED = 2", "LOCUS_STACK_TRUNCATED = 9", "LOCUS_STACK_TRUNCATED"),
    ("uint64_t index, locus_sample*", "uint32_t index, locus_sample*", "locus_get_sample"),
    ("const char* locus_version(void);", "", "locus_version"),
])
def test_the_abi_check_finds_a_break(work, old, new, named):
    (work / "locus.h").write_text((ROOT / "include/locus/locus.h").read_text().replace(old, new))
    assert named in check_abi("locus.h", status=1)


def all_helps(*command):
    """Each command's words and its --help."""
    text = locus(*command, "--help").stdout
    yield command, text
    listed = re.search(r"^Subcommands:\n((?:  .*\n)+)", text, re.MULTILINE | re.IGNORECASE)
    for name in re.findall(r"^  (\w+)", listed[1], re.MULTILINE) if listed else []:
        yield from all_helps(*command, name)


def long_options(help_text):
    return set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_text, re.MULTILINE))


def test_each_command_has_a_clean_manual_page_with_its_options():
    need("mandoc")
    pages = set()
    for command, text in all_helps():
        page = DESCRIBED / "man1" / ("-".join(["locus", *command]) + ".1")
        pages.add(page)
        complaints = run("mandoc", "-T", "lint", "-W", "warning", page, status=None).stdout.splitlines()
        # A date would make two builds differ.
        assert [line for line in complaints if "missing date" not in line] == []
        shown = re.sub(".\b", "", run("mandoc", "-T", "ascii", page).stdout)
        assert long_options(text) <= set(re.findall(r"--[\w-]+", shown))
    assert pages == set(DESCRIBED.glob("man1/*")) and len(pages) > 10


def bash_offers(line):
    words = " ".join(f"'{word}'" for word in re.sub("([=:])", r" \1 ", line).split(" "))
    return run("bash", "-c", f"""source {DESCRIBED}/locus.bash; COMP_WORDS=({words})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _locus; printf '%s\\n' "${{COMPREPLY[@]}}" """).stdout.split()


def fish_offers(line):
    need("fish")
    done = run("fish", "--no-config", "-c", f"source {DESCRIBED}/locus.fish; complete -C '{line}'",
               env={**os.environ, "HOME": os.getcwd()})
    assert done.stderr == ""
    return [offer.split("\t")[0].split("=")[-1] for offer in done.stdout.splitlines()]


# zsh completes only on a terminal. Its matches are caught on their way through compadd.
ZSH_SETUP = """
fpath=($DESCRIBED $fpath); autoload compinit; compinit -uD
compadd() {
  if [[ ${@[1,(i)(-|--)]} != *-[ODA]\\ * ]]; then
    local -a found; builtin compadd -A found "$@"; print -rl -- $found >>offers
  fi
  builtin compadd "$@"
}
finish() { zle complete-word; mv offers finished }; zle -N finish; bindkey '^I' finish
: >offers
"""


def zsh_offers(line):
    need("zsh")
    pathlib.Path(".zshrc").write_text(ZSH_SETUP)
    ours, theirs = pty.openpty()
    env = {**os.environ, "ZDOTDIR": os.getcwd(), "DESCRIBED": str(DESCRIBED), "TERM": "xterm"}

    def finished():
        if select.select([ours], [], [], 0)[0]:
            os.read(ours, 65536)
        return os.path.exists("finished")

    with harness.background("setsid", "--ctty", "--wait", "zsh", "-di", stdin=theirs, stdout=theirs, stderr=theirs,
                            env=env):
        os.write(ours, f"{line}\t".encode())
        harness.wait_until(finished, "zsh")
        os.close(ours)
    os.close(theirs)
    offers = pathlib.Path("finished").read_text().split()
    os.remove("finished")
    return offers


@pytest.mark.parametrize("offers", [bash_offers, fish_offers, zsh_offers])
def test_a_shell_completes_commands_options_and_values(work, offers):
    (work / "run.locus").touch()
    (work / "runs").mkdir()
    for line, expected in {
        "locus rec": {"record"},
        "locus jvm ": {"list", "cmd"},
        "locus jvm list --format j": {"json"},
        "locus record --call-graph ": {"dwarf", "fp", "none"},
        "locus record --engine=pt": {"ptrace"},
        "locus record -e cycles:u -F 99 --call": {"--call-graph"},
        "locus record -e cycles:u -- readel": {"readelf"},
        "locus report --tree run.": {"run.locus"},
        "locus import --sysroot ru": {"runs"},
        "locus push URL run.": {"run.locus"},
        "locus push URL --follow ru": {"runs"},
    }.items():
        assert {offer.rstrip("/") for offer in offers(line)} == expected, line
    for command, text in all_helps():
        assert set(offers(" ".join(["locus", *command, "--"]))) == long_options(text), command
