"""The ESP32 semihosting profiler's file, and FreeRTOS's tables."""
import collections
import re
import struct

import pytest

from harness import WORKLOADS, run

ROOT_ADDRESS = 0x3000
TOOLCHAINS = {
    "xtensa": (["xtensa-lx106-elf-gcc", "-mtext-section-literals"], "xtensa-lx106-elf-"),
    "risc-v": (["clang", "--target=riscv32-unknown-elf", "-march=rv32imc", "-fuse-ld=lld"], "riscv64-unknown-elf-"),
}


def sprof(*banks, slots=1000):
    """A bank is a list of (caller, callee, captures). Its other slots are stale."""
    packed = struct.pack("<4s4I", b"sprf", 4, slots, 100, 2)
    for bank in banks:
        for caller, callee, captures in bank + [(1, 2, 99)] * (slots - len(bank)):
            packed += struct.pack("<5I", callee, caller, captures, 1600 * captures, 700 * captures)
        packed += struct.pack("<2I", len(bank), 0)
    return packed


def link(toolchain, path, text, iram):
    run(*TOOLCHAINS[toolchain][0], "-O2", "-g", "-nostdlib", "-Wl,-e,app_main", f"-Wl,-Ttext={text:#x}",
        f"-Wl,--section-start=.iram={iram:#x}", WORKLOADS / "firmware.c", "-o", path)
    return path


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_every_instruction_of_a_firmware_and_its_rom_resolves_as_addr2line_has_it(checked, scratch, toolchain):
    tools = TOOLCHAINS[toolchain][1]
    files = [link(toolchain, scratch / "app.elf", 0x400d0000, 0x400c0000),
             link(toolchain, scratch / "rom.elf", 0x40010000, 0x40000400)]
    slots, expected = [], collections.Counter()
    for path in files:
        bounds = re.findall(r"^(\w+) (\w+) [tT] ", run(tools + "nm", "-S", path).stdout, re.MULTILINE)
        addresses = [int(start, 16) + offset for start, size in bounds for offset in range(int(size, 16))]
        lines = run(tools + "addr2line", "-a", "-i", "-f", "-s", "-e", path, *map(hex, addresses)).stdout
        for address, found in zip(addresses, lines.split("0x")[1:]):
            frames = [f"{name} {place}" if place.partition(":")[2] not in "?0" else name
                      for name, place in re.findall(r"\n(\w+)\n(\S+)", found)]
            slots.append((ROOT_ADDRESS, address, len(slots) + 1))
            expected[";".join(["[estimated]", "0x00003000", *reversed(frames)])] += len(slots)
    assert len(expected) > 15 and any(stack.count(";") == 4 for stack in expected)
    said = checked.load_text(sprof(slots), "--elf", files[0], "--elf", files[1])
    assert checked.folded("", "--lines") == expected
    assert f"1 of its {len(slots) + 1} addresses have no name" in said
    assert checked.edges()["on_interrupt", "filter"] == \
        sum(value for stack, value in expected.items() if re.search("on_interrupt[^;]*;filter", stack))


def test_calls_and_own_costs_are_exact_and_stacks_say_that_they_are_estimated(checked):
    """1 and 2 both call 3, which calls 4 and itself."""
    checked.load_text(sprof([(1, 3, 300), (3, 4, 100), (3, 3, 50)], [], [(2, 3, 100), (3, 4, 100)]))
    one, two, three, four = (f"0x{number:08x}" for number in range(1, 5))
    assert checked.edges() == {(one, three): 300, (two, three): 100, (three, four): 200, (three, three): 50}
    assert checked.edges("cycles")[three, four] == 200 * 1600 and checked.edges("instructions")[two, three] == 70000
    assert checked.folded() == {f"[estimated];{one};{three}": 150, f"[estimated];{one};{three};{four}": 150,
                                f"[estimated];{two};{three}": 50, f"[estimated];{two};{three};{four}": 50}
    profile = checked.query(checked.selector)
    assert profile.data["whole"] == 0 and "are estimated" in profile.data["notes"][0]
    assert {row["type"] for row in checked.table("list", "types")} == {"captures", "cycles", "instructions"}


def test_a_bank_that_is_cut_off_or_damaged_ends_it_and_a_wrong_header_or_firmware_is_refused(checked):
    whole = sprof([(1, 2, 5)], [(1, 2, 7)], slots=10)
    for content, fault in ((whole[:-1], "cut off"), (whole[:-8] + b"\xff" * 8, "damaged")):
        assert f"the bank at byte 228 is {fault}" in checked.load_text(content)
        assert sum(checked.folded().values()) == 5
    assert "a pointer has 8 bytes" in checked.load_text(whole.replace(b"sprf\4", b"sprf\10"), status=1)
    assert "not for a 32-bit processor" in checked.load_text(whole, "--elf", "/bin/true", status=1)


def since_boot(times, prefix=""):
    return "".join(f"{prefix}{name:16}\t{time % 2**32}\t\t{min(99, 100 * time // sum(t for _, t in times))}%\r\n"
                   for name, time in times)


def times_by_table(store):
    tables = collections.defaultdict(dict)
    for row in store.table("report", "tasks", store.selector, "--by", "table,thread")["rows"]:
        tables[int(row["table"])][row["thread"]] = row["run_count"]
    return [tables[number] for number in sorted(tables)]


def test_tables_since_boot_give_their_differences_through_a_wrap_twins_and_a_restart(checked):
    high = 2**32 - 100
    checked.load_text(
        "rst:0x1 (POWERON_RESET)\nDownload 1024 50%\n" + since_boot([("stats", 10), ("IDLE", high), ("IDLE", 1000)])
        + since_boot([("stats", 30), ("IDLE", 1050), ("IDLE", high + 300), ("new", 5)]).replace("\r\n", "\nnoise\n", 1)
        + "rst:0xc (SW_CPU_RESET)\n" + since_boot([("stats", 2), ("IDLE", 40), ("IDLE", 30)]) + "bye\n")
    assert times_by_table(checked) == [{"stats": 10, "IDLE": high, "IDLE #2": 1000},
                                       {"stats": 20, "IDLE": 300, "IDLE #2": 50, "new": 5},
                                       {"stats": 2, "IDLE": 40, "IDLE #2": 30}]


def interval(second, **times):
    rows = "".join(f"| {name} | {time} | {time // 10}%\n" for name, time in times.items())
    table = f"Getting real time stats over 100 ticks\n| Task | Run Time | Percentage\n{rows}| old | Deleted\n"
    return "".join(f"I ({1000 * second}) stats: {line}\n" for line in f"{table}Real time stats obtained".split("\n"))


def test_a_log_gives_each_tasks_share_over_time_and_a_cut_table_is_left_out(checked):
    log = interval(5, wifi=100, IDLE=900) + interval(7, wifi=700, ota=100, IDLE=200) + interval(9, wifi=400, IDLE=600)
    assert "last table is cut off" in checked.load_text(log + interval(11, wifi=1, IDLE=999).partition("| IDLE")[0])
    report = checked.table("report", "tasks", checked.selector)
    assert {row["thread"]: [row[key] for key in ("share", "min_share", "max_share", "over_time_permille")]
            for row in report["rows"] if row["thread"] != "IDLE"} == \
        {"wifi": [0.4, 0.1, 0.7, [100, 700, 400]], "ota": [pytest.approx(1 / 30), 0, 0.1, [0, 100, 0]]}
    assert report["end_ns"] - report["start_ns"] == 6 * 10**9
    assert checked.table("report", "tasks", checked.select(thread="wifi"))["rows"][0]["share"] == 0.4
