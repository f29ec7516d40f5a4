"""Seeds for the targets that read ELF: the workloads, built as small as they get, and Go's tables."""
import os
import platform
import struct

from harness import WORKLOADS, run
from segments import varints

CLANG = os.environ.get("CLANG", "clang")
BUILD_ID = "f0" * 20
SMALL = ["-O2", "-fuse-ld=lld", "-nostartfiles", "-Wl,-e,main", f"-Wl,--build-id=0x{BUILD_ID}",
         f"-ffile-prefix-map={WORKLOADS.parent.parent}=."]
IS_X86 = platform.machine() == "x86_64"
# What sites and runtimes are recognised by.
PROBED = """
#include "client/profd.h"
long _PyRuntime[81] = {0x7970677562656478}, Py_Version = 0x030d00f0;
void other(int), *get(long);
void *malloc(unsigned long size) { return size > 9 ? get(size) : 0; }
void free(void *block) { PROFD_SPAN_BEGIN("wait"); other(!block); PROFD_SPAN_END("wait"); }
void start(void) { other(7); }
int _PyEval_EvalFrameDefault(int code) { while (code--) other(code); return code; }
int main(int count, char **words) {
    PROFD_SPAN("plan");
    switch (count) { case 0: other(3); case 1: free(words); case 2: start(); break; case 3: return 4; case 5: get(1); }
    return _PyEval_EvalFrameDefault(count);
}
"""
JVM = """
long gHotSpotVMStructs, gHotSpotVMTypes;
int other(void), (*next)(void);
int main(int count) { return count ? other() : next(); }
"""


def build(directory, *arguments, compiler="gcc", **options):
    run(compiler, *SMALL, *arguments, "-o", directory / "built", cwd=WORKLOADS, **options)
    return (directory / "built").read_bytes()


def copied(directory, program, *flags):
    (directory / "built").write_bytes(program)
    run("objcopy", *flags, directory / "built")
    return (directory / "built").read_bytes()


def elf_of(sections):
    """One segment of code that holds all, with section number N at the address 0x100 + 0x200 * N."""
    names = b"\0" + b"".join(name.encode() + b"\0" for name in (*sections, ".shstrtab"))
    body, headers = b"", bytes(64)
    for name, content in {**sections, ".shstrtab": names}.items():
        at = 0x100 + len(body)
        headers += struct.pack("<IIQQQQIIQQ", names.index(name.encode() + b"\0"), 3 if name == ".shstrtab" else 1, 6,
                               at, at, len(content), 0, 0, 8, 0)
        body += content.ljust(0x200, b"\0")
    end = 0x100 + len(body)
    head = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, 62 if IS_X86 else 183, 1, 0x100, 64, end, 0, 64, 56, 1,
                       64, len(sections) + 2, len(sections) + 1) + struct.pack("<II6Q", 1, 5, 0, 0, 0, end, end, 1)
    return head.ljust(0x100, b"\0") + body + headers


def go_program(is_new):
    """Go's own linker makes nothing below a megabyte. This has three functions with two inlined calls each."""
    text_at, table_at, trees_at = 0x100, 0x300, 0x700
    names = b"runtime.goexit\0main.work[...]\0runtime.morestack\0main.inner\0"
    runs = [[(0, 4), (24, 20), (0, 8)], [(0, 16), (1, 16)], [(10, 8), (14, 8), (3, 16)],
            [(-1, 8), (0, 8), (1, 8), (-1, 8)]]
    values, places = b"\0", []
    for table in runs:
        places.append(len(values))
        for before, (value, size) in zip([-1, *(value for value, _ in table)], table):
            values += varints(2 * (value - before) if value >= before else 2 * (before - value) - 1, size)
        values += b"\0"
    records = [struct.pack("<9I", 32 * number, name_at, 0, 0, *places[:3], 3, 0) + bytes(4 * is_new)
               + struct.pack("<4B7I", 0, flags, 0, 4, 0, 0, places[3], 0, 0, 0, 0)
               for number, (name_at, flags) in enumerate([(0, 1), (15, 0), (30, 2)])]
    functions = b"".join(struct.pack("<II", 32 * number, 32 + number * len(records[0])) for number in range(4))
    parts = [names, struct.pack("<II", 0, 8), b"main.go\0a/b.go\0", values, functions + b"".join(records)]
    starts = [72 + sum(map(len, parts[:count])) for count in range(5)]
    table = struct.pack("<IHBB8Q", 0xfffffff0 + is_new, 0, 1, 8, 3, 2, text_at, *starts) + b"".join(parts)
    module = [{0: table_at, 1: table_at + 72, 22: text_at, 38: trees_at}.get(word, 0) for word in range(50)]
    trees = b"".join(bytes(4 if is_new else 12) + struct.pack("<II", 48, at) + bytes(4 * is_new) for at in (4, 8))
    return elf_of({".text": bytes(96), ".gopclntab": table, ".noptrdata": struct.pack("<50Q", *module),
                   ".rodata": trees})


def code_of(directory, program):
    return copied(directory, program, "-O", "binary", "--only-section=.text")


def firmware(directory):
    return build(directory, "--target=riscv32-unknown-elf", "-g", "-nostdlib", "-Wl,-e,app_main", "-Wl,-Ttext=0x4000",
                 "firmware.c", compiler=CLANG)


def program(directory):
    return build(directory, "-g", "inlined.c")


def elf_seeds(directory):
    plain = program(directory)
    assembled = build(directory, *(["assembled.c", "assembly.S"] if IS_X86 else ["split.c"]), "-fno-omit-frame-pointer")
    probed = build(directory, "-shared", "-fPIC", "-fno-builtin", f"-I{WORKLOADS.parent.parent}", "-xc", "-",
                   input=PROBED)
    # Only this linker gives a PLT rules, which have an expression.
    jvm = build(directory, "-fuse-ld=bfd", "-Wl,-z,noseparate-code", "-shared", "-fPIC", "-xc", "-", input=JVM)
    old = build(directory, "-gdwarf-4", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "inlined.c")
    mangled = build(directory, "-g", "-xc++", "mangled.cc", compiler=CLANG)
    (directory / "mini.xz").write_bytes(run("xz", "-0", input=assembled, text=False).stdout)
    with_mini = copied(directory, assembled, "--strip-all", f"--add-section=.gnu_debugdata={directory}/mini.xz",
                       f"--add-gnu-debuglink={directory}/mini.xz")
    go = [go_program(False), go_program(True)]
    return {
        "unwind-data": [plain, assembled, probed, jvm, old, copied(directory, plain, "--strip-all")],
        "elf-names": [plain, old, mangled, with_mini, firmware(directory),
                      copied(directory, plain, "--only-keep-debug", "--compress-debug-sections"),
                      copied(directory, plain, "--compress-debug-sections=zstd"),
                      build(directory, "-g", "-xc++", "scopes.cc")],
        "pclntab": go,
        "assembly": [code_of(directory, built) for built in (assembled, probed)],
        "sites": [probed, assembled, jvm],
    }
