"""Real files of other profilers. The right answers lie beside them, and their SOURCES.md says where those come from."""
import collections
import csv
import json
import re

import pytest

from harness import PUBLIC

pytestmark = pytest.mark.skipif(not (PUBLIC / "stacks").exists(), reason="the real files are not in ../shared/data")
STACKS = PUBLIC / "stacks"


def listed(folder):
    path = PUBLIC / folder / "expected.csv"
    return list(csv.DictReader(path.open())) if path.exists() else []


def types_of(store):
    return {row["type"]: row["unit"] for row in store.table("list", "types", store.selector)}


@pytest.mark.parametrize("name", sorted({row["file"] for row in listed("pprof")}))
def test_pprof_has_every_type_with_its_total_and_every_label(plain, name):
    plain.load(PUBLIC / "pprof" / name)
    rows = [row for row in listed("pprof") if row["file"] == name]
    kinds = {"cpu_count" if (row["type"], row["unit"]) == ("cpu", "count") else row["type"]: row for row in rows}
    assert types_of(plain) == {kind: row["unit"].replace("nanoseconds", "ns") for kind, row in kinds.items()}
    for kind, row in kinds.items():
        assert plain.table("query", plain.select(kind), "--limit", 1)[f"total_{types_of(plain)[kind]}"] == \
            int(row["total"])
    labels = {row["label"] for row in plain.table("list", "labels", plain.selector)}
    assert labels - {"service_name", "recording"} == set(rows[0]["label_keys"].split())


@pytest.mark.parametrize("name", ["go-heap", "go-sample-cpu", "go-cpu-labels", "java-heap-converted", "go-fgprof-wall"])
def test_the_default_type_and_its_functions_are_those_that_pprof_shows(plain, name):
    plain.load(PUBLIC / "pprof" / f"{name}.pb.gz")
    top = (PUBLIC / "pprof/expected-top" / f"{name}.txt").read_text()
    profile = plain.query(plain.selector)
    assert profile.data["type"] == re.search(r"Type: (\w+)", top)[1]
    ours = {row["function"]: [100 * row[f"{part}_{profile.unit}"] / profile.total for part in ("self", "total")]
            for row in profile.data["functions"]}
    rows = re.findall(r"^ *\S+ +([\d.]+)% +\S+ +\S+ +([\d.]+)% +(\S+)", top, re.MULTILINE)
    assert len(rows) > 10
    for flat, cumulative, function in rows:
        assert ours[function] == pytest.approx([float(flat), float(cumulative)], abs=0.06), function


# FlameGraph loses the last record of these, whose weights are all alike.
RECORDS = {"dd-stacks-01": (11, 10), "iperf-stacks-pidtid-01": (201, 200), "java-stacks-01": (46, 45),
           "mirageos-stacks-01": (53, 52), "numa-stacks-01": (200, 199), "vertx-stacks-01": (286, 285)}
TOTALS = {re.sub(r"(\.all)?\.folded", "", row["folded_file"]): int(row["total"]) for row in listed("stacks")
          if re.fullmatch(r"(dtrace|perf)[^.]*(\.all)?\.folded", row["folded_file"])}


@pytest.mark.parametrize("name", TOTALS)
def test_perf_script_and_dtrace_give_their_totals(plain, name):
    assert "left out" not in plain.load(STACKS / f"{name}.txt")
    real, counted = RECORDS.get(name.partition("/perf-")[2], (1, 1))
    # inferno takes cycles and cycles:u for one event.
    kinds = types_of(plain) if name.endswith("single-line-stacks") else [""]
    assert sum(sum(plain.folded(kind).values()) for kind in kinds) == TOTALS[name] * real // counted


def expected_stacks(path, tidy):
    stacks = collections.Counter()
    for stack, _, value in (line.rpartition(" ") for line in path.read_text().splitlines()):
        stacks[tidy(stack)] += int(value)
    return stacks


def without_modules(stack):
    """inferno also leaves an underscore that is only there for the mangling."""
    return re.sub(r"[^;]*`|_(?={{)", "", stack)


def test_stacks_are_those_of_flamegraph(plain):
    plain.load(STACKS / "dtrace/illumos-kernel.txt")
    assert plain.folded() == expected_stacks(STACKS / "dtrace/illumos-kernel.folded",
                                             lambda stack: re.sub(r"[^;]*`(?!0x)", "", stack))
    plain.load(STACKS / "perf-flamegraph/perf-funcab-cmd-01.txt")
    assert plain.folded("", "--by", "comm") == \
        expected_stacks(STACKS / "perf-flamegraph/perf-funcab-cmd-01.kernel.folded", str)
    plain.load(STACKS / "dtrace/rust-names.txt")
    assert plain.folded() == expected_stacks(STACKS / "dtrace/rust-names.folded", without_modules)


def test_every_folded_file_gives_its_lines_and_its_total(plain):
    for row in listed("stacks"):
        if not re.search(r"\.(addrs|jit|pid|tid|kernel)\.", row["folded_file"]):
            plain.load(STACKS / row["folded_file"])
            assert plain.folded() == expected_stacks(STACKS / row["folded_file"], lambda stack: stack.rstrip("; "))
            assert sum(plain.folded().values()) == int(row["total"])
    for name in ("simple", "simple-crlf", "simple-utf16-le", "simple-with-invalids"):
        plain.load(STACKS / f"folded/{name}.txt")
        assert plain.folded() == {"a;b;c": 5, "a;b;d": 4, "a;b": 5}


@pytest.mark.parametrize("name, kind, total", [
    ("7.3.1-simple-time-profile", "cpu", 4273 * 10**6), ("16.0-simple-time-profile", "cpu", 4930 * 10**6),
    ("13.4-cycles-example", "cycles", 96086420532), ("7.3.1-random-allocations", "objects", 84671),
    ("7.3.1-random-allocations", "space", pytest.approx(429.93 * 2**20, rel=1e-4))])
def test_instruments_gives_its_sums_also_without_tabs(plain, name, kind, total):
    text = (STACKS / f"instruments/{name}.txt").read_text()
    plain.load_text(text)
    stacks = plain.folded(kind)
    assert sum(stacks.values()) == total and all(stack.startswith("start") for stack in stacks)
    for changed in (text.expandtabs(8), text.expandtabs(4), text.replace("\t", " "), text.replace("\t", "    ")):
        plain.load_text(changed)
        assert plain.folded(kind) == stacks


def test_sample_has_all_three_threads_for_all_their_825_samples(plain):
    """
    inferno's 1,411 leave out the 1,046 samples in __ulock_wait and read, which it takes for waiting. They also lack 18
    in __open, where two stacks differ only in their offsets and the second has replaced the first.
    """
    plain.load(STACKS / "macos-sample/sample.txt")
    assert set(plain.query(plain.selector, "--by", "thread").totals().values()) == {825}
    assert sum(plain.folded("time").values()) == 3 * 825 * 10**6
    ours = plain.folded("", "--by", "thread", "--ignore", "^(__ulock_wait|read)$")
    theirs = expected_stacks(STACKS / "macos-sample/sample.folded", without_modules)
    assert ours.keys() == theirs.keys() and sum(theirs.values()) == 1411
    assert sorted(ours[stack] - theirs[stack] for stack in ours if ours[stack] != theirs[stack]) == [6, 12]


@pytest.mark.parametrize("name", ["example", "name-compression", "multiple-event-types"])
def test_callgrind_examples(plain, name):
    plain.load(STACKS / f"callgrind/{name}.callgrind")
    assert plain.edges() == {("main", "func1"): 400, ("main", "func2"): 400, ("func1", "func2"): 300}
    assert {row["function"]: (row["self_count"], row["total_count"])
            for row in plain.query(plain.selector).data["functions"]} == \
        {"main": (20, 820), "func1": (100, 400), "func2": (700, 700), "[estimated]": (0, 820)}


def events_of(path):
    text = path.read_text().strip()
    whole = json.loads(text if text[-1] in "]}" and text[0] + text[-1] != "[}" else text.rstrip(",") + "]")
    return whole if isinstance(whole, list) else whole["traceEvents"]


@pytest.mark.parametrize("row", listed("chrome"), ids=lambda row: row["file"])
def test_chrome_traces_keep_every_span(plain, row):
    """Without its other events, a trace's spans are those of the phase X."""
    path = PUBLIC / "chrome" / row["file"]
    phases = collections.Counter({key: int(count) for key, count in re.findall(r"(\w)=(\d+)", row["phase_counts"])})
    plain.load(path)
    spans = plain.table("spans", plain.selector)
    whole = sum(row["count"] for row in spans["rows"])
    assert whole + spans["starts_without_end"] == sum(phases[phase] for phase in "XBbS")
    complete = [event for event in events_of(path) if event["ph"] == "X" and "dur" in event]
    assert whole - len(complete) + spans["ends_without_start"] == sum(phases[phase] for phase in "EeF")
    if complete:
        plain.load_text(json.dumps(complete))
        assert sum(row["sum_ns"] for row in plain.table("spans", plain.selector)["rows"]) == \
            1000 * int(row["x_dur_sum_us"])


def test_v8_profiles_keep_every_sample(plain):
    plain.load(PUBLIC / "chrome/chrome116.json")
    assert plain.query(plain.selector).samples == 1600
    for name in ("chrome65", "node10"):
        plain.load(PUBLIC / f"chrome/{name}.cpuprofile")
        profile = plain.query(plain.selector)
        assert (profile.samples, profile.total) == (29, 45920000)
        assert profile.count("a", "b", "d") == profile.count("a", "c", "d") == 14


@pytest.mark.parametrize("name, tasks, total, some", [
    ("two-idle", 12, 2000000, {"IDLE": 403920, "IDLE #2": 242954}), ("esp-idf", 13, 2008170, {"Tmr Svc": 0}),
    ("wrapped-counter", 10, 7660587615, {"state machin": 146607611, "IDLE #2": 3852805379})])
def test_freertos_tables(plain, name, tasks, total, some):
    said = plain.load(PUBLIC / f"esp32/freertos-{name}.txt")
    rows = plain.table("report", "tasks", plain.selector)["rows"]
    times = {row["thread"]: row["run_count"] for row in rows}
    assert (len(times), sum(times.values())) == (tasks, total) and times.items() >= some.items()
    assert [row["share"] for row in rows] == pytest.approx([row["run_count"] / total for row in rows])
    assert ("wrapped" in said) == ("wrapped" in name) and "report tasks" in said


def test_sprof_adds_its_banks_up_without_stale_slots(plain):
    plain.load(PUBLIC / "esp32/synthetic-sprof.out")
    pairs = [("0x40088001", "0x400d1003"), ("0x400d1003", "0x400d2005"), ("0x400d1003", "0x400d3007"),
             ("0x400d3007", "0x4000bd83")]
    assert plain.edges() == dict(zip(pairs, [65, 40, 25, 5]))
    assert plain.edges("cycles") == dict(zip(pairs, [104000000, 64000000, 40000000, 8000000]))
    assert plain.edges("instructions") == dict(zip(pairs, [45000000, 28000000, 17000000, 3000000]))
    assert {stack.rpartition(";")[2]: value for stack, value in plain.folded().items()} == \
        {"0x400d2005": 40, "0x400d3007": 20, "0x4000bd83": 5}
