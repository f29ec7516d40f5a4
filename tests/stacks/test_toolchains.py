"""Other compilers, C libraries and forms of DWARF give the same names and callers as the usual ones."""
import re
import shutil

import pytest

from harness import SAMPLED, WORKLOADS, needs_root, run, second_try

pytestmark = needs_root
MOSTLY = 0.9

SCOPES = {
    "reader::next": 1,
    "writer::next": 1,
    "flush_all": 1,
    "(anonymous namespace)::Queue::Cursor::next": 1,
    "load::{lambda#1}::operator()<double>": 1,
    "load::{lambda#2}::operator()": 2,
    "save::{lambda#1}::operator()": 1,
}


@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4 -fdebug-types-section", "-g -flto", "-g -gsplit-dwarf"])
@second_try(SAMPLED)
def test_inlined_functions_without_a_linkage_name_have_their_scopes(store, compile_workload, flags):
    profile = store.record(compile_workload("scopes.cc", *flags.split(), compiler="g++"), 0.06)
    assert {name: profile.value(name) / 0.06e9 for name in SCOPES} == pytest.approx(SCOPES, abs=0.4), profile
    assert any(frame.startswith("writer::repeat<") for frames, _ in profile.stacks for frame in frames), profile


def assert_has_inlined_calls(store, program):
    source = (WORKLOADS / "inlined.c").read_text().splitlines()
    path = [f"{name} inlined.c:{number}" for name in ("main", "host", "middle", "innermost")
            for number, line in enumerate(source, 1) if line.endswith(f"/* in {name} */")]
    store.record(program, 0.2)
    assert "damaged" not in store.result.stderr
    profile = store.query(store.selector, "--lines")
    assert profile.share(*path) > 0.8, profile


def test_dwarf_that_is_compressed_with_zstd(store, compile_workload, scratch):
    """Its unwind data is there too."""
    program = compile_workload("inlined.c", "-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    run("objcopy", "--compress-debug-sections=zstd", program, scratch / "packed")
    assert "ZSTD" in run("readelf", "-t", scratch / "packed").stdout
    assert_has_inlined_calls(store, scratch / "packed")


def build_split(directory, compiler, *flags, spare_units=0):
    """Other units come first, so that the last one's parts of the shared tables do not start at 0."""
    spares = [f"spare{number}" for number in range(spare_units)]
    for name in spares:
        (directory / f"{name}.c").write_text(f"void {name}(void) {{}}")
        run(compiler, "-gsplit-dwarf", *flags, "-c", f"{name}.c", cwd=directory)
    for source, more in (("named.c", ["-DNAME=unused", "-Dmain=other_main"]), ("inlined.c", [])):
        run(compiler, "-O2", "-gsplit-dwarf", *flags, *more, "-c", WORKLOADS / source, cwd=directory)
    run(compiler, *(f"{name}.o" for name in spares), "named.o", "inlined.o", "-o", "program", cwd=directory)
    return directory / "program"


@pytest.mark.parametrize("compiler, flags", [("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("clang", "-gdwarf-4"),
                                             ("clang", "-gdwarf-5 -ffunction-sections")])
def test_split_dwarf(store, scratch, compiler, flags):
    assert_has_inlined_calls(store, build_split(scratch, compiler, *flags.split()))


def test_split_dwarf_in_many_files(store, scratch):
    assert_has_inlined_calls(store, build_split(scratch, "gcc", "-g", spare_units=12))


@pytest.mark.parametrize("compiler, flags, packer", [("gcc", "-gdwarf-4", "dwp"), ("clang", "-gdwarf-5", "llvm-dwp")])
def test_a_package_of_split_dwarf(store, scratch, compiler, flags, packer):
    program = build_split(scratch, compiler, flags)
    run(packer, "named.dwo", "inlined.dwo", "-o", "program.dwp", cwd=scratch)
    for path in scratch.glob("*.dwo"):
        path.unlink()
    assert_has_inlined_calls(store, program)


def test_a_dwo_file_of_another_build_is_not_used(store, scratch):
    program = shutil.copy(build_split(scratch, "gcc", "-g"), scratch / "earlier")
    build_split(scratch, "gcc", "-g", "-Dmiddle=renamed")
    profile = store.record(program, 0.2)
    assert profile.share("main", "host") > MOSTLY and profile.count("renamed") == 0, profile


def test_the_sections_of_a_function_s_blocks_have_its_name(store, compile_workload):
    program = compile_workload("named.c", "-DNAME=inner", "-ffunction-sections", "-fbasic-block-sections=all",
                               "-fuse-ld=lld", compiler="clang")
    assert "inner.__part.1" in run("nm", program).stdout
    assert store.record(program, 0.2).share("main", "outer", "inner") > MOSTLY


@pytest.mark.parametrize("form", ["shared", "static", "large"])
@second_try(SAMPLED)
def test_musl_has_whole_stacks(store, compile_workload, scratch, form):
    """It has no unwind data, and its functions that start and end a thread never return."""
    (scratch / "large.s").write_text('.text\n.cfi_startproc\n.fill 3000000\n.cfi_endproc\n'
                                     '.section .note.GNU-stack,"",@progbits\n')
    flags = {"shared": [], "static": ["-static"], "large": [str(scratch / "large.s")]}[form]
    profile = store.record(compile_workload("roots.c", *flags, compiler="musl-gcc"), "threads", 0.12)
    assert profile.data["whole"] > 0.97, profile
    for path in ("in_thread", "leaf"), ("main", "threads", "in_library", "memset"), ("at_exit", "leaf"):
        assert profile.share(*path) > 0.2, profile
    # Before its exec the process is a fork of profctl, which has glibc and a main of its own.
    stacks = [frames for frames, _ in profile.stacks if "threads" in frames or "in_thread" in frames]
    callers = {";".join(frames[:frames.index(name)]) for frames in stacks for name in ("main", "in_thread")
               if name in frames and frames[0] != "[truncated]"}
    expected = {"_start;libc_start_main_stage2", "__clone;start"} if form == "static" else {"_start;?", "?;?"}
    assert {re.sub(r"[\w.-]+\+0x\w+", "?", path) for path in callers} == expected


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["shared", "static"])
def test_a_fiber_begins_where_makecontext_has_it_return(store, compile_workload, flags):
    profile = store.record(compile_workload("roots.c", *flags), "fiber", 0.2)
    rooted = sum(count for frames, count in profile.stacks if frames[:3] == ["__start_context", "in_fiber", "leaf"])
    assert rooted > MOSTLY * profile.samples, profile
