"""liblocus as `cmake --install` leaves it, through its examples and against the exports and binutils."""
import collections
import concurrent.futures
import ctypes
import errno
import importlib.util
import json
import os
import pathlib
import re
import shutil
import sys

import pytest

import harness
from harness import locus, run

ARGUMENT, RANGE, NOT_FOUND, SYSTEM, FORMAT, PARTIAL = range(1, 7)
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
Installed = collections.namedtuple("Installed", "prefix library header examples env")
Recorded = collections.namedtuple("Recorded", "path program")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    # Naming the one component spares the manifest of a real installation.
    run("cmake", "--install", harness.BUILD, "--prefix", folder / "first", "--component", "Unspecified")
    prefix = (folder / "first").rename(folder / "moved")
    (library,) = prefix.rglob("liblocus.so.1")
    env = {**os.environ, "LD_LIBRARY_PATH": str(library.parent), "PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    return Installed(prefix, library, prefix / "include/locus/locus.h", prefix / "share/doc/locus/examples", env)


@pytest.fixture(scope="module")
def lib(installed):
    """The Python example's binding."""
    ctypes.CDLL(installed.library)
    spec = importlib.util.spec_from_file_location("liblocus", installed.examples / "liblocus.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two events in several processes, of a program whose offsets are not its VMAs."""
    harness.not_on("ptrace", because="has no other events")
    folder = tmp_path_factory.mktemp("recorded")
    program = harness.build("inlined_spin.c", "-no-pie", out=folder / "spinner")
    locus("record", "-o", folder / "profile.locus", "-e", "cpu-clock", "-e", "page-faults", "-F", "3000", "--",
          "sh", "-c", f"{program} argument; ls / >/dev/null")
    return Recorded(folder / "profile.locus", program)


@pytest.fixture(scope="module")
def merged(recorded):
    """Also holds the same program at a fixed period."""
    folder = recorded.path.parent
    locus("record", "-o", folder / "second.locus", "-c", "500000", "--", recorded.program)
    locus("merge", recorded.path, folder / "second.locus", "-o", folder / "merged.locus")
    return folder / "merged.locus"


@pytest.fixture
def profile(lib, recorded):
    with lib.Profile(recorded.path) as opened:
        yield opened


def image_of(lib, profile, path):
    (index,) = [index for index, image in enumerate(profile.all(lib.Image)) if image.path == os.fsencode(path)]
    return index


def status_of(lib, function, *arguments):
    with pytest.raises(lib.Error) as raised:
        function(*arguments)
    assert str(raised.value)
    return raised.value.status


def names(frames):
    return [(frame.function.decode(), frame.line) for frame in frames]


def addr2line(program, vma):
    lines = run("addr2line", "-fie", program, hex(vma)).stdout.splitlines()
    return [(function, int(re.search(r":(\d+)", place)[1])) for function, place in zip(lines[::2], lines[1::2])]


def test_the_c_example_built_with_pkg_config_prints_the_offsets_export(installed, recorded, merged, work):
    flags = run("pkg-config", "--cflags", "--libs", "locus", env=installed.env).stdout.split()
    run("gcc", "-std=c99", *STRICT, installed.examples / "offsets.c", *flags, "-o", "offsets")
    for path in recorded.path, merged:
        expected = locus("export", path, "--format", "offsets").stdout
        assert expected.count("\n") > 10
        assert run("./offsets", path, env=installed.env).stdout == expected


def test_the_c_example_builds_with_cmake(installed, recorded, work):
    run("cmake", "-S", installed.examples, "-B", ".", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed.prefix}")
    run("cmake", "--build", ".")
    assert str(recorded.program) in run("./offsets", recorded.path).stdout


def test_the_python_example_prints_the_samples_of_the_jsonl_export(installed, merged):
    output = run(sys.executable, installed.examples / "samples.py", merged, env=installed.env).stdout
    found = [json.loads(line) for line in output.splitlines()]
    expected = harness.samples(merged)
    assert len(found) == len(expected) > 100
    for ours, theirs in zip(found, expected):
        theirs["frames"] = [{key: frame[key] for key in mine}
                            for mine, frame in zip(ours["frames"], theirs["frames"], strict=True)]
        assert ours == {key: theirs[key] for key in ours}


def test_script_frames_reach_the_library(installed, work):
    locus("record", "--", "/usr/bin/python3", harness.WORKLOADS / "languages" / "torn.py", 0.5)
    output = run(sys.executable, installed.examples / "samples.py", "profile.locus", env=installed.env).stdout
    names = [{frame["function"] for frame in json.loads(line)["frames"]} for line in output.splitlines()]
    assert harness.share(names, lambda each: {"a3", "b3"} & each and "main" in each) > 0.5


def test_the_binding_has_the_layout_of_the_header(installed, lib, work):
    checks = []
    for name in re.findall(r"typedef struct locus_(\w+) \{", installed.header.read_text()):
        struct = getattr(lib, name.capitalize())
        checks.append(f"sizeof(locus_{name}) == {ctypes.sizeof(struct)}")
        for member, kind in struct._fields_:
            checks.append(f"offsetof(locus_{name}, {member}) == {getattr(struct, member).offset}")
            checks.append(f"sizeof(locus_{name}::{member}) == {ctypes.sizeof(kind)}")
    assert len(checks) > 100
    (work / "layout.cpp").write_text("".join(f'static_assert({check}, "");\n' for check in checks))
    run("g++", "-std=c++11", *STRICT, "-fsyntax-only", "-include", installed.header, "layout.cpp")


def test_it_exports_the_functions_of_its_header_and_holds_no_capture_code(installed):
    declared = set(re.findall(r"^\w.* (locus_\w+)\(", installed.header.read_text(), re.MULTILINE))
    rows = [line.split() for line in run("nm", "-D", "--defined-only", installed.library).stdout.splitlines()]
    assert {name for _, kind, name in rows if kind != "A"} == {f"{name}@@LOCUS_1" for name in declared}
    folders = set(re.findall(r" locus::(\w+)::", run("nm", "-C", installed.library).stdout))
    assert "profile" in folders and not folders & {"capture", "record", "process", "host", "runtime", "cli"}


def test_the_recording_its_processes_and_its_events_are_as_they_were_run(lib, profile, recorded):
    info = harness.info(recorded.path)
    (recording,) = profile.all(lib.Recording)
    assert (recording.engine.decode(), recording.lost_samples, recording.unsampled_ns, recording.is_finished) == (
        info["engine"], info["lost"], info["unsampled_ns"], True)
    assert (recording.host.decode(), recording.kernel_release.decode()) == (os.uname().nodename, os.uname().release)
    assert profile.info.sample_count == info["samples"] == sum(event.samples for event in profile.all(lib.Event))
    assert [(event.frequency, event.is_time) for event in profile.all(lib.Event)] == [(3000, True), (3000, False)]
    (spinner,) = [process for process in profile.all(lib.Process) if process.name == b"spinner"]
    assert spinner.arguments[:spinner.argument_count] == [os.fsencode(recorded.program), b"argument"]
    assert spinner.parent_pid == profile.get(lib.Process, 0).pid
    assert 0 < spinner.start_ns < spinner.end_ns <= recording.duration_ns
    assert locus("--version").stdout == f"locus {lib.library.locus_version().decode()}\n"


def test_an_image_has_the_build_id_and_segments_that_readelf_shows(lib, profile, recorded):
    index = image_of(lib, profile, recorded.program)
    image = profile.get(lib.Image, index)
    shown = run("readelf", "-lnW", recorded.program).stdout
    assert f"Build ID: {image.build_id.decode()}\n" in shown
    loads = [line.split() for line in shown.splitlines() if line.startswith("  LOAD")]
    segments = [profile.get(lib.Segment, index, each) for each in range(image.segment_count)]
    assert [(each.offset, each.vma, each.file_size, each.memory_size, bool(each.flags & 1)) for each in segments] == [
        (*[int(load[column], 16) for column in (1, 2, 4, 5)], "E" in "".join(load[6:-1])) for load in loads]


def test_every_sampled_address_converts_both_ways(lib, profile, recorded):
    program = image_of(lib, profile, recorded.program)
    in_program = 0
    for sample in profile.all(lib.Sample):
        for location in (profile.get(lib.Location, index) for index in profile.locations_of(sample.stack)):
            if lib.CODE_KINDS[location.kind] != "native":
                continue
            place = (location.image, location.offset)
            address = profile.offset_to_address(sample.process, sample.time_ns, *place)
            assert profile.address_to_offset(sample.process, sample.time_ns, address) == place
            assert profile.offset_to_vma(*place) == location.vma
            assert profile.vma_to_offset(location.image, location.vma) == location.offset
            if location.image == program:
                # It is no PIE, so it runs at its VMAs.
                assert address == location.vma != location.offset
                in_program += 1
    assert in_program > 50


def test_a_mapping_holds_its_addresses_only_while_it_lasts(lib, profile, recorded):
    program = image_of(lib, profile, recorded.program)
    (mapping,) = [each for each in profile.all(lib.Mapping) if each.image == program]
    main = harness.symbol_range(recorded.program, "main").start
    assert mapping.address <= main < mapping.address + mapping.length
    assert profile.address_to_offset(mapping.process, mapping.start_ns, main)[0] == program
    assert status_of(lib, profile.address_to_offset, mapping.process, mapping.start_ns - 1, main) == NOT_FOUND
    assert status_of(lib, profile.offset_to_vma, program, 2**40) == NOT_FOUND
    assert status_of(lib, profile.vma_to_offset, program, 0) == NOT_FOUND


def test_a_child_that_shares_its_parents_mappings_has_them_all(lib, work):
    harness.not_on("ptrace", because="seldom samples a child before its exec")
    locus("record", "-F", 4000, "--", harness.build("crowd.c", "-pthread"), "spawns", 100)
    locus("merge", "profile.locus", "profile.locus")
    with lib.Profile("merged.locus") as profile:
        processes = list(profile.all(lib.Process))
        pages = collections.Counter()
        for mapping in profile.all(lib.Mapping):
            if profile.get(lib.Image, mapping.image).path.startswith(b"[anon"):
                pages[mapping.process] += mapping.length // os.sysconf("SC_PAGESIZE") * (mapping.end_ns == 2**64 - 1)
                assert profile.address_to_offset(mapping.process, mapping.start_ns, mapping.address)[0] == mapping.image
        forked = [index for index, each in enumerate(processes) if each.name == b"crowd"]
        assert len(forked) > 4 and {pages[index] for index in forked} == {100}


def hottest_frames(lib, profile, image):
    bins = [profile.get(lib.Bin, image, 0, index) for index in range(profile.get(lib.Histogram, image, 0).bin_count)]
    hottest = max(bins, key=lambda each: each.samples)
    depth = profile.get(lib.Location, hottest.location).frame_count
    return hottest, [profile.get(lib.Frame, hottest.location, index) for index in range(depth)]


def test_recorded_and_looked_up_frames_are_those_of_addr2line(lib, profile, recorded):
    program = image_of(lib, profile, recorded.program)
    hottest, frames = hottest_frames(lib, profile, program)
    assert [frame.function for frame in frames] == [b"inner", b"middle", b"host"]
    with lib.Symbolizer(profile) as symbolizer:
        for found in frames, symbolizer.lookup(program, hottest.offset):
            assert names(found) == addr2line(recorded.program, hottest.vma)
            assert [frame.is_inlined for frame in found] == [True, True, False]
            assert [frame.has_function_offset for frame in found] == [False, False, True]
            start = profile.offset_to_vma(program, found[-1].function_offset)
            assert start == harness.symbol_range(recorded.program, "host").start

        unsampled = harness.symbol_range(recorded.program, "never_run")
        end = profile.vma_to_offset(program, unsampled[-1]) + 1
        assert names(symbolizer.lookup(program, end, True)) == addr2line(recorded.program, unsampled[-1])
        assert symbolizer.lookup(program, 0) == []
        assert status_of(lib, symbolizer.lookup, profile.info.image_count, 0) == RANGE


def test_debug_dirs_name_a_stripped_program_and_another_build_never_does(lib, work):
    program = harness.build("inlined_spin.c")
    (work / "debug").mkdir()
    shutil.copy(program, "debug")
    run("strip", program)
    locus("record", "-F", "3000", "--", program)
    harness.build("inlined_spin.c", "-O1")
    with lib.Profile("profile.locus") as plain, lib.Symbolizer(plain) as symbolizer:
        image = image_of(lib, plain, program)
        hottest, frames = hottest_frames(lib, plain, image)
        assert [frame.is_synthetic for frame in frames] == [True]
        assert status_of(lib, symbolizer.lookup, image, hottest.offset) == NOT_FOUND
    options = lib.Options(debug_dirs=(ctypes.c_char_p * 1)(b"debug"), debug_dir_count=1)
    with lib.Profile("profile.locus", options) as named, lib.Symbolizer(named) as symbolizer:
        expected = addr2line(work / "debug" / program.name, hottest.vma)
        assert names(hottest_frames(lib, named, image)[1]) == expected
        assert names(symbolizer.lookup(image, hottest.offset)) == expected
    assert status_of(lib, lib.Profile, "profile.locus", lib.Options(sysroot=b"absent")) == SYSTEM


def test_threads_share_a_profile(lib, profile, recorded):
    program = image_of(lib, profile, recorded.program)
    hottest, frames = hottest_frames(lib, profile, program)

    def look_up(_):
        with lib.Symbolizer(profile) as symbolizer:
            return names(symbolizer.lookup(program, hottest.offset))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(look_up, range(32))) == [names(frames)] * 32


def test_a_null_in_any_place_is_an_error(installed, lib, profile, recorded):
    declarations = re.findall(r"^locus_status locus_(\w+)\(([^)]*)\)", installed.header.read_text(), re.MULTILINE)
    assert len(declarations) > 20
    image = image_of(lib, profile, recorded.program)
    hottest, _ = hottest_frames(lib, profile, image)
    with lib.Symbolizer(profile) as symbolizer:
        def argument_for(parameter):
            kind, name = parameter.removeprefix("const ").split()
            index = {"image": image, "location": hottest.location}.get(name, 0)
            known = {"char*": os.fsencode(recorded.path), "locus_profile*": profile.handle,
                     "locus_symbolizer*": symbolizer.handle, "uint64_t": ctypes.c_uint64(), "uint32_t": index,
                     "bool": False}
            struct = getattr(lib, kind.removeprefix("locus_").removesuffix("*").capitalize(), ctypes.c_uint64)
            return known[kind] if kind in known else ctypes.byref(struct())

        for name, listed in declarations:
            parameters = [parameter.strip() for parameter in listed.split(",")]
            for place, parameter in enumerate(parameters):
                if "*" in parameter and "options" not in parameter:
                    arguments = [None if at == place else argument_for(each) for at, each in enumerate(parameters)]
                    symbolizer.lookup(image, hottest.offset)
                    assert status_of(lib, lib.call, name, *arguments) == ARGUMENT, (name, parameter)
    assert status_of(lib, lib.Profile, recorded.path, lib.Options(debug_dir_count=1)) == ARGUMENT
    lib.library.locus_close(None)
    lib.library.locus_symbolizer_close(None)


def test_an_index_out_of_range_or_a_wrong_size_is_an_error(lib, profile):
    info = profile.info
    for kind in lib.Recording, lib.Event, lib.Process, lib.Thread, lib.Image, lib.Mapping, lib.Stack, lib.Location:
        assert status_of(lib, profile.get, kind, len(list(profile.all(kind)))) == RANGE
        assert status_of(lib, profile.get, kind, lib.NONE) == RANGE
    for arguments in [(lib.Sample, info.sample_count), (lib.Sample, 2**32), (lib.Segment, info.image_count, 0),
                      (lib.Segment, 0, 999), (lib.Histogram, info.image_count, 0), (lib.Histogram, 0, info.event_count),
                      (lib.Bin, 0, 0, 10**6), (lib.Frame, info.location_count, 0), (lib.Frame, 0, 999)]:
        assert status_of(lib, profile.get, *arguments) == RANGE
    assert status_of(lib, profile.offset_to_vma, lib.NONE, 0) == RANGE
    assert status_of(lib, profile.vma_to_offset, info.image_count, 0) == RANGE
    assert status_of(lib, profile.address_to_offset, info.process_count, 0, 0) == RANGE
    assert status_of(lib, profile.offset_to_address, 0, 0, lib.NONE, 0) == RANGE
    for size in 0, ctypes.sizeof(ctypes.c_void_p), 2**20:
        unsized = lib.Info()
        unsized.size = size
        assert status_of(lib, lib.call, "get_info", profile.handle, ctypes.byref(unsized)) == ARGUMENT
        assert unsized.sample_count == 0


def test_a_file_that_is_no_profile_is_an_error(installed, lib, recorded, work):
    (work / "empty").touch()
    os.mkfifo("fifo")
    for path in "empty", ".", "fifo", recorded.program:
        assert status_of(lib, lib.Profile, path) == FORMAT
    with_errno = ctypes.CDLL(installed.library, use_errno=True)
    assert with_errno.locus_open(b"absent", None, ctypes.byref(ctypes.c_void_p())) == SYSTEM
    assert ctypes.get_errno() == errno.ENOENT


def test_a_damaged_file_is_an_error_unless_a_part_will_do(lib, recorded, work):
    whole = recorded.path.read_bytes()
    damaged = pathlib.Path("damaged.locus")
    for at in range(0, len(whole), len(whole) // 100):
        for content in whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1:]:
            damaged.write_bytes(content)
            assert status_of(lib, lib.Profile, damaged) in (FORMAT, PARTIAL)

    damaged.write_bytes(whole[:-1])
    with pytest.raises(lib.Error, match=r"is damaged: .*using the [\d,]+ samples up to there takes the option allow_p"):
        lib.Profile(damaged)
    warnings = []
    options = lib.Options(allow_partial=True, warn=lib.Warn(lambda _, message: warnings.append(message)))
    with lib.Profile(damaged, options) as partial:
        assert partial.info.sample_count == harness.info(damaged)["samples"] > 0
        assert not partial.get(lib.Recording, 0).is_finished
    assert len(warnings) == 1 and b"damaged" in warnings[0]


def test_a_part_of_a_series_has_its_labels_and_its_place(lib):
    path = sorted((harness.ROOT / "tests/fixtures/format-1/series").iterdir())[1]
    (expected,) = harness.info(path)["recordings"]
    with lib.Profile(path) as part:
        recording = part.get(lib.Recording, 0)
        assert recording.labels[:recording.label_count] == [b"env=example", b"note=two words"]
        assert (recording.series.decode(), recording.part) == (expected["series"], 1)
        assert recording.begin_ns == expected["begin_ns"] > 0
