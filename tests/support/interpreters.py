"""The interpreters that tests run on: the programs in LOCUS_INTERPRETERS, separated by colons, or else Debian's."""
import dataclasses
import os
import pathlib
import re

import pytest

from harness import WORKLOADS, engine_in_use, need

SCRIPTS = WORKLOADS / "languages"
KINDS = {"python": ("python", "py"), "node": ("javascript", "js"), "ruby": ("ruby", "rb"), "php": ("php", "php")}
JIT_FLAGS = {"ruby": ["--yjit"],
             "php": ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M"]}


@dataclasses.dataclass(frozen=True)
class Interpreter:
    program: str
    language: str
    suffix: str
    flags: tuple = ()

    def script(self, name):
        return SCRIPTS / f"{name}.{self.suffix}"

    def command(self, name, *arguments):
        need(self.program)
        return [self.program, *self.flags, self.script(name), *arguments]

    def frames(self, sample):
        """Those of its language, leaf first."""
        return [frame for frame in sample["frames"] if frame["language"] == self.language]

    def calls(self, sample):
        """Their names without a class, leaf first."""
        return [re.split("[#.]|::", frame["function"] or "?")[-1] for frame in self.frames(sample)]


def read_in_time(found):
    """Without the samples that say that their script frames were not read. How many the perf engine reads too late
    depends on how fast the machine switches threads; bench/languages.py holds that share to its target."""
    read = [sample for sample in found
            if not any((frame["function"] or "").endswith(" frames not read]") for frame in sample["frames"])]
    assert len(read) > (0.5 if engine_in_use() == "perf" else 0.9) * len(found)
    return read


def variants_of(program):
    path = pathlib.Path(program)
    language, suffix = next(kind for start, kind in KINDS.items() if path.name.startswith(start))
    name = path.name if path.parent.parent.name == "usr" else path.parent.parent.name
    yield pytest.param(Interpreter(program, language, suffix), id=name)
    if language in JIT_FLAGS:
        yield pytest.param(Interpreter(program, language, suffix, tuple(JIT_FLAGS[language])), id=f"{name}-jit")


DEBIANS = "/usr/bin/python3:/usr/bin/node:/usr/bin/ruby:/usr/bin/php"
ALL = [variant for program in os.environ.get("LOCUS_INTERPRETERS", DEBIANS).split(":") if program
       for variant in variants_of(program)]


def for_each(*languages):
    """Runs a test with each `interpreter` of these languages, or of all."""
    return pytest.mark.parametrize("interpreter", [variant for variant in ALL
                                                   if not languages or variant.values[0].language in languages])
