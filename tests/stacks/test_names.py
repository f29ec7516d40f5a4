"""Functions get their names from wherever a build put them, and never a wrong one."""
import re
import shutil
import struct

import pytest

from harness import SAMPLED, WORKLOADS, Store, needs_root, run, second_try

pytestmark = needs_root
MOSTLY = 0.9

LINKS = [["-fuse-ld=bfd", "-pie"], ["-fuse-ld=bfd", "-no-pie"], ["-fuse-ld=bfd", "-static"], ["-static-pie"],
         ["-fuse-ld=gold", "-pie"], ["-fuse-ld=gold", "-no-pie"], ["-fuse-ld=gold", "-static"],
         ["-fuse-ld=lld", "-pie"], ["-fuse-ld=lld", "-no-pie"], ["-fuse-ld=lld", "-static"],
         ["-no-pie", "-Wl,-Ttext-segment=0x61230000"], ["-pie", "-Wl,-Ttext-segment=0x5000000"],
         ["-fuse-ld=lld", "-no-pie", "-Wl,--image-base=0x7000000"], ["-Wl,-z,max-page-size=0x200000"],
         ["-Wl,-z,noseparate-code"], ["-rdynamic", "-s"]]


@pytest.mark.parametrize("flags", LINKS, ids=" ".join)
def test_every_way_of_linking_gives_the_same_names(store, named, flags):
    profile = store.record(named("inner", *flags), 0.25)
    assert profile.share("main", "outer", "inner") > MOSTLY
    assert profile.share("_start", "__libc_start_main") > MOSTLY


def file_offset(program, symbol):
    """From binutils. In a position-independent file of bfd's, code has the same address and offset."""
    return int(re.search(rf"(\w+) T {symbol}\n", run("nm", program).stdout)[1], 16)


@second_try(SAMPLED)
def test_stripped_code_has_one_row_for_each_function(store, named, scratch):
    run("strip", named("inner"), "-o", scratch / "bare")
    profile = store.record(scratch / "bare", 0.3)
    path = [f"bare+{file_offset(named('inner'), name):#x}" for name in ("main", "outer", "inner")]
    assert profile.share(*path) > MOSTLY
    assert profile.data["named"] < 0.7


def split_debug(program, stripped, debug, *link):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("objcopy", "--strip-all", *link, program, stripped)


def test_a_debug_file_found_by_build_id(start_daemon, shell, compile_workload, scratch):
    program = compile_workload("inlined.c", "-g", "-Wl,--build-id=0xabcdef0123456789")
    split_debug(program, scratch / "program", scratch / "debug/.build-id/ab/cdef0123456789.debug")
    daemon = start_daemon("--pid", shell.pid)
    shell.run(f"{scratch}/program 0.3")
    assert daemon.query().share("main", "host", "middle", "innermost") > MOSTLY


@pytest.mark.parametrize("place, build_id", [("program.debug", "sha1"), (".debug/program.debug", "none")])
def test_a_debug_file_found_by_its_link(scratch, compile_workload, place, build_id):
    program = compile_workload("inlined.c", "-g", f"-Wl,--build-id={build_id}")
    split_debug(program, scratch / "program", scratch / place, f"--add-gnu-debuglink={scratch / place}")
    assert Store(scratch / "x.db").record(scratch / "program", 0.3).share("main", "host", "middle") > MOSTLY


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_file_of_another_build_is_not_used(store, named, scratch, build_id):
    flags, debug = ["-g", f"-Wl,--build-id={build_id}"], scratch / "program.debug"
    split_debug(named("right", *flags), scratch / "program", debug, f"--add-gnu-debuglink={debug}")
    run("objcopy", "--only-keep-debug", named("wrong", *flags), debug)
    profile = store.record(scratch / "program", 0.2)
    assert profile.count("wrong") == profile.count("outer") == 0
    assert profile.data["whole"] > 0.99


def test_dwarf_that_dwz_has_shared_between_files(store, compile_workload, scratch):
    copies = [shutil.copy(compile_workload("inlined.c", "-g", "-gdwarf-4"), scratch / name) for name in "ab"]
    run("dwz", "-m", scratch / "shared.debug", *copies)
    assert store.record(copies[0], 0.3).share("main", "host", "middle", "innermost") > MOSTLY


def test_minidebuginfo(store, named, scratch):
    run("objcopy", "--only-keep-debug", named("tucked_away"), scratch / "mini")
    run("xz", scratch / "mini")
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={scratch}/mini.xz", named("tucked_away"),
        scratch / "program")
    assert store.record(scratch / "program", 0.3).share("main", "outer", "tucked_away") > MOSTLY


@pytest.mark.parametrize("compiler, flags", [("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-5"), ("clang", "-gdwarf-4"),
                                             ("clang", "-gdwarf-5"), ("gcc", "-g -flto"),
                                             ("gcc", "-g -fuse-ld=lld -no-pie -ffunction-sections -Wl,--gc-sections")])
@second_try(SAMPLED)
def test_lines_and_inlined_functions(store, compile_workload, compiler, flags):
    source = (WORKLOADS / "inlined.c").read_text().splitlines()
    path = [f"{name} inlined.c:{number}" for name in ("main", "host", "middle", "innermost")
            for number, line in enumerate(source, 1) if line.endswith(f"/* in {name} */")]
    profile = store.record(compile_workload("inlined.c", *flags.split(), compiler=compiler), 0.3)
    assert profile.share("main", "host", "middle", "innermost") > MOSTLY
    assert store.query(store.selector, "--lines").share(*path) > 0.8


def test_cxx_names(store, compile_workload):
    profile = store.record(compile_workload("mangled.cc", compiler="g++"), 0.3)
    assert profile.share("main", "shop::Basket<int>::total") > MOSTLY


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
@second_try(SAMPLED)
def test_rust_names(store, scratch, flags):
    run("/usr/bin/rustc", "-O", "-Cstrip=debuginfo", *flags, WORKLOADS / "mangled.rs", "-o", scratch / "mangled")
    assert store.record(scratch / "mangled").share("mangled::shop::total") > 0.8


@second_try(SAMPLED)
def test_the_vdso_has_names(store, scratch):
    (scratch / "time.c").write_text("#include <time.h>\nint main() { for (long i = 0; i < 100000000; i++) time(0); }")
    run("gcc", "-O2", scratch / "time.c", "-o", scratch / "time")
    assert store.record(scratch / "time").share("main", "time") > 0.1


def section(program, name):
    offset, size = re.search(rf"\] {name} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout).groups()
    return slice(int(offset, 16), int(offset, 16) + int(size, 16))


@pytest.mark.parametrize("part, cause", [(".eh_frame", ".eh_frame is malformed"), ("headers", "section headers"),
                                         (".debug_info", "DWARF is malformed")])
@second_try(SAMPLED)
def test_a_damaged_elf_file_is_reported_and_harms_nothing_else(daemon, shell, named, scratch, part, cause):
    program = named("victim", "-g")
    image = bytearray(program.read_bytes())
    if part == "headers":
        struct.pack_into("<Q", image, 0x28, len(image) - 40)
    else:
        image[section(program, part)] = b"\xee" * len(image[section(program, part)])
    (scratch / "damaged").write_bytes(image)
    (scratch / "damaged").chmod(0o755)

    shell.run(f"{scratch}/damaged 0.2; {named('healthy')} 0.2")
    profile = daemon.query()
    assert profile.seconds == pytest.approx(0.4, rel=0.2)
    assert profile.share("main", "outer", "healthy") > 0.4
    for text in (daemon.log(), daemon.ctl("status").stdout):
        assert re.search(f"damaged ELF file {scratch}/damaged: .*{cause}.*rebuilt", text)
