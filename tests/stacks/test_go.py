"""Stripped Go programs give the callers that the workload is known to have, or an honest mark."""
import functools
import re
import shutil

import pytest

from harness import BUILD, SAMPLED, SANITIZED, WORKLOADS, needs_root, run, second_try

pytestmark = needs_root
MOSTLY = 0.9  # the rest is starting and exiting, and the time until the walker has the tables
MAIN = ("runtime.goexit", "runtime.main", "main.main")
INLINED = ("main.outer", "main.middle", "main.inner", "main.leaf")
DEBIAN = "/usr/bin/go"
STRIPPED = "-ldflags=-s -w"


@functools.cache
def build(go, directory, *flags):
    path = directory / f"routes{len(list(directory.iterdir()))}"
    environment = {"PATH": "/usr/bin:/bin", "GOCACHE": BUILD / "go-cache", "HOME": directory, "GOTOOLCHAIN": "local"}
    if "nocgo" in flags:
        environment["CGO_ENABLED"], flags = "0", flags[1:]
    files = ["main.go", "signal.go"] if "CGO_ENABLED" in environment else ["."]
    run(go, "build", "-buildvcs=false", *flags, "-o", path, *files, cwd=WORKLOADS / "routes", env=environment)
    return path


def is_recent(go):
    return go and int(re.search(r"go1\.(\d+)", run(go, "version").stdout)[1]) >= 21


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return tmp_path_factory.mktemp("go")


@pytest.fixture(scope="module")
def recent(programs):
    go = next(filter(is_recent, [DEBIAN, shutil.which("go"), shutil.which("/usr/local/go/bin/go")]), None)
    if not go:
        pytest.skip("no Go 1.21 or later is installed")
    return functools.partial(build, go, programs)


@pytest.fixture(params=["debian", "recent"])
def routes(request, programs):
    if request.param == "recent":
        return request.getfixturevalue("recent")
    return functools.partial(build, DEBIAN, programs)


@pytest.mark.parametrize("flags", [[STRIPPED], ["nocgo", STRIPPED], []], ids=["stripped", "static", "with_dwarf"])
def test_names_lines_and_inlined_calls(store, routes, flags):
    profile = store.record(routes(*flags), 0.4, "inlined")
    assert profile.share(*MAIN, *INLINED) > MOSTLY, profile
    assert "damaged" not in store.result.stderr
    source = (WORKLOADS / "routes/main.go").read_text().splitlines()
    path = [f"main.{name} main.go:{number}" for name in ("main", "outer", "middle", "inner")
            for number, line in enumerate(source, 1) if line.endswith(f"// in {name}")]
    assert len(path) == 4 and store.query(store.selector, "--lines").share(*path) > MOSTLY


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_position_independent_programs_from_the_systems_linkers(store, programs, linker):
    program = build(DEBIAN, programs, "-buildmode=pie", f"{STRIPPED} -linkmode=external -extldflags=-fuse-ld={linker}")
    assert store.record(program, 0.4, "inlined").share(*MAIN, *INLINED) > MOSTLY


def test_a_recent_compilers_tables_agree_with_its_dwarf(recent):
    assert "PASSED" in run(SANITIZED / "tests/test_go", recent()).stderr


def test_the_vdso_is_called_on_the_threads_own_stack(store, routes):
    profile = store.record(routes(STRIPPED), 0.6, "inlined", "clock")
    assert profile.whole(*MAIN, "main.clock", "time.Now") > MOSTLY * profile.count("time.now") > 100, profile
    assert profile.whole("time.now") == \
        profile.whole("time.Now", "time.now") + profile.whole("time.Now", "time.runtimeNow", "time.now")


@second_try(SAMPLED)
def test_a_signal_handler_continues_into_the_goroutine(store, routes):
    profile = store.record(routes(STRIPPED), 0.6, "inlined", "signal")
    handling = [(frames, count) for frames, count in profile.stacks
                if "runtime.cgoSigtramp" in frames or "runtime.sigtramp" in frames]
    reached = sum(count for frames, count in handling if tuple(frames[:4]) == (*MAIN, "main.signalled"))
    assert reached > 0.7 * sum(count for _, count in handling) > 0, profile


def test_the_system_stack_continues_into_the_goroutine(store, recent):
    profile = store.record(recent(STRIPPED), 0.8, "inlined", "system")
    assert profile.data["whole"] > MOSTLY
    assert profile.whole("runtime.(*mheap).alloc", "runtime.systemstack", "runtime.(*mheap).alloc.func1") == \
        profile.whole("runtime.systemstack", "runtime.(*mheap).alloc.func1"), profile
    assert sum(count for frames, count in profile.stacks
               if frames[0] == "runtime.goexit" and "runtime.systemstack" in frames) > 5


def test_c_code_continues_into_the_goroutine_and_back(store, routes):
    into_c = ("main._Cfunc_c_outer", "runtime.cgocall", "runtime.asmcgocall", "c_outer")
    profile = store.record(routes(), 1, "callback", "cgo")
    assert profile.whole(*MAIN, "main.toC", *into_c, "c_leaf") > MOSTLY * profile.count("c_leaf") > 100
    assert profile.whole(*MAIN, "main.throughC", *into_c, "calledBack", "crosscall2", "runtime.cgocallback") > \
        MOSTLY * profile.count("main.calledBack", *INLINED) > 100


def test_c_code_that_is_called_without_cgos_own_functions(store, routes):
    profile = store.record(routes(), 0.5, "inlined", "straight")
    assert profile.whole(*MAIN, "main.straightToC", "runtime.asmcgocall") > MOSTLY * profile.count("c_leaf") > 100


@pytest.mark.parametrize("flags", [[], ["-buildmode=pie"]], ids=["fixed", "pie"])
def test_a_callback_that_moves_its_goroutines_stack_keeps_its_own_callers(store, routes, flags):
    profile = store.record(routes(*flags), 1, "inlined", "moving")
    for side in "main.left", "main.right":
        working = [(frames, count) for frames, count in profile.stacks if f"{side}Work" in frames]
        whole = [(frames, count) for frames, count in working if frames[0] != "[truncated]"]
        assert all(frames[0] == "runtime.goexit" and side in frames for frames, _ in whole), profile
        assert sum(count for _, count in whole) > MOSTLY * sum(count for _, count in working) > 10, profile


def test_a_switch_of_stacks_that_keeps_no_frame_is_marked_and_skips_no_caller(store, programs):
    if is_recent(DEBIAN):
        pytest.skip("Debian's Go keeps a frame there")
    profile = store.record(build(DEBIAN, programs), 0.8, "inlined", "system")
    allocating = ("runtime.systemstack", "runtime.(*mheap).alloc.func1")
    assert profile.count("[truncated]", *allocating) == profile.count(*allocating) > 0, profile


def test_a_debug_file_names_the_c_code_of_a_stripped_program_afterwards(store, routes, scratch):
    full = routes("-ldflags=-B=0x" + "c0de" * 10)
    run("strip", full, "-o", scratch / "stripped")
    before = store.record(scratch / "stripped", 0.4, "inlined", "cgo")
    assert not before.count("c_leaf")
    store.ctl("symbols", "add", full)
    after = store.query(store.selector)
    assert after.count("c_outer", "c_leaf") > 100 and after.count(*INLINED) == before.count(*INLINED) > 100, after
