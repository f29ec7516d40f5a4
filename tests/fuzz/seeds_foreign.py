"""Seeds for the importers."""
import gzip
import json
import struct
import uuid

import foreign
from ctfdata import SECOND, Trace
from harness import run
from perfdata import (CALLCHAIN, IBS_FETCH, IBS_OP, IDENTIFIER, IP, PERIOD, SAMPLE_ID_ALL, TID, TIME, USER_CONTEXT,
                      PerfData, string)
from seeds_elf import BUILD_ID, IS_X86
from seeds_text import parts
from imports.test_chrome import NAMES, chunk, event
from imports.test_embedded import interval, since_boot, sprof

KERNEL, MODULE, KERNEL_CONTEXT = 0xffffffff81000000, 0xffffffffc0000000, 2**64 - 128


def zstd(content):
    return run("zstd", "-c", "--no-check", input=content, text=False).stdout


def perf_pipe():
    data = PerfData((1, 0), (0, 1))
    data.record(80, struct.pack("<Q", 4) + string("6.1.0"))
    data.name(7, "shell", is_exec=True)
    data.map(7, 0x1000, "/nowhere/shell")
    data.map(7, 0x2000, "//anon")
    data.side(1, struct.pack("<IIQQQ", 2**32 - 1, 0, KERNEL, 0x1000, KERNEL) + b"[kernel.kallsyms]_text\0", 0, 1, 1)
    data.side(1, struct.pack("<IIQQQ", 2**32 - 1, 0, MODULE, 0x1000, 0) + b"/lib/ext4.ko\0", 0, 1, 1)
    data.fork(7, 8, 2)
    data.sample(7, SECOND, 0x1010, 0x1020, 0x2010)
    data.record(68, b"")
    data.sample(8, 30 * SECOND, KERNEL_CONTEXT, KERNEL + 0x20, MODULE, event=1)
    data.record(68, b"")
    data.lose(3, 31 * SECOND)
    data.side(4, struct.pack("<IIIIQ", 8, 7, 8, 7, 32 * SECOND), 8, 32 * SECOND)
    return data.bytes


def perf_ibs():
    data = PerfData((IBS_OP, 0), (IBS_FETCH, 0))
    data.op(0x1010, data=5 << 16 | 3, data2=2, data3=40 << 32 | 0x81)
    data.fetch(0x1020, 7 << 48 | 9 << 32, event=1)
    return data.bytes


def perf_packed():
    inner, outer = PerfData(), PerfData()
    inner.bytes = b""
    inner.sample(7, SECOND, 0x1010)
    packed = zstd(inner.bytes)
    outer.record(83, struct.pack("<Q", len(packed)) + packed)
    return outer.bytes


def perf_file():
    """The form with sections, and a copy of a stack, as from --call-graph dwarf."""
    read, cpu, branches, registers, stack, weight = 0x10, 0x80, 0x800, 0x1000, 0x2000, 0x4000
    fields = IP | TID | TIME | PERIOD | IDENTIFIER | CALLCHAIN | read | cpu | branches | registers | stack | weight
    mask = 0b111000000 if IS_X86 else 0b1101 << 29
    attributes = struct.pack("<IIQQQQQ32xQ", 1, 128, 0, 1000, fields, 0, SAMPLE_ID_ALL, mask).ljust(128, b"\0")
    data = PerfData()
    data.bytes = b""
    data.record(10, struct.pack("<II3QII2QII", 7, 7, 0x10000, 0x4000, 0, 8, 1, 99, 1, 5, 2) + b"/bin/program\0\0\0\0"
                + struct.pack("<II3Q", 7, 7, 1, 0, 1))
    for address in range(0x10600, 0x10900, 0xc0):
        data.record(9, struct.pack("<QQIIQQQQQQQ", 1, address, 7, 7, SECOND, 0, 1000, 5, 0, 0, 2)
                    + struct.pack("<3Q", 0x7010, 0x7000, address)
                    + struct.pack("<7Q", 32, *[address + 8] * 4, 32, 9))
    build_id = struct.pack("<IHHI24s16s", 0, 2, 52, 7, bytes.fromhex(BUILD_ID), b"/bin/program")
    features = {2: build_id, 4: string("6.1.0"), 6: string("x86_64" if IS_X86 else "aarch64"),
                12: struct.pack("<II", 1, 128) + attributes + struct.pack("<I", 1) + string("cpu-clock:u") + bytes(8),
                29: struct.pack("<IIQQ", 1, 1, 1798168320 * SECOND, SECOND)}
    data_at = 104 + 8 + 144
    at, places = data_at + len(data.bytes) + 16 * len(features), b""
    for content in features.values():
        places += struct.pack("<QQ", at, len(content))
        at += len(content)
    return (b"PERFILE2" + struct.pack("<8Q", 104, 144, 112, 144, data_at, len(data.bytes), 0, 0)
            + sum(1 << feature for feature in features).to_bytes(32, "little") + struct.pack("<Q", 1) + attributes
            + struct.pack("<QQ", 104, 8) + data.bytes + places + b"".join(features.values()))


def pprof(messages):
    return messages("pprof").Profile(
        string_table=["", "samples", "count", "cpu", "nanoseconds", "main", "_ZN2ns4workEv", "a.c", "/bin/program",
                      BUILD_ID, "thread", "bytes"],
        sample_type=[{"type": 1, "unit": 2}, {"type": 3, "unit": 4}], period_type={"type": 3, "unit": 4}, period=1000,
        time_nanos=1798168320 * SECOND, duration_nanos=25 * SECOND, default_sample_type=3,
        mapping=[{"id": 1, "memory_start": 0x1000, "memory_limit": 0x9000, "filename": 8, "build_id": 9}],
        function=[{"id": 1, "name": 5, "filename": 7}, {"id": 2, "system_name": 6}],
        location=[{"id": 1, "mapping_id": 1, "line": [{"function_id": 2, "line": 3}, {"function_id": 1, "line": 9}]},
                  {"id": 2, "line": [{"function_id": 2}]}, {"id": 3, "address": 0x77},
                  {"id": 4, "mapping_id": 1, "address": 0x1700}],
        sample=[{"location_id": [3, 2, 1], "value": [2, 2000], "label": [{"key": 10, "str": 5}, {"key": 11, "num": 8}]},
                {"location_id": [2, 1], "value": [1, 1000]}]).SerializeToString()


def chrome():
    spans = [event("B", "task", 0.001), event("E", "", 12.5), event("X", "paint", 2e6, dur=3, cat="gpu"),
             event("b", "load", 1, id="0x1"), event("e", "load", 5, id="0x1"), event("b", "a", 1, id2={"local": "1"}),
             event("C", "heap", 0, args={"used": 10, "limit": "100"}), event("C", "heap", 3e7, args={"used": 50})]
    chunks = [event("P", "Profile", 100, id="0x1", args={"data": {"startTime": 100}}),
              chunk(150, [(1, "(root)", 0), (2, "outer", 1), (4, "orphan", 77)], [2, 4], [10, 10])]
    return [json.dumps(document, separators=(",", ":")) for document in (
        spans + NAMES, {"traceEvents": chunks},
        {"traceEvents": NAMES, "samples": [{"pid": 7, "tid": "8", "ts": time, "sf": "b"} for time in (10, 12)],
         "stackFrames": {"b": {"name": "inner", "parent": 1}, "1": {"name": "outer"}}},
        {"startTime": 0, "endTime": 400, "nodes": [{"id": 1, "callFrame": {"functionName": "a"}, "hitCount": 1}]})]


def ctf(directory, in_packets=False, edit=("", ""), **options):
    trace = Trace(**options)
    trace.uuid = uuid.UUID(int=1)
    trace.add(1, "rcl_node_init", node_handle=0x10, node_name="base", namespace="/")
    trace.add(2, "rcl_timer_init", timer_handle=0x20, period=5 * SECOND)
    trace.add(3, "rclcpp_timer_callback_added", timer_handle=0x20, callback=0x5000)
    trace.add(4, "rclcpp_timer_link_node", timer_handle=0x20, node_handle=0x10)
    trace.call(10, 2**33)
    trace.add(20, "mixed", length=2, numbers=[1, 2], text="x")
    trace.add(30, "malloc", cpu=1, ptr=16, size=100)
    trace.flush()
    trace.discarded[1] = 3
    trace.add(2**34, "calloc", cpu=1, ptr=32, size=7, nmemb=3)
    trace.add(2**35, "free", cpu=1, ptr=16)
    folder = trace.save(directory / "trace", trace.metadata().replace(*edit), in_packets)
    return parts(*((folder / name).read_bytes() for name in ("metadata", "ros2_0", "ros2_1")))


ALIASES = ("trace {", """\
typealias integer { size = 8; align = 8; base = hex; } := unsigned char; // a comment
typedef floating_point { exp_dig = 8; mant_dig = 24; align = 8; } real[2];
struct pair { unsigned char a; real b; enum kind : unsigned char { one, "two" = 0x2 } c; } align(8);
callsite { name = "a\\"b"; line = -1; };
trace {""")


def perf_lbr():
    data = PerfData(has_lbr=True)
    data.map(7, 0x1000, "/bin/program")
    data.lbr_sample(7, 10, [USER_CONTEXT, 0x1010, 0x1999], [(0x1220, 0x1000), (0x1330, 0x1200)])
    return data.bytes


def foreign_seeds(directory, messages):
    seeds = {name: [text] for name, (text, _) in foreign.FILES.items()}
    seeds["chrome"] += [*chrome(), foreign.HEAPPROFILE]
    seeds["bpftrace"].append("@last[7]: 9\n\n@bytes[web,\n\t401234 main+4 (/bin/web)\n"
                             ",\n\tffffffff81000010 read+1\n]: 3\n")
    seeds["perf-script"].append("dd 7 [001] U 2026-12-25 03:12:00.000100 5.000001: 1000 cpu-clock:                0"
                                "           401234 main+0x4 (/bin/dd) ABI:2 AX:0x1 insn: 90 4K\n")
    seeds["freertos"] += [interval(5, wifi=100, IDLE=900) + interval(7, wifi=700, IDLE=300),
                          since_boot([("a", 10), ("IDLE", 2**32 - 9)], "[03:12:00.123] ")
                          + since_boot([("a", 30), ("IDLE", 2**32 + 50)], "\x1b[0;32m2026-12-25T03:12:05Z ")]
    seeds["callgrind"].append("events: Ir\nevent: Ir : Instructions\npid: 7\nthread: 2\npart: 1\nfn=a\n1 5\n"
                              "cob=b.so\ncfn=a'2\ncalls=1 1\n1 9\nob=b.so\nfn=a'2\n2 4\ncfn=a'2\ncalls=1 1\n2 5\n")
    seeds["perf-script"].append("java 7/8 [001] 5.000001: 1000 cpu-clock:\n"
                                "\t7f10 Lshop/Cart;::sum->Lshop/Item;::cost+0x8 (/tmp/perf-7.map)\n\n")
    seeds["freertos"].append("".join(f"[03:12:0{at}.000] ".join(["", *table.splitlines(True)]) for at, table in (
        (0, since_boot([("twin", 10), ("twin", 20), ("IDLE", 70)])),
        (5, since_boot([("twin", 50), ("twin", 30), ("IDLE", 120)])))))
    seeds["perf"] = [perf_pipe(), perf_ibs(), perf_packed(), perf_file(), perf_lbr()]
    seeds["pprof"] = [pprof(messages)]
    seeds["esp32"] = [sprof([(0x3000, 0x4004, 2), (0x4004, 0x4010, 1)], [(0x4010, 0x4004, 7)], slots=3)]
    folded = foreign.FOLDED.encode()
    seeds["detect"] = [found[0] for found in seeds.values()] + [
        gzip.compress(folded, mtime=0), zstd(folded), foreign.FOLDED.encode("utf-16"), foreign.FOLDED.encode("latin-1")]
    seeds["folded-diff"] = ["main;parse 30 50\nmain;draw 10 0\n"]
    seeds["ctf"] = [ctf(directory), ctf(directory, compact=True, in_packets=True), ctf(directory, edit=ALIASES),
                    ctf(directory, compact=True, aligned=True, order="be", bits=32, hz=19_200_000)]
    return seeds
