"""profctl spans and the spans of timelines, from segments whose every call is known, and from real traces."""
import csv
import io
import json
import math
import os
import random
import resource
import socket
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import closing

import pytest

from harness import BUILD, NOBODY, ROOT, SANITIZED, Store, as_user, needs_root, run
from segments import NESTED, NO_END, NO_START, SECOND, Segment, span, varints, write_tracks

T = 1798168320
START = T * SECOND
MS = 10**6
TRACES = ROOT.parent / "shared/data/ros2"
PROCESS = {"pid": "7", "comm": "robot"}
TIMER = {**PROCESS, "name": "timer 10ms", "kind": "timer", "node": "/arm", "period_ns": "10000000", "address": "0x10"}
SCAN = {**PROCESS, "name": "/scan", "kind": "subscription", "node": "/map", "topic": "/scan", "address": "0xff",
        "symbol": "Map::on_scan(Scan<int, -1> const&, int)"}
WALK = {**PROCESS, "name": "walk", "kind": "function", "file": "/bin/robot"}


def store_of(scratch, *tracks, **options):
    return Store(write_tracks(scratch / "r.db", *(("span", *track) for track in tracks), **options), SANITIZED)


def rows_of(store, *arguments):
    return store.table("spans", *arguments)["rows"]


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


def calls_in(path):
    symbol, process, heading, *rows = path.read_text().splitlines()
    assert heading == "time,duration"
    return symbol, process, [tuple(map(int, row.split(","))) for row in rows]


@pytest.fixture(scope="module")
def calls():
    """For each name: starts, durations and threads, in the order of their ends."""
    chance = random.Random(7)
    shapes = {"one": (1, lambda: 5), "two": (2, lambda: chance.randrange(10**9)), "equal": (5000, lambda: 777),
              "hundred": (100, lambda: chance.randrange(10**6)), "zeros": (300, lambda: chance.randrange(2)),
              "wide": (20000, lambda: int(chance.lognormvariate(9, 3)) % SECOND),
              "crowded": (20000, lambda: chance.randrange(9000) if chance.random() < 0.999 else SECOND)}
    return {name: sorted(((START + chance.randrange(9 * SECOND), duration(), chance.randrange(1, 4))
                          for _ in range(count)), key=lambda call: call[0] + call[1])
            for name, (count, duration) in shapes.items()}


@pytest.fixture(scope="module")
def many(tmp_path_factory, calls):
    return store_of(tmp_path_factory.mktemp("many"),
                    *(({**WALK, "name": name}, [span(*call) for call in own]) for name, own in calls.items()))


@pytest.mark.parametrize("since, until", [(0, 10), (2.5, 6.25)])
def test_figures_are_exact_for_the_calls_that_start_in_the_range(many, calls, since, until):
    table = many.table("spans", "--since", T + since, "--until", T + until)
    assert table["collected_ns"] == (until - since) * SECOND == table["end_ns"] - table["start_ns"]
    rows = {row["name"]: row for row in table["rows"]}
    for name, own in calls.items():
        own = [call for call in own if since * SECOND <= call[0] - START < until * SECOND]
        if not own:
            assert name not in rows
            continue
        row, durations = rows[name], sorted(call[1] for call in own)
        assert {key: row[key] for key in ("count", "sum_ns", "min_ns", "max_ns", "mean_ns", "threads")} == {
            "count": len(own), "sum_ns": sum(durations), "min_ns": durations[0], "max_ns": durations[-1],
            "mean_ns": sum(durations) // len(own), "threads": len({call[2] for call in own})}
        assert [row["p50_ns"], row["p99_ns"]] == [durations[-(-len(own) * percent // 100) - 1] for percent in (50, 99)]
        bounds = row["histogram_bounds_ns"]
        assert row["histogram"] == [sum(low < duration <= high for duration in durations)
                                    for low, high in zip([-1, *bounds], bounds)]
        assert sum(row["histogram"]) == len(own)
    assert [row["sum_ns"] for row in table["rows"]] == sorted((row["sum_ns"] for row in rows.values()), reverse=True)


def test_each_call_is_a_row_in_the_order_of_the_ends(many, calls):
    rows = list(csv.DictReader(io.StringIO(many.ctl("spans", "--each", "--format", "csv").stdout)))
    found = [(row["name"], int(row["start_ns"]), int(row["duration_ns"]), int(row["tid"])) for row in rows]
    assert sorted(found) == sorted((name, *call) for name, own in calls.items() for call in own)
    ends = [start + duration for _, start, duration, _ in found]
    assert ends == sorted(ends)
    first = many.table("spans", "--each", "--limit", 3)
    assert [(row["name"], row["start_ns"], row["duration_ns"], row["tid"]) for row in first["rows"]] == found[:3]
    assert first["notes"] == [f"{len(found) - 3} more rows are left out; --limit shows more"]
    assert len(many.ctl("spans", "--each").stdout.splitlines()) == 4 + 30
    assert rows_of(many, "--each", '{name="none"}') == []


def test_recursion_and_unmatched_events_are_told_apart(scratch):
    store = store_of(scratch, (WALK, [span(START + 20, 10, state=NESTED), span(START + 10, 50, state=NESTED),
                                      span(START, 100), span(START + 200, 0, state=NO_END)]),
                     (SCAN, [span(START, 0, state=NO_START), span(START + 5, 7, is_intra_process=True)]),
                     ({**WALK, "name": "main"}, [span(START, 0, state=NO_END)]), lost=3)
    table = store.table("spans")
    keys = "name", "count", "sum_ns", "outermost_ns", "intra_process_count", "starts_without_end", "ends_without_start"
    assert [tuple(row[key] for key in keys) for row in table["rows"]] == [("walk", 3, 160, 100, 0, 1, 0),
                                                                          ("/scan", 1, 7, 7, 1, 0, 1)]
    assert (table["lost"], table["starts_without_end"], table["ends_without_start"]) == (3, 2, 1)
    assert any(note.startswith("main in process 7 has no whole call") for note in table["notes"])
    assert [row["nested"] for row in rows_of(store, "--each", '{name="walk"}')] == [1, 1, 0]
    for form in (["spans"], ["spans", "--format", "csv"], ["spans", "--each", "--format", "csv"], ["timeline"],
                 ["spans", "--format", "ros2-csv", "-o", scratch / "out"]):
        result = store.ctl(*form)
        assert "3 lost (discarded 3), 2 starts without an end, 1 end without a start" in result.stdout + result.stderr


def test_a_callback_is_one_row_under_its_fullest_labels(scratch):
    bare = {**PROCESS, "name": "0xff", "kind": "callback", "address": "0xff"}
    store = store_of(scratch, (bare, [span(START, 1)]), (SCAN, [span(START + SECOND, 2)]),
                     ({**SCAN, "instance": "2"}, [span(START, 4)]), ({**SCAN, "pid": "8"}, [span(START, 8)]),
                     ({**SCAN, "host": "other"}, [span(START, 16)]))
    assert [(row["host"], row["pid"], row["instance"], row["sum_ns"]) for row in rows_of(store, '{node="/map"}')] == [
        ("other", 7, None, 16), (None, 8, None, 8), (None, 7, 2, 4), (None, 7, None, 3)]
    assert rows_of(store, '{kind="callback"}') == []


def test_a_timers_jitter_and_overruns(scratch):
    """Its third call outlasts the next two, which run on another thread, and its sixth throws."""
    starts = [START + at * 10 * MS + late for at, late in enumerate([0, 3000, 0, -4000, 0, 0, 0, 12000])]
    items = [span(start, 25 * MS if at == 2 else 10 * MS if at == 7 else MS, tid=1 + (at == 2))
             for at, start in enumerate(starts) if at != 5]
    items = [*sorted(items, key=lambda item: item[1]), span(starts[5], 0, state=NO_END)]
    store = store_of(scratch, (TIMER, items), ({**TIMER, "address": "0x20"}, [span(START, 1)]),
                     (SCAN, [span(START, 0)]))
    assert [(row["period_ns"], row["jitter_ns"], row["max_jitter_ns"], row["overruns"]) for row in rows_of(store)] == [
        (10 * MS, round(math.sqrt((2 * 3000**2 + 2 * 4000**2 + 12000**2) / 7)), 12000, 1), (10 * MS, None, None, 0),
        (None, None, None, None)]


@pytest.mark.parametrize("lost, max_jitter_ns", [(0, 20 * MS), (4, 500)])
def test_calls_that_a_loss_may_hide_are_no_jitter(scratch, lost, max_jitter_ns):
    starts = [0, 10 * MS + 500, 40 * MS + 500, 50 * MS + 500]
    table = store_of(scratch, (TIMER, [span(START + at, 1) for at in starts]), seconds=1, lost=lost).table("spans")
    assert table["rows"][0]["max_jitter_ns"] == max_jitter_ns
    assert any("jitter leaves out 1 long interval" in note for note in table["notes"]) == bool(lost)


def test_text_fits_a_terminal_and_has_a_table_of_timers(scratch):
    store = store_of(scratch, (TIMER, [span(START + at * 10 * MS, 160) for at in range(3)]),
                     ({**SCAN, "name": "/é" * 200 + "/end", "node": "/n" * 90}, [span(START, 2 * MS)]))
    _, calls, timers = store.ctl("spans").stdout.split("\n\n")
    assert max(map(len, calls.splitlines())) == 120 and "…" in calls and "/end  " in calls
    assert calls.splitlines()[2].split() == "7 /arm timer 10ms 3 480 ns".split() + ["160", "ns"] * 4 + ["█·········"]
    assert timers.split() == "PID NODE NAME PERIOD JITTER MAX JITTER OVERRUNS 7 /arm timer 10ms 10.0 ms 0 0 0".split()


def test_an_empty_answer_says_why(scratch):
    (scratch / "store").mkdir()
    write_tracks(scratch / "store/recording-r.db", ("span", SCAN, [span(START, 1)]))
    write_tracks(scratch / "store/recording-cpu.db", sources="cpu", name="cpu")
    store = Store(scratch / "store", SANITIZED)
    for arguments, hint in [((), "only recordings have them"), (['{recording="x"}'], "no recording matches"),
                            (['{recording="cpu"}'], "record with --span"),
                            (['{recording="r",node="/x"}'], "matches the selector"),
                            (['{recording="r"}', "--since", T + 5], "none in this range")]:
        assert hint in store.ctl("spans", *arguments).stderr
    assert '{name="walk"}' in store.ctl("spans", "walk", status=2).stderr
    assert "ros2-csv" in store.ctl("spans", "--format", "svg", status=2).stderr
    assert "-o FOLDER" in store.ctl("spans", "--format", "ros2-csv", status=2).stderr


def test_lists_know_spans_and_a_query_names_the_command_for_them(scratch):
    store = store_of(scratch, (SCAN, [span(START, 1)]), (TIMER, [span(START, 1)]))
    assert store.ctl("list", "values", "node").stdout.split() == ["/arm", "/map"]
    assert "topic" in store.ctl("list", "labels").stdout.split()
    assert store.table("list", "types") == [{"type": "span", "unit": "ns", "samples": None}]
    assert [row["labels"] for row in store.table("list", "series", "--by", "kind")] == [
        {"kind": "subscription"}, {"kind": "timer"}]
    assert [row["samples"] for row in store.table("list", "recordings")] == [None]
    assert store.ctl("query").stderr.splitlines() == [
        "profctl: no samples: there are no stacks here; profctl spans shows how long the calls took"]
    assert "profctl spans" in store.ctl("query", "span", status=2).stderr


DAMAGE = {"cut off": b"\x80", "before 1970": varints(16, 2**62 + 1), "too long": varints(2**63 + 16, 0),
          "starts before 1970": varints(2**62, 2 * START + 1), "unended with a duration": varints(2 * (8 + NO_END), 0),
          "a sum past 64 bits": varints(2**62, 0) * 40}


@pytest.mark.parametrize("damage", [*DAMAGE, "no such series"])
def test_a_damaged_track_is_reported_and_the_other_recordings_still_count(scratch, damage):
    (scratch / "store").mkdir()
    write_tracks(scratch / "store/recording-good.db", ("span", SCAN, [span(START, 5)]), name="good")
    bad = write_tracks(scratch / "store/recording-bad.db", ("span", SCAN, [span(START, 9), span(START + SECOND, 9)]),
                       name="bad")
    with closing(sqlite3.connect(bad)) as db, db:
        column, value = ("items", DAMAGE[damage]) if damage in DAMAGE else ("series", 99)
        db.execute(f"UPDATE track_chunk SET {column} = ? WHERE id = (SELECT max(id) FROM track_chunk)", (value,))
    table = Store(scratch / "store", SANITIZED).table("spans", "--each", '{recording!=""}')
    assert [row["duration_ns"] for row in table["rows"]] == [5] and "damaged" in table["notes"][0]
    assert "damaged" in Store(bad, SANITIZED).ctl("timeline", status=1).stderr


def test_the_files_of_ros2_tracing_cpp(scratch):
    store = store_of(scratch, (SCAN, [span(START + 5, 1234567), span(START + 2 * SECOND, 3 * SECOND)]),
                     ({**SCAN, "pid": "8"}, [span(START, 20)]),
                     ({**SCAN, "pid": "8", "instance": "2"}, [span(START, 10)]),
                     (TIMER, [span(START, 0, state=NO_END)]), (WALK, [span(START, 0)]))
    out = scratch / "new/folder"
    store.ctl("spans", "--format", "ros2-csv", "-o", out)
    symbol = SCAN["symbol"]
    assert (out / "callback_duration_metadata.csv").read_text().splitlines() == [
        "symbol,procname,address,count,path,avg_duration",
        f'"{symbol}",robot,255,2,callback_255_robot.csv,1.50062',
        f'"{symbol}",robot,255,1,callback_255_robot_8.csv,2e-08',
        f'"{symbol}",robot,255,1,callback_255_robot_8_3.csv,1e-08', '"walk",robot,0,1,callback_0_robot.csv,0']
    assert calls_in(out / "callback_255_robot.csv") == (
        symbol, "robot", [(START + 5, 1234567), (START + 2 * SECOND, 3 * SECOND)])
    assert calls_in(out / "callback_255_robot_8_3.csv")[2] == [(START, 10)] and len(list(out.iterdir())) == 5


def test_hostile_names_stay_text(scratch):
    name, comm = '=cmd|"x",\x1b[2J</script>', "../é,=1+1"
    store = store_of(scratch, ({**SCAN, "name": name, "symbol": "f,@SUM(1)", "comm": comm}, [span(START, 1)]))
    clean = name.replace("\x1b", "\\x1b")
    assert clean in store.ctl("spans").stdout
    for each in ([], ["--each"]):
        assert rows_of(store, *each)[0]["name"] == clean
        [row] = csv.DictReader(io.StringIO(store.ctl("spans", *each, "--format", "csv").stdout))
        assert (row["name"], row["comm"]) == ("'" + clean, comm)
    assert clean in [event["name"] for event in json.loads(store.ctl("timeline").stdout)["traceEvents"]]
    store.ctl("spans", "--format", "ros2-csv", "-o", scratch / "out")
    [row] = read_csv(scratch / "out/callback_duration_metadata.csv")
    assert (row["procname"], row["path"]) == (comm, "callback_255_.._____1_1.csv")
    assert list(csv.reader(io.StringIO((scratch / "out" / row["path"]).read_text())))[:2] == [["f,@SUM(1)"], [comm]]


def test_thousands_of_callbacks_need_few_descriptors(scratch):
    store = store_of(scratch, *(({**SCAN, "address": hex(at)}, [span(START, at)]) for at in range(2000)), seconds=1)
    Store(store.path).ctl("spans", "--format", "ros2-csv", "-o", scratch / "out",
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    rows = read_csv(scratch / "out/callback_duration_metadata.csv")
    assert len(rows) == 2000
    assert all(calls_in(scratch / "out" / row["path"])[2] == [(START, int(row["address"]))] for row in rows)


def test_a_file_past_the_limit_is_an_error_that_leaves_the_folder_as_it_was(many, scratch):
    (scratch / "callback_duration_metadata.csv").write_text("old")
    result = many.ctl("spans", "--format", "ros2-csv", "-o", scratch, status=1,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)))
    assert "larger than a file may be" in result.stderr and "--since" in result.stderr
    assert [path.read_text() for path in scratch.iterdir()] == ["old"]


@needs_root
def test_a_full_disk_and_a_folder_of_another_user_are_errors(many, scratch, public_build):
    (scratch / "small").mkdir()
    result = run("unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=64k none "$0" && exec "$@"', scratch / "small",
                 BUILD / "profctl", *many.target, "spans", "--format", "ros2-csv", "-o", scratch / "small", status=1)
    assert "No space left on device" in result.stderr
    own = Store(store_of(scratch, (SCAN, [span(START, 1)])).path, public_build)
    result = own.ctl("spans", "--format", "ros2-csv", "-o", scratch / "small", status=1, **as_user(NOBODY))
    assert f"cannot write to the folder {scratch}/small: Permission denied" in result.stderr


@pytest.mark.parametrize("name", ["../callback_1.csv", "callback_/../x.csv", ".bashrc", "notes.csv"])
def test_profctl_makes_no_file_but_those_of_the_format(scratch, messages, name):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(scratch / "socket"))
        listener.listen()
        listener.settimeout(60)
        client = subprocess.Popen([SANITIZED / "profctl", "--socket", scratch / "socket", "spans", "--format",
                                   "ros2-csv", "-o", scratch / "out"], stderr=subprocess.PIPE, text=True)
        with listener.accept()[0] as peer, socket.socket(fileno=socket.recv_fds(peer, 4096, 1)[1][0]) as questions:
            questions.send(messages("profd").FileToWrite(name=name).SerializeToString())
            assert socket.recv_fds(questions, 1, 1)[1] == []
            assert "none of this format's" in client.communicate(timeout=60)[1] and client.returncode == 1
    assert os.listdir(scratch) == ["socket"]


def slices_by_track(trace):
    """Checks that they nest, as viewers demand."""
    names = {(event["pid"], event["tid"]): event["args"]["name"] for event in trace if event["name"] == "thread_name"}
    tracks, open_ends = defaultdict(list), defaultdict(list)
    for event in sorted((event for event in trace if event["ph"] == "X"), key=lambda event: event["ts"]):
        track, start = (event["pid"], event["tid"]), round(event["ts"] * 1000)
        end = start + round(event["dur"] * 1000)
        ends = open_ends[track] = [other for other in open_ends[track] if other > start]
        assert not ends or end <= ends[-1], event
        ends.append(end)
        tracks[names[track]].append((event["name"], start, end))
    return tracks


def test_a_timeline_of_spans_alone_nests_those_that_overlap(scratch):
    store = store_of(scratch, (WALK, [span(START, 40, state=NESTED), span(START, 100),
                                      span(START + 500, 0, state=NO_END)]),
                     (SCAN, [span(START + 50, 100), span(START + 150, 10)]))
    result = store.ctl("timeline")
    trace = json.loads(result.stdout)["traceEvents"]
    assert slices_by_track(trace) == {"robot": [("walk", 0, 100), ("walk", 0, 40), ("/scan", 150, 160)],
                                      "robot (1) spans 2": [("/scan", 50, 150)]}
    assert [(event["ts"], event["args"]["missing"]) for event in trace if event["ph"] == "i"] == [(0.5, "end")]
    assert len(result.stderr.splitlines()) == 1


def test_a_timeline_has_spans_beside_the_states_of_their_thread(scratch):
    with Segment(scratch / "r.db") as segment:
        window, own = segment.window(T, T + 1, recording=segment.recording("r")), {"recording": "r"}
        segment.tracks(window, "wakeups,ros2,events", ("span", {**SCAN, **own}, [span(START + 50, 100)]),
                       ("span", {**TIMER, **own}, [span(START + 300, 1)]))
        series = segment.series("event", "ns", {**PROCESS, **own, "thread": "main"})
        segment.db.execute("INSERT INTO event_chunk VALUES (?, ?)", (window * 2**20, varints(
            0, 0, 100, series, 0, 1, 0, 0, 2, 200, 100, series, 0, 1, 0, 0)))
    trace = json.loads(Store(scratch / "r.db", SANITIZED).ctl("timeline", '{node="/map"}').stdout)["traceEvents"]
    assert slices_by_track(trace) == {"main": [("Running", 0, 100), ("Blocked", 100, 200)], "CPU 0": [("main", 0, 100)],
                                      "main (1) spans": [("/scan", 50, 150)]}


@pytest.mark.skipif(not TRACES.exists(), reason="the real traces are not in ../shared/data/ros2")
@pytest.mark.parametrize("name", ["humble-pipeline", "caret-end-to-end-fastrtps", "synthetic-callback-edges",
                                  "synthetic-lost-events"])
def test_the_files_of_real_traces_have_their_expected_calls(scratch, name):
    store = Store(scratch / "r.db")
    store.load(TRACES / name / "trace")
    store.ctl("spans", "--format", "ros2-csv", "-o", scratch)
    found = []
    for row in read_csv(scratch / "callback_duration_metadata.csv"):
        symbol, process, own = calls_in(scratch / row["path"])
        durations = [duration for _, duration in own]
        assert (symbol, process, len(own)) == (row["symbol"], row["procname"], int(row["count"]))
        assert row["avg_duration"] == f"{sum(durations) / len(own) / SECOND:g}"
        found.append((symbol, process, int(row["address"]), len(own), sum(durations), min(durations), max(durations)))
    assert sorted(found) == sorted(
        (row["symbol"], row["procname"], int(row["callback"], 16),
         *(int(row[key]) for key in ("count", "sum_ns", "min_ns", "max_ns")))
        for row in read_csv(TRACES / name / "expected_callbacks.csv"))
