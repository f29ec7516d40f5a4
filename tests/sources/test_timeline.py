"""Timelines, checked against the rules by which viewers read Chrome's trace format."""
import json
from collections import defaultdict

import pytest

from harness import SANITIZED, TIMED, Store, needs_root, second_try

pytestmark = needs_root


class Trace:
    def __init__(self, text):
        assert text.startswith('{"')
        self.data = json.loads(text)
        self.events = self.data["traceEvents"]
        for event in self.events:
            event["track"] = event["pid"], event["tid"]
            event["start"] = round(event.get("ts", 0) * 1000)
            event["end"] = event["start"] + round(event.get("dur", 0) * 1000)
        self.names = {event["track"]: event["args"]["name"] for event in self.events if event["name"] == "thread_name"}

    def on(self, name, phase="X"):
        return [event for event in self.events if event["ph"] == phase and self.names.get(event["track"]) == name]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, waits):
    store = Store(tmp_path_factory.mktemp("timeline") / "one.db")
    store.record("sh", "-c", f"{waits} wake 50 && exec {waits} compete 300", sources="cpu,wakeups,offcpu,power")
    return Store(store.path, SANITIZED)


@pytest.fixture(scope="module")
def trace(recorded):
    return Trace(recorded.ctl("timeline").stdout)


def test_slices_nest_on_every_track_and_every_track_has_a_name(trace):
    open_ends, depths = defaultdict(list), defaultdict(int)
    for event in sorted(trace.events, key=lambda event: event["start"]):
        assert event["ph"] in "MC" or event["track"] in trace.names, event
        depths[event["track"]] += {"B": 1, "E": -1}.get(event["ph"], 0)
        assert depths[event["track"]] >= 0
        if event["ph"] == "X":
            ends = open_ends[event["track"]] = [end for end in open_ends[event["track"]] if end > event["start"]]
            assert not ends or event["end"] <= ends[-1], event
            ends.append(event["end"])
    assert not any(depths.values())


@second_try(TIMED)
def test_a_threads_states_follow_each_other_without_a_hole(trace):
    states = [event for event in trace.on("by-pipe") if event["cat"] == "state"]
    holes = sum(one["end"] != other["start"] for one, other in zip(states, states[1:]))
    assert holes <= trace.data["metadata"]["lost"] < 10
    blocked = [event for event in states if event["name"] == "Blocked"]
    assert len(blocked) > 45 and all("read_pipe;await_pipe" in event["args"]["stack"] for event in blocked)
    assert sorted(event["dur"] for event in blocked)[len(blocked) // 2] == pytest.approx(5000, rel=0.2)


@second_try(TIMED)
def test_two_threads_that_share_a_cpu_fill_its_track(trace):
    rivals = [event for event in trace.events if event.get("cat") == "cpu" and event["name"] == "rival"]
    assert len({event["track"] for event in rivals}) == 1 and len({event["args"]["tid"] for event in rivals}) == 2
    running = sum(event["dur"] for event in trace.on("rival") if event["name"] == "Running")
    assert sum(event["dur"] for event in rivals) == pytest.approx(running, rel=0.05) and running < 320000


def test_arrows_lead_from_the_waker_to_where_the_woken_thread_runs(trace):
    ends = {event["id"]: event for event in trace.events if event["ph"] == "f"}
    starts = [event for event in trace.events if event["ph"] == "s"]
    assert len(ends) == len(starts)
    runs = {(event["track"], event["start"]) for event in trace.events if event["name"] == "Running"}
    wakings = {(event["track"], event["start"]): event for event in trace.events if event["name"].startswith("wakes")}
    pairs = defaultdict(int)
    for start in starts:
        end = ends[start["id"]]
        assert (end["track"], end["start"]) in runs and start["start"] <= end["start"]
        pairs[trace.names[start["track"]].split()[0], trace.names[end["track"]],
              "send_by_pipe" in wakings[start["track"], start["start"]]["args"].get("stack", "")] += 1
    assert pairs["producer", "by-pipe", True] > 45 and pairs["CPU", "producer", False] > 45


def test_samples_and_counters_are_on_the_same_clock(trace):
    runs = [event for event in trace.on("rival") if event["name"] == "Running"]
    samples = trace.on("rival", "i")
    assert len(samples) > 100
    strays = sum(not any(run["track"] == sample["track"] and run["start"] <= sample["start"] <= run["end"]
                         for run in runs)
                 for sample in samples)
    assert strays <= 10 * trace.data["metadata"]["lost"]
    assert any(event["ph"] == "B" and event["name"] == "compete" for event in trace.events)
    points = [event["start"] for event in trace.events if event["ph"] == "C" and event["name"] == "cpu_idle cpu=0"]
    assert len(points) >= 2 and points[0] < runs[0]["start"] < points[-1] + 3e8


def test_a_selector_and_a_range_narrow_it(recorded, trace):
    narrow = Trace(recorded.ctl("timeline", '{thread="by-pipe"}').stdout)
    assert {name.split()[0] for name in narrow.names.values()} == {"by-pipe", "CPU"}
    until_ns = trace.data["metadata"]["start_ns"] + trace.on("by-pipe")[60]["start"]
    early = Trace(recorded.ctl("timeline", "--until", f"{until_ns / 1e9:.6f}").stdout)
    assert 50 < len(early.on("by-pipe")) < 70 and not early.on("rival")


def test_the_history_has_no_timeline_and_samples_alone_come_with_a_hint(store, named):
    store.record(named("alone"), 0.1)
    assert "list recordings" in store.ctl("timeline", status=2).stderr
    result = store.ctl("timeline", store.selector)
    assert "--sources cpu,wakeups,offcpu" in result.stderr and len(Trace(result.stdout).on("alone", "i")) > 50
