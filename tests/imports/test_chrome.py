"""Chrome's traces: spans, counters and samples. Times are in microseconds."""
import json


def event(phase, name, time, **more):
    return {"ph": phase, "name": name, "ts": time, "pid": 7, "tid": 8, **more}


NAMES = [event("M", "process_name", 0, args={"name": "Renderer"}), event("M", "thread_name", 0, args={"name": "Main"})]


def spans_of(store, *events):
    said = store.load_text(json.dumps({"traceEvents": [*events, *NAMES]}))
    return store.table("spans", store.selector), said


def test_spans_are_paired_by_thread_or_by_id_in_the_order_of_time(checked):
    spans, said = spans_of(
        checked, event("E", "", 30), event("B", "task", 0.001), event("B", "task", "10"), event("E", "task", 12.5),
        event("B", "task", 5, tid=9), event("X", "paint", 2e6, dur=3, cat="gpu"), event("X", "paint", 9, cat="gpu"),
        event("b", "load", 1, id="0x1"), event("b", "load", 2, id="0x2"), event("e", "load", 11, id="0x1", tid=9),
        event("e", "load", 4, id="0x2"), event("e", "load", 5, id2={"local": "0x1"}, pid=3), event("i", "mark", 4))
    assert {row["name"]: (row["kind"], row["category"], row["count"], row["sum_ns"], row["outermost_ns"])
            for row in spans["rows"]} == {"task": ("event", None, 2, 32499, 29999),
                                          "paint": ("event", "gpu", 1, 3000, 3000),
                                          "load": ("async", None, 2, 12000, 12000)}
    assert {(row["pid"], row["comm"]) for row in spans["rows"]} == {(7, "Renderer")}
    assert (spans["starts_without_end"], spans["ends_without_start"]) == (2, 1)
    assert "instants and flows" in said and " spans '" in said


def test_times_since_the_epoch_stay_exact_and_names_may_stand_for_numbers(checked):
    checked.load_text('[{"ph":"X","name":"mm","pid":"CUDA","tid":"stream 7","ts":1700000000000000.123,"dur":0.5},\n]')
    [row] = checked.table("spans", checked.selector, "--each")["rows"]
    assert (row["comm"], row["start_ns"], row["duration_ns"]) == ("CUDA", 1700000000000000123, 500)


def test_a_counters_value_holds_until_the_next(checked):
    spans_of(checked, event("C", "heap", 0, args={"used": 10, "limit": "100"}),
             event("C", "heap", 3e6, args={"used": 50}), event("X", "task", 0, dur=4e6))
    rows = checked.table("counters", checked.select("trace_counter", name="heap"))["rows"]
    assert {row["labels"]["series"]: (row["mean"], row["max"], row["measured_ns"]) for row in rows} == \
        {"used": (20, 50, 4 * 10**9), "limit": (100, 100, 4 * 10**9)}


def chunk(time, nodes, samples, deltas, **more):
    nodes = [{"id": number, "callFrame": {"functionName": name}, **({"parent": parent} if parent else {})}
             for number, name, parent in nodes]
    return event("P", "ProfileChunk", time, **{"tid": 99, "id": "0x1", **more},
                 args={"data": {"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": deltas}})


def test_chunks_join_their_profile_and_its_thread(checked):
    spans_of(checked, chunk(200, [(3, "inner", 2), (4, "orphan", 77)], [3, 4], [30, 5]),
             event("P", "Profile", 100, id="0x1", args={"data": {"startTime": 100}}),
             chunk(150, [(1, "(root)", 0), (2, "outer", 1)], [2, 2], [10, 10]),
             event("P", "Profile", 100, id="0x1", pid=5, args={"data": {"startTime": 100}}),
             chunk(150, [(1, "(root)", 0), (2, "other", 1)], [2], [7], pid=5))
    assert checked.folded("", "--by", "pid,thread") == {
        "7;Main;outer": 20000, "7;Main;outer;inner": 30000, "7;Main;[truncated];orphan": 5000,
        "5;[no thread];other": 7000}


def test_a_trace_may_have_samples_of_its_own_and_a_profile_only_counts(checked):
    checked.load_text(json.dumps({
        "traceEvents": NAMES, "samples": [{"pid": 7, "tid": "8", "ts": time, "sf": node} for time, node in
                                          [(10, "b"), (12, "b"), (17, 1)]],
        "stackFrames": {"b": {"name": "inner", "parent": 1}, "1": {"name": "outer"}}}))
    assert checked.folded("", "--by", "thread") == {"Main;outer;inner": 2000, "Main;outer": 5000}
    checked.load_text(json.dumps({"startTime": 0, "endTime": 400, "nodes": [
        {"id": 1, "callFrame": {"functionName": "a"}, "hitCount": 1, "children": [2]},
        {"id": 2, "callFrame": {"functionName": "b"}, "hitCount": 3}]}))
    assert checked.folded() == {"a": 100000, "a;b": 300000}


def test_a_trace_that_is_cut_off_anywhere_gives_its_whole_events(checked):
    text = json.dumps({"traceEvents": [event("X", "task", time, dur=1000) for time in range(3)]})
    for end in (text.rindex("1000") + 2, text.rindex("name"), text.rindex("{")):
        assert f"cut off at byte {end}" in checked.load_text(text[:end])
        assert [row["sum_ns"] for row in checked.table("spans", checked.selector)["rows"]] == [2 * 10**6]
    assert "cut off" not in checked.load_text(text[text.index("["):text.rindex("]")] + ",\n")


def test_loops_and_absurd_times_do_no_harm(checked):
    spans_of(checked, chunk(0, [(1, "a", 2), (2, "b", 1)], [1], [5]))
    assert checked.query(checked.selector).data["whole"] == 0
    assert "microseconds" in checked.load_text(json.dumps([event("X", "a", 0, dur=1), event("X", "a", 1e15, dur=1)]),
                                               status=1)
    assert "no usable ts" in spans_of(checked, event("X", "a", 0, dur=1), event("X", "a", 1e300, dur=1))[1]
