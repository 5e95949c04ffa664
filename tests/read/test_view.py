"""What locus view and the SVG export write. scripts/test-viewer tests the page in a browser."""
import base64
import json
import os
import pathlib
import re
import xml.etree.ElementTree as ElementTree
import zlib

import pytest

from harness import WORKLOADS, build, locus, wait_until
from profile_file import Sample, make_profile

pytestmark = pytest.mark.usefixtures("work")

SMALL = [Sample(["main", "parse", "read"], 500), Sample(["main", "eval", "eval"], 300), Sample(["main"], 200, pid=8)]
HOSTILE = "</script><svg onload=alert(1)>&amp;]]>\x01\uffff\udcff"
NO_DESKTOP = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}


def names_in_page(*arguments):
    page = locus("view", "-o", "-", *arguments).stdout
    return json.loads(zlib.decompress(base64.b64decode(re.search(r'id="names">([^<]*)', page)[1])))


def boxes(*arguments):
    """The title, left edge and width of each box, in thousandths of the graph."""
    picture = ElementTree.fromstring(locus("export", "--format", "svg", *arguments).stdout)
    return [(group[0].text, round((float(group[1].get("x")) - 10) / 1.18), round(float(group[1].get("width")) / 1.18))
            for group in picture.findall("{*}g")]


def test_the_page_opens_only_on_a_desktop_and_without_an_output(work):
    opener = work / "xdg-open"
    opener.write_text('#!/bin/sh\necho "$@" >>opened\n')
    opener.chmod(0o755)
    plain = {**NO_DESKTOP, "PATH": str(work)}
    assert "wrote first.html" in locus("view", make_profile(SMALL, "first.locus"), env=plain).stderr
    locus("view", "first.locus", "-o", "named.html", env={**plain, "DISPLAY": ":99"})
    locus("view", make_profile(SMALL), env={**plain, "WAYLAND_DISPLAY": "none"})
    assert wait_until(lambda: os.path.exists("opened") and (work / "opened").read_text(), "xdg-open") == (
        "./profile.html\n")
    opener.unlink()
    assert "open profile.html in a browser" in locus("view", env={**plain, "DISPLAY": ":99"}).stderr


def test_a_filter_keeps_other_names_out_of_the_page():
    make_profile(SMALL)
    assert [each["name"] for each in names_in_page("--pid", "8")["functions"]] == ["main"]
    assert "app7" in locus("view", "--comm", "nothing", status=1).stderr
    assert not os.path.exists("profile.html")


def test_source_text_is_shown_only_while_it_is_what_ran():
    source = pathlib.Path("shares.c").absolute()
    source.write_text((WORKLOADS / "shares.c").read_text())
    locus("record", "-F", "4000", "--", build(source), "5")

    def half(*arguments):
        names = names_in_page(*arguments)
        line = next(line for line in names["lines"] if names["functions"][line["fn"]]["name"] == "half")
        return line["text"] or names["files"][line["file"]]["problem"]

    assert half() == "KEEP void half(void) { SPIN(5); }"
    assert "--no-source" in half("--no-source")
    os.utime(source, (0, source.stat().st_mtime + 3600))
    assert "changed since the recording" in half()
    source.unlink()
    assert "not found" in half()


def test_a_file_that_is_no_source_stays_out_of_the_page():
    pathlib.Path("secret").write_text("password\n" * 30)
    pathlib.Path("liar.c").write_text('#line 1 "secret"\n' + (WORKLOADS / "shares.c").read_text())
    locus("record", "-F", "4000", "--", build(pathlib.Path("liar.c").absolute()), "5")
    names = names_in_page()
    assert any(file["path"].endswith("secret") for file in names["files"]) and "password" not in str(names)


def test_svg_boxes_have_their_weights_and_stand_on_their_callers():
    make_profile(SMALL)
    assert [(title.split()[0], x, pytest.approx(width, abs=1)) for title, x, width in boxes()] == [
        ("all", 0, 1000), ("main", 0, 1000), ("eval", 0, 300), ("parse", 300, 500), ("eval", 0, 300),
        ("read", 300, 500)]


def test_svg_has_a_graph_for_each_event():
    make_profile([Sample(["a"]), Sample(["b"], event=1)], events=["cpu-clock", "page-faults"])
    assert [title.split()[0] for title, _, _ in boxes()] == ["all", "a", "all", "b"]


def test_names_stay_text():
    make_profile([Sample([HOSTILE])], image=HOSTILE, host=HOSTILE, events=[HOSTILE])
    assert boxes()[1][0].startswith("</script><svg onload=alert(1)>&amp;]]>\\x01\ufffd\ufffd (100%")
    assert "onload" not in locus("view", "-o", "-").stdout


def test_an_empty_profile_says_so():
    make_profile([])
    assert "record for longer" in locus("view", "-o", "empty.html").stderr
    assert "no samples" in locus("export", "--format", "svg").stdout and boxes() == []
