"""Whole and true stacks in code that is written by hand, generated, or that changes stacks."""
import os
import pathlib
import platform

import pytest

from binutils import resolve
from harness import (WORKLOADS, build, conda_prefix, functions, info, leaf, need, record, run, share, user_frames,
                     with_user_stack)

pytestmark = [pytest.mark.usefixtures("work"),
              pytest.mark.skipif(platform.machine() != "x86_64", reason="the libraries' code differs elsewhere")]


def sample(*command, **environment):
    return with_user_stack(record("-F", "2000", "--", *command, env={**os.environ, **environment}))


def names(found):
    return [name or "?" for name in functions(found)]


def is_whole(found, *chain):
    """Whether the stack is complete, and has these functions in this order, callee first."""
    rest = iter(names(found))
    return found["stack"] == "complete" and all(name in rest for name in chain)


def with_leaf_in(found, image):
    return [each for each in found if image in (user_frames(each)[0]["image"] or "")]


def with_generated_code(found):
    return [each for each in found if any(frame["kind"] in ("jit", "anon") for frame in each["frames"])]


def test_builtins_of_v8_have_callers():
    need("node")
    found = [each for each in sample("node", WORKLOADS / "parse.js") if "JsonParser" in " ".join(names(each))]
    assert share(found, lambda each: is_whole(each, "node::Start(int, char**)")) >= 0.98


def test_a_rule_may_use_a_register_that_the_callee_need_not_keep():
    found = with_leaf_in(sample(build("gcm.c", "-lcrypto")), "libcrypto")
    assert share(found, lambda each: is_whole(each, "seal", "main")) >= 0.98


def test_a_stack_pointer_that_is_saved_below_the_stack():
    need("openssl")
    found = with_leaf_in(sample("openssl", "speed", "-seconds", "1", "-bytes", "8192", "sha512"), "libcrypto")
    assert share(found, lambda each: is_whole(each, "__libc_start_main")) >= 0.98


@pytest.mark.parametrize("core", ["Haswell", "Nehalem"])
def test_assembly_without_tables_has_callers_and_functions(core):
    if core == "Haswell" and " avx2 " not in pathlib.Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    found = with_leaf_in(sample(build("blas.c", "-lopenblas"), OPENBLAS_CORETYPE=core, OPENBLAS_NUM_THREADS="1"),
                         "openblas")
    assert share(found, lambda each: is_whole(each, "cblas_dgemm", "work", "main") and leaf(each)) >= 0.98


def test_a_fiber_of_libc_is_complete():
    found = [each for each in sample(build("fibers.c")) if leaf(each) == "leaf"]
    assert share(found, lambda each: is_whole(each) and names(each)[:3] == ["leaf", "step", "body"]
                 and len(names(each)) == 4) >= 0.98


def test_a_fiber_of_boost_is_complete():
    found = sample(build("boost_fibers.cpp", "-lboost_context", cc="g++"))
    assert share(found, is_whole) >= 0.98
    assert not any("main" in names(each) for each in found if leaf(each) == "leaf")


def test_a_goroutine_of_gccgo_is_complete():
    need("gccgo")
    run("gccgo", "-O1", WORKLOADS / "spinner.go", "-o", "spinner")
    found = [each for each in sample("./spinner") if "main.outer" in names(each)]
    assert share(found, lambda each: is_whole(each, "main.outer", "runtime.main", "runtime.kickoff")) >= 0.98


def build_go(version, *flags):
    if version == "system":
        need("go")
    go = "go" if version == "system" else conda_prefix("go126", "go-nocgo=1.26") / "bin" / "go"
    run(go, "build", *flags, "-o", "switches", WORKLOADS / "switches.go",
        env={**os.environ, "CGO_ENABLED": "1", "CC": "gcc", "CXX": "g++", "GOTOOLCHAIN": "local"})
    return pathlib.Path("switches").absolute()


@pytest.mark.parametrize("version, flags", [("system", []), ("1.26", ["-ldflags=-s -w"])], ids=["system", "stripped"])
@pytest.mark.parametrize("mode, caller", [("cgo", "main.callC"), ("systemstack", "main.callers"),
                                          ("vdso", "main.clock")])
def test_go_stacks_cross_the_system_stack(version, flags, mode, caller):
    found = sample(build_go(version, *flags), mode)
    assert share(found, is_whole) >= 0.98
    # The runtime's monitor thread takes over a tenth of the samples where waking up is slow.
    found = [each for each in found if "runtime.sysmon" not in functions(each)]
    assert share(found, lambda each: is_whole(each, caller, "main.main", "runtime.main")) >= 0.9


def go_module_data(program):
    """Its offset in the file. It starts with the address of the table's header."""
    for line in run("readelf", "-SW", program).stdout.replace("[ ", "[").splitlines():
        if ".go.module" in line:
            return int(line.split()[4], 16)
    raise AssertionError("no .go.module")


@pytest.mark.parametrize("is_moved", [True, False], ids=["moved", "gone"])
def test_inlined_go_calls_are_right_or_absent_in_an_unknown_layout(is_moved):
    go = conda_prefix("go126", "go-nocgo=1.26") / "bin" / "go"
    run(go, "build", "-ldflags=-s -w", "-o", "spinner", WORKLOADS / "spinner.go")
    vmas = {int(user_frames(each)[0]["vma"], 16) for each in sample("./spinner") if leaf(each) == "main.step"}
    content = bytearray(pathlib.Path("spinner").read_bytes())
    gofunc = go_module_data("spinner") + 40 * 8
    word = bytes(content[gofunc:gofunc + 8])
    # Its old place gets the word before it, which points at other read-only data.
    content[gofunc:gofunc + 8] = content[gofunc - 8:gofunc]
    if is_moved:
        content[gofunc + 24:gofunc + 32] = word
    pathlib.Path("later").write_bytes(content)
    answers, _ = resolve("later", vmas, "--vma")
    chains = {tuple(frame["function"] for frame in answer["frames"]) for answer in answers}
    assert chains == ({("main.step", "main.outer")} if is_moved else {("main.outer",)})


def test_an_image_with_no_build_id_is_walked_in_the_kernel():
    found = record("--engine", "bpf", "--", build("deep.c", "-Wl,--build-id=none"), 400)
    assert share(with_user_stack(found)[200:], is_whole) >= 0.98
    assert info()["unwound_in_kernel"] > 0.9 * (len(found) - 200)


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_php_is_whole_through_its_jit(mode):
    need("php")
    found = sample("php", "-d", "opcache.enable_cli=1", "-d", "opcache.jit_buffer_size=16M", "-d",
                   f"opcache.jit={mode}", WORKLOADS / "jitted.php")
    assert share(with_generated_code(found), lambda each: is_whole(each, "zend_execute"), at_least=300) >= 0.98


def test_ruby_is_whole_through_yjit():
    found = sample(conda_prefix("ruby", "ruby=4.0") / "bin" / "ruby", "--yjit", WORKLOADS / "jitted.rb")
    assert share(with_generated_code(found), lambda each: is_whole(each, "ruby_run_node"), at_least=300) >= 0.98


def test_no_caller_is_invented_while_an_exception_lands():
    chain = ["thrower", "inner", "outer", "catcher", "main"]
    found = [each for each in sample(build("throw.cpp", cc="g++")) if "main" in names(each)]
    assert share(found, is_whole) > 0.98
    for each in found:
        own = [name for name in names(each) if name in chain]
        assert own == chain[-len(own):] and names(each)[-len(own) - 3:-3] == own, names(each)


def test_a_dotnet_frame_with_no_frame_pointer_keeps_its_caller():
    root = conda_prefix("dotnet", "dotnet-sdk=10") / "lib" / "dotnet"
    runtime = max((root / "shared" / "Microsoft.NETCore.App").iterdir())
    plain = {**os.environ, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    libraries = ["System.Private.CoreLib", "System.Runtime"]
    run(root / "dotnet", next(root.glob("sdk/*/Roslyn/bincore/csc.dll")), "-nologo", "-optimize", "-out:Shop.dll",
        *(f"-r:{runtime / name}.dll" for name in libraries), WORKLOADS / "Shop.cs", env=plain)
    pathlib.Path("Shop.runtimeconfig.json").write_text(
        '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "%s"}}}' % runtime.name)
    found = sample(root / "dotnet", "Shop.dll", **plain, DOTNET_PerfMapEnabled="3")
    for path in pathlib.Path("/tmp").glob(f"perf*-{found[0]['pid']}.map"):
        path.unlink()

    def methods(each):
        return [name.split("Shop::")[1].split("(")[0] for name in names(each) if "Shop::" in name]
    hot = [each for each in found if methods(each)[:1] == ["Leaf"]]
    assert all(methods(each) == ["Leaf", "Middle", "Main"][:len(methods(each))] for each in hot)
    assert share(hot, lambda each: is_whole(each) and len(methods(each)) == 3) >= 0.98


@pytest.mark.parametrize("mode, ran, twin", [("prices", "sum_prices", "add_weights"),
                                             ("weights", "add_weights", "sum_prices")])
@pytest.mark.parametrize("cc, linker", [("clang++", "lld"), ("g++", "gold")])
def test_folded_functions_never_go_by_the_twins_name_alone(cc, linker, mode, ran, twin):
    need(f"ld.{linker}")
    program = build("fold.cpp", "-ffunction-sections", "-fno-ipa-icf" if cc == "g++" else "-g", f"-fuse-ld={linker}",
                    "-Wl,--icf=all", cc=cc)
    found = [name for each in sample(program, mode) for name in names(each) if ran in name or twin in name]
    assert share(found, lambda name: ran in name and (twin not in name or name.endswith("[folded]"))) == 1
