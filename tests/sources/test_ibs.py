"""AMD's IBS registers, from published samples and from made ones, through import to report ibs."""
import csv

import pytest

from harness import CAPTURES, needs_captures
from perfdata import EARLY_ZEN3, IBS_FETCH, IBS_OP, ZEN2, ZEN4, PerfData

ZEN4_CAPS = 0xbff
LOAD, STORE, L1_TLB_MISS, L2_TLB_MISS, L1_MISS, JOINED, LINEAR, L2_MISS, PREFETCH = (
    1 << bit for bit in (0, 1, 2, 3, 7, 16, 17, 20, 21))
MISPREDICTED, BRANCH = 1 << 36, 1 << 37
FETCHED, FETCH_MISS = 7 << 48, 1 << 51
FAR = LOAD | L1_MISS | L2_MISS | 300 << 32
CLASSES = ["l1_loads", "l2_loads", "l3_loads", "dram_loads", "remote_loads"]


def report(store, path, *flags):
    store.load(path)
    return {row["function"]: row for row in store.table("report", "ibs", store.selector, *flags)["rows"]}


def holds(row, **wanted):
    return {name: row[name] for name in wanted} == wanted


def classes(row):
    return [name for name in CLASSES for _ in range(row[name])]


@needs_captures
def test_real_records_give_what_perf_prints_for_them(checked):
    rows = report(checked, CAPTURES / "ibs/assembled-zen.perf.data")
    assert holds(rows["0x7fffecd43aef"], ops=1, tag_to_retire_cycles=7, completion_to_retire_cycles=2, loads=0)
    assert not classes(rows["0x7fffecd43aef"]), "its data source is left over from an earlier load"
    assert holds(rows["0xdee91a"], fetches=1, fetch_latency_cycles=190, fetch_miss_share=0)
    [row] = report(checked, CAPTURES / "ibs/assembled-zen4.perf.data").values()
    assert holds(row, tag_to_retire_cycles=1271, completion_to_retire_cycles=512, load_latency_cycles=476, dram_loads=1,
                 verdict="memory")


@needs_captures
def test_published_registers_give_their_published_decoding(checked, scratch):
    samples = {}
    for line in csv.DictReader((CAPTURES / "ibs/register-vectors.tsv").open(), delimiter="\t"):
        sample = samples.setdefault(int(line["sample"], 16), {"caps": ZEN4_CAPS if line["zen4_ext"] == "1" else 0x3ff})
        sample[line["register"]] = int(line["value"], 16)
        sample.update((word.split("=")[0], int(word.split("=")[1])) for word in line["published_decoding"].split())
    data = PerfData((IBS_OP, 0), (IBS_FETCH, 0), cpu=ZEN4)
    for address, sample in samples.items():
        if "fetch_ctl" in sample:
            data.fetch(address, sample["fetch_ctl"], event=1)
        else:
            data.op(address, *(sample[name] for name in ("op_data", "op_data2", "op_data3", "op_ctl", "caps")))
    rows = report(checked, data.save(scratch))
    assert len(rows) == 6
    for address, sample in samples.items():
        if "fetch_ctl" in sample:
            assert holds(rows[hex(address)], fetch_latency_cycles=sample["Lat"], fetch_miss_share=sample["IcMiss"])
        else:
            assert holds(rows[hex(address)], tag_to_retire_cycles=sample["TagToRet"], loads=sample["LdOp"],
                         completion_to_retire_cycles=sample["CompToRet"], stores=sample["StOp"],
                         load_latency_cycles=sample["DcMissLat"] if sample["LdOp"] else None)
    assert [classes(rows[name]) for name in ("0xb", "0xc", "0xe", "0xf")] == [[], ["l3_loads"], [], ["dram_loads"]]


@pytest.mark.parametrize("cpu, caps, sources", [
    (ZEN2, 0x3ff, {2: "l3", 3: "dram", 4: "remote", 0x13: "remote", 7: None}),
    (ZEN4, ZEN4_CAPS, {1: "l3", 2: "l3", 3: "dram", 5: "remote", 0x13: "remote", 0x43: None})])
def test_loads_are_classed_by_where_their_data_came_from(checked, scratch, cpu, caps, sources):
    data = PerfData((IBS_OP, 0), cpu=cpu)
    data.op(0x100, data2=3, data3=LOAD, caps=caps)
    data.op(0x101, data2=3, data3=LOAD | L1_MISS | 14 << 32, caps=caps)
    for source in sources:
        data.op(source, data2=source, data3=FAR, caps=caps)
    rows = report(checked, data.save(scratch))
    assert {int(name, 16): classes(row) for name, row in rows.items()} == {
        address: [f"{name}_loads"] if name else [] for address, name in {**sources, 0x100: "l1", 0x101: "l2"}.items()}


def test_fields_that_an_op_did_not_set_are_not_read(checked, scratch):
    data = PerfData((IBS_OP, 0))
    stale = L1_MISS | L2_MISS | L1_TLB_MISS | L2_TLB_MISS | 999 << 32
    data.op(1, MISPREDICTED, 3, stale | LINEAR)
    data.op(1, 0, 3, stale | STORE)
    data.op(2, 0, 3, FAR | PREFETCH)
    data.op(3, BRANCH | MISPREDICTED, 3, FAR | LINEAR | L1_TLB_MISS | L2_TLB_MISS)
    data.op(4, control=1 << 17)
    rows = report(checked, data.save(scratch))
    assert holds(rows["0x1"], ops=2, stores=1, loads=0, mispredicts=0, dtlb_misses=0, load_latency_cycles=None)
    assert holds(rows["0x2"], loads=1, load_latency_cycles=None)
    assert holds(rows["0x3"], mispredicts=1, dtlb_misses=1, page_walks=1, load_latency_cycles=300)
    assert "0x4" not in rows and checked.table("report", "ibs", checked.selector)["lost_by_reason"] == {"invalid": 1}


@pytest.mark.parametrize("cpu, sources, misses", [(ZEN2, ["dram_loads"], 1), (EARLY_ZEN3, [], None)])
def test_fields_that_errata_spoil_are_left_out(checked, scratch, cpu, sources, misses):
    data = PerfData((IBS_OP, 0), (IBS_FETCH, 0), cpu=cpu)
    data.op(1, 0, 3, FAR | JOINED)
    data.fetch(1, FETCHED | FETCH_MISS, event=1)
    row = report(checked, data.save(scratch))["0x1"]
    assert classes(row) == sources and holds(row, loads=1, fetches=1, fetch_miss_share=misses)


def test_means_and_verdicts(checked, scratch):
    data = PerfData((IBS_OP, 0), (IBS_FETCH, 0))
    for number in range(100):
        data.op(1, (310 + number % 2) << 16 | 4, 3, FAR if number % 2 else LOAD)
        data.op(2, 20 << 16 | 2 | BRANCH | (MISPREDICTED if number < 10 else 0))
        data.op(3, 10 << 16 | 2)
        data.op(4, 10 << 16 | 2, 0, LOAD)
        data.fetch(3, FETCHED | FETCH_MISS | 80 << 32, event=1)
        data.fetch(4, FETCHED | 6 << 32, event=1)
    rows = report(checked, data.save(scratch))
    assert [rows[hex(address)]["verdict"] for address in (1, 2, 3, 4)] == ["memory", "branch", "fetch", "none"]
    assert holds(rows["0x1"], ops=100, tag_to_retire_cycles=310.5, completion_to_retire_cycles=4, l1_loads=50,
                 dram_loads=50, load_latency_cycles=300)
