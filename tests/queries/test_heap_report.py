"""report heap and the heap's profiles, from segments whose every block is known, and from real traces."""
import csv
import io
import json
import random
import sqlite3
from collections import namedtuple
from contextlib import closing

import pytest

from harness import ROOT, SANITIZED, Store
from segments import (CALLOC, FAILURE, MALLOC, NULL_RELEASE, REALLOC, RELEASE, REUSE, SECOND, UNKNOWN_RELEASE, Segment,
                      change, varints, write_tracks)

T = 1798168320
START = T * SECOND
MS = 10**6
TRACES = ROOT.parent / "shared/data/ros2"
PROCESS = {"pid": "7", "comm": "robot"}
FUNCTIONS = "malloc calloc realloc memalign posix_memalign aligned_alloc valloc new".split()

# Times count from START. `freed` is None for a block that stays.
Block = namedtuple("Block", "born freed size kind previous tid", defaults=[MALLOC, 0, 1])


def changes_of(blocks):
    blocks = sorted(blocks, key=lambda block: block.born)
    events = sorted([(block.born, False, at) for at, block in enumerate(blocks)] +
                    [(block.freed, True, at) for at, block in enumerate(blocks) if block.freed is not None])
    items, latest = [], None
    for time, is_release, at in events:
        block, latest = blocks[at], latest if is_release else at
        more = (RELEASE, block.size, latest - at, time - block.born) if is_release else (
            block.kind, block.size, *[block.previous] * (block.kind == REALLOC))
        items.append(change(START + time, *more, tid=block.tid))
    return items


def store_of(scratch, *heaps, **options):
    return Store(write_tracks(scratch / "r.db", *(("heap_change", *heap) for heap in heaps), sources="heap", **options),
                 SANITIZED)


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


@pytest.fixture(scope="module")
def blocks():
    """They live for anything from no time to all of it, and have numbers of every length."""
    chance = random.Random(3)
    made = []
    for born in sorted(chance.sample(range(4 * SECOND), 12000)):
        freed, kind = born + int(10 ** chance.uniform(-1, 10)), chance.randrange(len(FUNCTIONS))
        made.append(Block(born, freed if freed < 4 * SECOND else None, 10 ** chance.randrange(11) - chance.randrange(2),
                          kind, chance.randrange(200), chance.choice([1, 99, 4194304])))
    return made


@pytest.fixture(scope="module")
def busy(tmp_path_factory, blocks):
    return store_of(tmp_path_factory.mktemp("busy"), (PROCESS, changes_of(blocks)), seconds=4)


@pytest.fixture(params=[(0, 4), (1.25, 2.5)], ids=["whole", "part"])
def part(request):
    since, until = request.param
    return range(int(since * SECOND), int(until * SECOND)), ("--since", T + since, "--until", T + until)


def peak_of(blocks, times):
    steps = sorted([(block.born, 0, block.size) for block in blocks] +
                   [(block.freed, 1, -block.size) for block in blocks if block.freed is not None])
    live = peak = sum(size for time, _, size in steps if time < times.start)
    for size in (size for time, _, size in steps if time in times):
        peak = max(peak, live := live + size)
    return peak


def test_figures_are_those_of_the_range_and_count_what_was_live_before_it(busy, blocks, part):
    times, flags = part
    [row] = busy.table("report", "heap", *flags)["rows"]
    made = [block.size for block in blocks if block.born in times]
    ages = [block.freed - block.born for block in blocks if block.freed is not None and block.freed in times]
    live = [block.size for block in blocks
            if block.born < times.stop and (block.freed is None or block.freed >= times.stop)]
    expected = {"allocations": len(made), "allocated_bytes": sum(made), "releases": len(ages), "live_blocks": len(live),
                "mean_size_bytes": pytest.approx(sum(made) / len(made)), "mean_lifetime_ns": sum(ages) // len(ages),
                "live_bytes": sum(live), "peak_bytes": peak_of(blocks, times)}
    assert {key: row[key] for key in expected} == expected


def test_each_allocation_is_a_row_with_its_lifetime(busy, blocks, part, scratch):
    times, flags = part
    busy.ctl("report", "heap", *flags, "--format", "ros2-csv", "-o", scratch)
    own = [block for block in blocks if block.born in times]
    ages = [0 if block.freed is None else block.freed - block.born for block in own]
    assert (scratch / "mem_robot.csv").read_text().split("\n") == ["type,time,duration,prev_size,size,vtid", *(
        f"{FUNCTIONS[block.kind]},{START + block.born},{age},{block.previous if block.kind == REALLOC else ''},"
        f"{block.size},{block.tid}" for block, age in zip(own, ages)), ""]
    assert (scratch / "memory_usage_metadata.csv").read_text().splitlines() == [
        "path,vpid,procname,avg_alloc_lifecycle,avg_alloc_size,allocation_count,max_memory",
        f"mem_robot.csv,7,robot,{sum(ages) // len(own)},{sum(block.size for block in own) // len(own)},{len(own)},"
        f"{peak_of(blocks, times)}"]


def test_odd_changes_are_counted_and_a_process_that_only_frees_has_no_means(scratch):
    odd = [change(START, CALLOC, 8), change(START + 1, NULL_RELEASE), change(START + 2, FAILURE),
           change(START + 3, FAILURE), change(START + 9, REUSE, 8, 0, 9), change(START + 9, MALLOC, 4)]
    store = store_of(scratch, (PROCESS, odd), ({**PROCESS, "pid": "8"}, [change(START, UNKNOWN_RELEASE)] * 3), lost=5)
    table = store.table("report", "heap")
    keys = ("pid", "allocations", "mean_size_bytes", "mean_lifetime_ns", "peak_bytes", "live_bytes", "releases",
            "reused_while_live", "null_releases", "failures", "unknown_releases")
    assert [tuple(row[key] for key in keys) for row in table["rows"]] == [
        (7, 2, 6, None, 8, 4, 0, 1, 1, 2, 0), (8, 0, None, None, 0, 0, 0, 0, 0, 0, 3)]
    assert (table["lost"], table["unknown_releases"]) == (5, 3)
    for form in (["text"], ["csv"], ["ros2-csv", "-o", scratch]):
        result = store.ctl("report", "heap", "--format", *form)
        assert "5 lost (discarded 5), 3 unknown releases" in result.stdout + result.stderr
    assert (scratch / "memory_usage_metadata.csv").read_text().splitlines()[1:] == [
        "mem_robot.csv,7,robot,4,6,2,8", "mem_robot_8.csv,8,robot,,,0,0"]
    assert store.table("counters", "heap_live")["lost"] == 5


START_UP = [Block(at * MS, None, 10**5) for at in range(1500)]
CHURN = [Block(at * MS, (at + 20) * MS if at < 9980 else None, 5000) for at in range(0, 10000, 4)]
LEAK = [Block(at * 10 * MS, None, 1000) for at in range(1000)]
FREED_LATE = [block._replace(freed=10 * SECOND - 1) for block in LEAK]


def test_a_steady_leak_is_told_from_start_up_and_from_blocks_in_use(scratch):
    heaps = {"leak": LEAK, "buried": START_UP + CHURN + LEAK, "sound": START_UP + CHURN, "tidy": CHURN + FREED_LATE}
    store = store_of(scratch, *(({"pid": str(pid), "comm": name}, changes_of(heaps[name]))
                                for pid, name in enumerate(heaps, 1)))
    table = store.table("report", "heap")
    assert {row["comm"]: (row["leak_bytes"], round(row["leak_bytes_per_s"], -3)) for row in table["rows"]} == {
        "leak": (10**6, 10**5), "buried": (pytest.approx(10**6, rel=0.05), pytest.approx(10**5, rel=0.05)),
        "sound": (0, 0), "tidy": (0, 0)}
    assert "record with --sources heap" in table["notes"][0]
    [early] = store.table("report", "heap", '{comm="tidy"}', "--until", T + 5)["rows"]
    assert early["leak_bytes"] == pytest.approx(5 * 10**5, rel=0.06)


def test_a_process_that_lasts_a_moment_is_not_said_to_leak(scratch):
    [row] = store_of(scratch, ({"pid": "1", "comm": "ls"}, changes_of(START_UP[:200]))).table("report", "heap")["rows"]
    assert (row["live_bytes"], row["leak_bytes"], row["leak_bytes_per_s"]) == (200 * 10**5, None, None)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two recordings with stacks. Process 7 starts and then idles, and process 8 leaks until its end at 1 s."""
    path = tmp_path_factory.mktemp("recorded") / "r.db"
    with Segment(path) as segment:
        for name, scale in (("small", 1), ("large", 3)):
            window = segment.window(T, T + 10, recording=segment.recording(name))
            idle, brief = ({"recording": name, "service_name": "robot", **PROCESS, "pid": pid} for pid in "78")
            segment.tracks(window, "heap", *(("heap_change", own, changes_of(LEAK[:100])) for own in (idle, brief)))
            segment.counters(window, ("heap_live", "bytes", idle, [(1, 5e4), (9, 1e5)]),
                             ("heap_live", "bytes", brief, [(1, 5e4)]))
            types = ("alloc_objects", "count", 1), ("inuse_space", "bytes", 512), ("alloc_space", "bytes", 2**19)
            for position, (kind, unit, weight) in enumerate(types):
                segment.chunk(window * 2**20 + position, segment.series(kind, unit, brief), weight,
                              {("main", "grow"): 100 * scale})
    return Store(path, SANITIZED)


def test_a_process_counts_for_as_long_as_it_was_watched(recorded):
    table = recorded.table("report", "heap", '{recording="small"}')
    assert {row["pid"]: row["leak_bytes"] for row in table["rows"]} == {7: 0, 8: 10**5}
    assert table["notes"][0].endswith("""profctl query 'inuse_space{recording="small",pid="8"}'""")
    late = recorded.table("report", "heap", '{recording="small"}', "--since", T + 5)["rows"]
    assert [(row["pid"], row["allocations"], row["peak_bytes"], row["live_bytes"]) for row in late] == [
        (7, 0, 10**5, 10**5)]
    assert [row["max"] for row in recorded.table("counters", 'heap_live{recording="small"}')["rows"]] == [1e5, 5e4]


def test_bytes_are_shown_as_bytes(recorded, scratch):
    small = '{recording="small"}'
    assert recorded.ctl("query", small).stdout.startswith("alloc_space: 50.0 MiB in")
    for form, text in (("tree", "50.0 KiB"), ("svg", "50.0 KiB"), ("processes", "5.0 KiB"),
                       ("folded", "main;grow 51200"), ("csv", "self_bytes"), ("speedscope", '"unit":"bytes"')):
        assert text in recorded.ctl("query", "inuse_space" + small, "--format", form).stdout
    assert "from 5.0 MiB to 15.0 MiB, +200.0% (+10.0 MiB" in recorded.ctl(
        "diff", '{recording="large"}', "--base", small).stdout
    raw = recorded.pprof(scratch, "alloc_objects,alloc_space,inuse_space" + small, "-raw")
    assert "PeriodType: space bytes" in raw and "alloc_objects/count[dflt] alloc_space/bytes inuse_space/bytes" in raw


def test_grafana_gets_the_heaps_profiles_under_pyroscopes_names(recorded, serve):
    site, times = serve(recorded), {"start": T * 1000, "end": (T + 10) * 1000}
    series = site.call("Series", matchers=['{recording="small"}'], labelNames=["__profile_type__"], **times)
    assert sorted(labels["labels"][0]["value"] for labels in series["labelsSet"]) == [
        "memory:alloc_objects:count:space:bytes", "memory:alloc_space:bytes:space:bytes",
        "memory:inuse_space:bytes:space:bytes"]
    graph = site.call("SelectMergeStacktraces", profileTypeID="memory:inuse_space:bytes:space:bytes",
                      labelSelector='{recording="small"}', **times)["flamegraph"]
    assert int(graph["total"]) == 51200


def test_a_trace_of_a_heap_has_no_profile_and_says_what_it_has(scratch):
    store = store_of(scratch, (PROCESS, [change(START, MALLOC, 1)]))
    assert "profctl report heap" in store.ctl("query").stderr
    assert "matches the selector" in store.ctl("report", "heap", '{pid="1"}').stderr
    assert "--by" in store.ctl("report", "heap", "--by", "comm", status=2).stderr
    assert "--sources ros2" in store.ctl("spans").stderr
    assert json.loads(store.ctl("timeline").stdout)["traceEvents"] == []


def test_what_is_live_is_unknown_where_allocations_are_missing(scratch):
    store = store_of(scratch, (PROCESS, [change(START, MALLOC, 9), change(START + 5, RELEASE, 9, 1, 2)]))
    [row] = store.table("report", "heap")["rows"]
    assert [row[key] for key in ("allocations", "live_bytes", "peak_bytes", "leak_bytes")] == [1, None, None, None]
    assert "do not fit" in store.ctl("report", "heap", "--format", "ros2-csv", "-o", scratch / "out", status=1).stderr
    assert not (scratch / "out").exists()


@pytest.mark.parametrize("items", [varints(2 * 15, 0), varints(2 * RELEASE, 0, 0), varints(2 * RELEASE, 0, 0, 2**60),
                                   varints(2**64 - 32, 0) * 20], ids=["kind", "cut off", "age", "sum"])
def test_a_damaged_track_is_reported(scratch, items):
    store = store_of(scratch, (PROCESS, [change(START, MALLOC, 9)]))
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE track_chunk SET items = ?", (items,))
    assert "damaged" in store.ctl("report", "heap", status=1).stderr


@pytest.mark.skipif(not TRACES.exists(), reason="the real traces are not in ../shared/data/ros2")
@pytest.mark.parametrize("name", ["libc-challenger", "synthetic-libc-two-processes", "synthetic-libc-memalign"])
def test_the_files_of_real_traces_have_their_expected_allocations(scratch, name):
    store = Store(scratch / "r.db")
    store.load(TRACES / name / "trace")
    store.ctl("report", "heap", "--format", "ros2-csv", "-o", scratch)
    found = []
    for row in read_csv(scratch / "memory_usage_metadata.csv"):
        own = [line.split(",") for line in (scratch / row["path"]).read_text().splitlines()[1:]]
        kept = [int(size) for _, _, duration, _, size, _ in own if duration == "0"]
        found.append([row["vpid"], row["procname"], len(own), sum(int(line[4]) for line in own), row["max_memory"],
                      sum(kept), len(kept)])
    assert sorted(list(map(str, row)) for row in found) == sorted(
        list(row.values())[:7] for row in read_csv(TRACES / name / "expected_memory.csv"))
