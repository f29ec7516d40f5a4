"""Reports, counters and pprof files of several types, from a segment whose every figure is known."""
import csv
import io
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import SANITIZED, Store, needs_root
from segments import SECOND, Segment

T = 1798168320
RANGE = "--since", T, "--until", T + 30
UI = {"pid": "7", "comm": "chat", "thread": "ui"}
NET = {"pid": "7", "comm": "chat", "thread": "net"}
BATCH = {"pid": "9", "comm": "batch", "thread": "batch"}


def woken(thread, cause, waker, idle, count):
    labels = {**thread, "cause": cause, "waker": waker, "idle": str(idle).lower()}
    return [("wakeups", labels, {("main", "wait"): count}), ("wakers", labels, {(f"[{cause} {waker}]",): count})]


def times(thread, running, blocked=0, runnable=0):
    values = {("[running]",): running, ("[blocked]",): blocked, ("[runnable]",): runnable}
    return "thread_time", thread, {stack: value for stack, value in values.items() if value}


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """Two windows of 10 s with wakeups, 4 s of which are a rest; and one with only CPU samples."""
    path = tmp_path_factory.mktemp("known")
    with Segment(path / "history-2026-12-25-1.db") as segment:
        for start, rests in ((T, []), (T + 10, [("wakeups", T + 12, T + 16)])):
            window = segment.window(start, start + 10, (BATCH, {("main", "crunch"): 500}))
            segment.scheduler(window, "cpu,wakeups,power", *woken(UI, "timer", "hrtimer_wakeup", True, 720),
                              *woken(UI, "task", "net", False, 80), *woken(NET, "irq", "eth0", True, 40),
                              *woken(NET, "softirq", "NET_RX", False, 120), times(UI, 80, 7200, 16),
                              times(NET, 160, 8000, 8),
                              times(BATCH, 4000), rests=rests)
            segment.counters(window, ("rapl_power", "watts", {"domain": "package-0"}, [(2, 30), (8, 5)]),
                             ("rapl_power", "watts", {"domain": "package-0/core"}, [(10, 4)]),
                             ("rapl_power", "watts", {"domain": "package-1"}, [(10, 2)]),
                             ("cpu_idle", "ratio", {"cpu": "10"}, [(10, 0.4)]),
                             ("cpu_idle", "ratio", {"cpu": "2"}, [(10, 0.9)]))
        segment.db.execute("INSERT INTO loss VALUES (?, 'wakeups:map_full', 3)", (window,))
        segment.window(T + 20, T + 30, (BATCH, {("main", "crunch"): 500}))
    return Store(path, SANITIZED)


def test_wakeup_rates_are_over_the_time_that_was_watched(known):
    report = known.table("report", "wakeups", *RANGE)
    assert (report["collected_ns"], report["lost_by_reason"]) == (16 * SECOND, {"map_full": 3})
    assert [(gap["start_ns"] // SECOND - T, gap["end_ns"] // SECOND - T)
            for gap in report["gaps"]] == [(12, 16), (20, 30)]
    assert report["rows"] == [
        {**UI, "wakeups_per_s": 100, "idle_per_s": 90, "timer_per_s": 90, "irq_per_s": 0, "softirq_per_s": 0,
         "task_per_s": 10, "mean_wait_ns": 9000000, "mean_runqueue_ns": 20000, "top_waker": "hrtimer_wakeup",
         "top_waker_share": 0.9, "count": 1600, "idle_count": 1440},
        {**NET, "wakeups_per_s": 20, "idle_per_s": 5, "timer_per_s": 0, "irq_per_s": 5, "softirq_per_s": 15,
         "task_per_s": 0, "mean_wait_ns": 50000000, "mean_runqueue_ns": 50000, "top_waker": "NET_RX",
         "top_waker_share": 0.75, "count": 320, "idle_count": 80}]
    cpu = known.query(*RANGE).data
    assert (cpu["gaps"], cpu["lost"], cpu["total_ns"]) == ([], 0, 15 * SECOND)


def test_times_are_unknown_for_a_part_of_a_threads_wakeups(known):
    rows = known.table("report", "wakeups", '{idle="true"}', "--by", "comm", *RANGE)["rows"]
    assert [(row["comm"], row["wakeups_per_s"], row["mean_wait_ns"]) for row in rows] == [("chat", 95, None)]


def test_the_impact_follows_its_formula_beside_the_measured_watts(known):
    def impacts(*flags):
        return {row["comm"]: row["impact"]
                for row in known.table("report", "power", "--since", T, "--until", T + 10, *flags)["rows"]}
    assert impacts() == pytest.approx({None: 43.92, "batch": 40, "chat": 2.4 + 76 * 0.02})
    assert list(impacts("--wakeup-cost", "10ms").items())[1] == ("chat", pytest.approx(2.4 + 76))
    lines = known.ctl("report", "power", "--since", T, "--until", T + 10).stdout.splitlines()
    assert lines[4].split() == "43.9 42.4% 76.0 96.0 12.0 n/a n/a n/a n/a".split()
    assert lines[7].split() == "9 batch 40.0 40.0% 0 0".split()


def test_tasks_share_the_machine_with_other_work_and_idle_time(known):
    rows = known.table("report", "tasks", "--since", T, "--until", T + 10)["rows"]
    assert [(row["kind"], row["thread"] or row["part"] or row["cpu"], round(row["run_ns"] / 1e6), row["share"])
            for row in rows] == [
        ("thread", "batch", 4000, 0.2), ("thread", "net", 160, 0.008), ("thread", "ui", 80, 0.004),
        ("total", "threads", 4240, 0.212), ("total", "other", 2760, 0.138), ("total", "idle", 13000, 0.65),
        ("cpu", 2, 1000, 0.05), ("cpu", 10, 6000, 0.3)]


def test_where_the_hooks_missed_much_time_tasks_go_by_samples_and_say_so(known):
    report = known.table("report", "tasks", *RANGE)
    assert (report["rows"][0]["run_ns"], report["rows"][0]["cpus"]) == (15 * SECOND, 0.5)
    assert any("estimated from samples" in note for note in report["notes"])


def test_the_power_report_has_the_gaps_and_losses_of_its_wakeups_and_wall_no_rate_across_them(known):
    power, wakeups = (known.table("report", kind, *RANGE) for kind in ("power", "wakeups"))
    assert (power["gaps"], power["lost"]) == (wakeups["gaps"], 3)
    wall = known.ctl("query", "wall", "--by", "comm", "--format", "processes", *RANGE)
    assert re.search("n/a +1500 +batch", wall.stdout) and "running weighs too much" in wall.stderr


def test_rates_in_a_recording_are_over_its_own_time(scratch):
    with Segment(scratch / "two.db") as segment:
        for name, start, seconds in (("short", T, 2), ("long", T + 100, 8)):
            thread = {"comm": "chat", "pid": str(seconds), "recording": name}
            window = segment.window(start, start + seconds, recording=segment.recording(name))
            segment.scheduler(window, "wakeups", *woken(thread, "timer", "tick", True, 100 * seconds),
                              times(thread, 250 * seconds))
    store = Store(scratch / "two.db", SANITIZED)
    for by, count in (("recording", 2), ("pid", 2), ("comm", 1)):
        rows = store.table("report", "power", "--by", by)["rows"]
        assert [(row["wakeups_per_s"], row["cpus"]) for row in rows] == [(100, 0.25)] * (1 + count)
    assert store.ctl("query", "--by", "recording", "--format", "processes").stdout.count(" 100.0 ") == 2
    assert [row["samples"] for row in store.table("list", "recordings")] == [200, 800]
    assert "no sample here has a label 'fan'" in store.ctl("report", "tasks", "--by", "fan").stderr


def test_batteries_add_up_only_while_they_drain_together(scratch):
    with Segment(scratch / "two.db") as segment:
        for turn, names in enumerate(("0", "1", "01")):
            segment.counters(segment.window(T + 10 * turn, T + 10 * turn + 10), *(
                ("battery_power", "watts", {"battery": name}, [(10, 12 / len(names))]) for name in names))
    assert Store(scratch / "two.db", SANITIZED).table("report", "power")["rows"][0]["battery_watts"] == 12


def test_counters_are_weighed_by_time_and_can_be_exported_point_by_point(known):
    rows = known.table("counters", 'rapl_power{domain="package-0"}', *RANGE)["rows"]
    assert rows == [{"counter": "rapl_power", "labels": {"domain": "package-0"}, "unit": "watts", "mean": 10, "min": 5,
                     "max": 30, "measured_ns": 20 * SECOND}]
    assert re.findall(r'cpu="(\d+)"', known.ctl("counters", *RANGE).stdout) == ["2", "10"]
    text = known.ctl("counters", 'rapl_power{domain="package-0"}', "--points", "--since", T + 5, "--until", T + 11,
                     "--format", "csv").stdout
    assert list(csv.reader(io.StringIO(text))) == [
        ["start_ns", "duration_ns", "counter", "labels", "unit", "value"],
        [str((T + 2) * SECOND), str(8 * SECOND), "rapl_power", 'domain="package-0"', "watts", "5"],
        [str((T + 10) * SECOND), str(2 * SECOND), "rapl_power", 'domain="package-0"', "watts", "30"]]
    assert "none matches" in known.ctl("counters", "fan", *RANGE).stderr


@pytest.mark.parametrize("index, total, function", [
    ("wakeups", 1920, "wait"), ("wakeups_idle", 1520, "wait"), ("wakeups_interrupt", 1760, "wait"),
    ("wakers", 1920, "[task net]"), ("wakers_interrupt", 1760, "[irq eth0]"), ("wakers_task", 160, "[task net]")])
def test_pprofs_sample_menu_switches_between_the_types_of_one_file(known, scratch, index, total, function):
    top = Store(known.path / "history-2026-12-25-1.db").pprof(scratch, "wakeups,wakers,cpu", "-top",
                                                              f"-sample_index={index}")
    assert f"of {total} total" in top and function in top and "crunch" not in top


@pytest.mark.parametrize("arguments, message", [
    (["report"], "wakeups, power, tasks, gpu, pmu, ibs or heap"), (["report", "fans"], "there is no report 'fans'"),
    (["report", "power", "cpu"], "chooses its own types"), (["report", "power", "--by", "cause"], "report wakeups"),
    (["report", "power", "--wakeup-cost", "5"], "such as 200us"), (["report", "tasks", "--by", "cpu"], "is a column"),
    (["report", "tasks", "--format", "html"], "text, csv, json"),
    (["query", "wakeups,wakers"], "holds several types"), (["query", "wakeups,"], "a type after the comma"),
    (["query", "wall,timers", "--format", "pprof"], "stands alone"), (["timeline", "--format", "csv"], "always json")])
def test_bad_usage_names_the_fix(known, arguments, message):
    assert message in known.ctl(*arguments, status=2).stderr


@pytest.mark.parametrize("arguments", [["report", "wakeups"], ["report", "power"], ["report", "tasks"], ["counters"]])
@pytest.mark.parametrize("name", ["text", "csv", "json"])
def test_an_empty_range_succeeds_with_a_hint_and_no_nan(known, arguments, name):
    result = known.ctl(*arguments, "--since", T + 100, "--until", T + 200, "--format", name)
    assert "widen it" in result.stderr and not re.search(r"\b(nan|inf)\b", result.stdout, re.IGNORECASE)


@needs_root
def test_damaged_points_and_events_are_refused_and_crash_nothing(scratch, waits):
    Store(scratch / "sound.db").record(waits, "wake", 10, sources="cpu,wakeups,offcpu,power")
    chance, refusals = random.Random(1), 0
    for turn in range(24):
        table, column, command = [("event_chunk", "events", ["timeline"]),
                                  ("counter_chunk", "points", ["counters", "--points"])][turn % 2]
        with closing(sqlite3.connect(shutil.copy(scratch / "sound.db", scratch / "bad.db"))) as db, db:
            for number, blob in db.execute(f"SELECT id, {column} FROM {table}").fetchall():
                at = chance.randrange(len(blob))
                db.execute(f"UPDATE {table} SET {column} = ? WHERE id = ?",
                           (blob[:at] + b"\xff" * chance.randrange(12) + blob[at + 1:], number))
        result = Store(scratch / "bad.db", SANITIZED).ctl(*command, status=None)
        assert result.returncode == 0 or "is damaged" in result.stderr, result.stderr
        refusals += result.returncode
    assert refusals > 3, "damage to a value is harmless, but the other bytes are no value"


def test_a_groups_mean_wait_is_that_of_its_typical_thread_and_not_of_its_sleepiest(known):
    row, = known.table("report", "wakeups", "--by", "comm", *RANGE)["rows"]
    assert (row["count"], row["mean_wait_ns"], row["mean_runqueue_ns"]) == (1920, 9000000, 20000)
