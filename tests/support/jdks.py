"""The JDKs that tests run on: those in LOCUS_JDKS, separated by colons, or else the one on the PATH."""
import dataclasses
import functools
import os
import pathlib
import re
import shutil

import pytest

from harness import WORKLOADS, need, run


@dataclasses.dataclass(frozen=True)
class Jdk:
    prefix: pathlib.Path
    version: str  # as `java -version` has it
    classes: pathlib.Path  # the workloads, compiled

    @property
    def major(self):
        return int(self.version.removeprefix("1.").split(".")[0])

    def tool(self, name):
        return self.prefix / "bin" / name

    def java(self, *arguments):
        return [self.tool("java"), "-cp", self.classes, *arguments]


@functools.cache
def open_jdk(prefix, scratch):
    version = re.search(r'version "([0-9._]+)', run(prefix / "bin" / "java", "-version").stderr).group(1)
    classes = scratch / f"classes-{version}"
    classes.mkdir()
    run(prefix / "bin" / "javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, *WORKLOADS.glob("*.java"))
    return Jdk(prefix, version, classes)


PREFIXES = [prefix for prefix in os.environ.get("LOCUS_JDKS", "").split(":") if prefix]


@pytest.fixture(name="jdk", params=PREFIXES or [None], ids=lambda prefix: os.path.basename(prefix or "system"))
def jdk_fixture(request, tmp_path_factory):
    if request.param is None:
        need("java", "javac")
    prefix = pathlib.Path(request.param or pathlib.Path(shutil.which("javac")).resolve().parent.parent)
    return open_jdk(prefix, tmp_path_factory.getbasetemp())


def write_java_project(folder, copies):
    """Real sources for javac to work on: the workloads, in as many packages. Returns their paths."""
    paths = []
    for number in range(copies):
        (folder / f"p{number}").mkdir(parents=True)
        for source in WORKLOADS.glob("*.java"):
            paths.append(folder / f"p{number}" / source.name)
            paths[-1].write_text(f"package p{number};\n{source.read_text()}")
    return paths


def private_tmp(jdk, folder):
    """A command prefix that makes `folder` the /tmp of a new mount namespace.

    The JDK is then /tmp/jdk and the workloads are in /tmp/classes, where every user can reach them.
    """
    if not folder.exists():
        (folder / "jdk").mkdir(parents=True)
        folder.chmod(0o1777)
        shutil.copytree(jdk.classes, folder / "classes")
        shutil.copy(WORKLOADS / "jvm_host.py", folder)
    script = 'mount --rbind "$1" "$2/jdk" && mount --rbind "$2" /tmp && cd /tmp && shift 2 && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", jdk.prefix, folder]


INNER_JAVA = ["/tmp/jdk/bin/java", "-cp", "/tmp/classes"]
NEW_PIDS = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
