"""profctl import, on LTTng's traces: real ones, ones that real LTTng records here, and ones made for other machines."""
import csv
import os
import pty
import random
import re
import resource
import shutil
import signal
import subprocess

import pytest

from ctfdata import EPOCH, EVENTS, SECOND, Oracle, Trace
from harness import NOBODY, ROOT, Store, as_user, needs_root, run, selector, slow, wait_until
from tracer import LOSSLESS, Tracer

SAMPLES = ROOT.parent / "shared/data/ros2"
NAMES = sorted(path.name for path in SAMPLES.iterdir() if path.is_dir()) if SAMPLES.exists() else ["absent"]
HEAP_COLUMNS = {"allocations": "allocations", "bytes_allocated": "allocated_bytes", "peak_live_bytes": "peak_bytes",
                "final_live_bytes": "live_bytes", "final_live_blocks": "live_blocks", "released_blocks": "releases",
                "unknown_releases": "unknown_releases", "null_frees": "null_releases",
                "reused_while_live": "reused_while_live", "procname": "comm"}

with_lttng = pytest.mark.xdist_group("lttng")


@pytest.fixture(scope="module")
def tracer():
    with Tracer() as started:
        yield started


def spans_of(store, *flags):
    return store.table("spans", store.selector, *flags)


def heaps_of(store):
    return store.table("report", "heap", store.selector)["rows"]


def calls_in(answer):
    return sorted((row["pid"] or 0, row["address"], row["tid"], row["start_ns"], row["duration_ns"],
                   row["intra_process"]) for row in answer["rows"])


def durations_of(store):
    return [row["duration_ns"] for row in spans_of(store, "--each")["rows"]]


def assert_agrees(store, said, oracle):
    assert f"profctl: {oracle.events} events, {oracle.discarded} lost" in said
    answer = spans_of(store, "--each")
    assert calls_in(answer) == oracle.calls
    assert (answer["starts_without_end"], answer["ends_without_start"]) == (
        oracle.starts_without_end, oracle.ends_without_start)
    columns = ("allocations", "allocated_bytes", "peak_bytes", "live_bytes", "unknown_releases")
    assert {row["pid"] or 0: [row[column] for column in columns] for row in heaps_of(store)} == {
        pid: [heap[column] for column in columns] for pid, heap in oracle.heaps.items()}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def expected(name, kind):
    path = SAMPLES / name / f"expected_{kind}.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


@pytest.mark.skipif(not SAMPLES.exists(), reason="the real traces are not in ../shared/data/ros2")
@pytest.mark.parametrize("reader", ["ctf", "babeltrace"])
@pytest.mark.parametrize("name", NAMES)
def test_a_sample_gives_its_expected_values(plain, name, reader):
    totals = re.search(rf"\| {name} ((?:\| \d+ ){{8}})", (SAMPLES / "SOURCES.md").read_text())[1]
    events, discarded, _, _, _, _, ends, starts = map(int, re.findall(r"\d+", totals))
    assert f"profctl: {events} events, {discarded} lost" in plain.load(SAMPLES / name, "--from", reader)

    answer = spans_of(plain)
    assert (answer["lost"], answer["ends_without_start"], answer["starts_without_end"]) == (discarded, ends, starts)
    same = ("node", "count", "sum_ns", "min_ns", "max_ns", "intra_process_count", "threads", "symbol")
    rows = [[row["pid"], row["address"], row["comm"], row["kind"], row["topic"] or row["period_ns"],
             *(row[column] for column in same)] for row in answer["rows"]]
    assert sorted(["" if value is None else str(value) for value in row] for row in rows) == sorted(
        [row["vpid"], row["callback"], row["procname"], row["kind"] or "callback", row["source"],
         *(row[column] for column in same)] for row in expected(name, "callbacks"))
    assert {str(row["pid"]): [str(row[column]) for column in HEAP_COLUMNS.values()] for row in heaps_of(plain)} == {
        row.get("vpid") or row["vtid"]: [row[column] for column in HEAP_COLUMNS] for row in expected(name, "memory")}


@with_lttng
@pytest.mark.parametrize("options", [
    {"contexts": ("procname", "ip", "vpid", "pid_ns", "pthread_id", "vtid")},
    {"contexts": ("vtid",), "channel": ("--buffers-pid", "--subbuf-size=4k", "--tracefile-size=16k", *LOSSLESS[1:])},
], ids=["buffers of a user", "buffers of a process in small files"])
@slow
def test_what_lttng_records_agrees_with_babeltrace(checked, tracer, options):
    with tracer.session(**options) as folder:
        tracer.run("nodes", 100)
        tracer.run("allocators", 1500)
    oracle = Oracle(folder)
    assert len(oracle.calls) == 2 * 2 * 3 * 100 and len(oracle.heaps) == 2
    assert_agrees(checked, checked.load(folder), oracle)
    assert sorted((row["node"], row["kind"], row["name"], row["symbol"], row["comm"], row["threads"])
                  for row in spans_of(checked)["rows"]) == [
        (f"/robot/{node}", *callback, "traced", 2) for node in ("left", "right") for callback in (
            ("service", "/reset", None), ("subscription", "/scan", None),
            ("timer", "timer 20ms", "Node::on_timer<0>(int, char)"))]


@with_lttng
@slow
def test_what_lttng_discards_is_counted(checked, tracer):
    folder = tracer.record("timers", 20000, channel=("--subbuf-size=4k", "--num-subbuf=2", "--read-timer=200000"))
    oracle = Oracle(folder)
    said = checked.load(folder)
    assert oracle.discarded > 0 and "--subbuf-size" in said
    assert_agrees(checked, said, oracle)
    assert spans_of(checked)["lost_by_reason"] == {"discarded": oracle.discarded}


@pytest.fixture
def follow():
    """Starts an import with --follow. Calling its `end` interrupts it, and gives what it said."""
    processes = []

    def start(client, folder):
        client.name, client.selector = "live", selector(recording="live")
        process = subprocess.Popen([client.build / "profctl", *client.target, "import", "--follow", "--name", "live",
                                    folder], stderr=subprocess.PIPE, text=True)
        processes.append(process)
        assert "following" in process.stderr.readline()
        process.end = lambda: process.send_signal(signal.SIGINT) or process.communicate(timeout=60)[1]
        return process
    yield start
    for process in processes:
        process.kill()
        process.wait()


def count_of(client):
    return sum(row["count"] for row in spans_of(client)["rows"])


@with_lttng
@slow
def test_a_rotating_session_can_be_queried_while_it_is_followed_and_loses_no_call(checked, tracer, follow):
    with tracer.session() as folder:
        tracer.lttng("enable-rotation", "--timer", "150ms")
        following = follow(checked, folder)
        tracer.run("nodes", 3)
        wait_until(lambda: count_of(checked) == 2 * 2 * 3 * 3)
        for process in [tracer.start("nodes", 20, 15000), tracer.start("allocators", 1000)]:
            assert process.wait() == 0
    said = following.end()
    oracle = Oracle(folder)
    assert following.returncode == 0 and len(oracle.calls) == 2 * 2 * 3 * 23
    assert len(list(folder.glob("archives/*"))) > 3 and "out of order" not in said
    assert_agrees(checked, said, oracle)
    assert {row["node"] for row in spans_of(checked)["rows"]} == {"/robot/left", "/robot/right"}
    assert_agrees(checked, checked.load(folder), oracle)


def archive(trace, session, number):
    """As LTTng does: a chunk gets its name once it is whole. Its packets are numbered on from those before."""
    chunk = trace.save(session / "open/ust")
    for packets in trace.packets.values():
        packets[:] = [b""] * len(packets)
    (session / "archives").mkdir(exist_ok=True)
    chunk.parent.rename(session / f"archives/20260101T000000+0000-20260101T000001+0000-{number}")


def test_chunks_are_followed_in_their_order_and_streams_that_rotate_late_are_merged(checked, scratch, follow):
    trace, session = Trace(), scratch / "session"
    for number in range(12):
        trace.add(1000 * number + 100, "callback_start", cpu=0, callback=1)
        trace.add(1000 * number + 110, "callback_end", cpu=1, callback=1)
        trace.add(1000 * number + 120, "empty", cpu=0)
        trace.add(1000 * number + 300, "callback_end", cpu=1, callback=2)
        if number:
            trace.add(1000 * number - 800, "callback_start", cpu=0, callback=2)
        archive(trace, session, number)
    said = follow(checked, session).end()
    assert sorted(durations_of(checked)) == [10] * 12 + [100] * 11
    assert "1 start without an end" not in said and "out of order" not in said and "missing" not in said


def test_following_keeps_what_it_has_at_a_failure_and_nothing_if_nothing_came(checked, scratch, follow):
    session = scratch / "session"
    session.mkdir()
    following = follow(checked, session)
    assert "lttng enable-rotation" in following.end() and following.returncode == 1
    assert checked.table("list", "recordings") == []

    trace = Trace()
    trace.call(10, 5)
    archive(trace, session, 0)
    following = follow(checked, session)
    wait_until(lambda: count_of(checked) == 1)
    trace.metadata = lambda: "nonsense"
    archive(trace, session, 1)
    said = following.communicate(timeout=60)[1]
    assert following.returncode == 1 and "metadata is not readable" in said and "kept as far as it got" in said
    assert durations_of(checked) == [5]


def busy(**options):
    """Every kind of event at every alignment, with steps of time that wrap a header's bits or do not fit in them."""
    trace, chance, time = Trace(**options), random.Random(1), 1000
    trace.add(1, "rcl_node_init", node_handle=0x10, node_name="base", namespace="/")
    trace.add(2, "rcl_timer_init", timer_handle=0x20, period=5 * SECOND)
    trace.add(3, "rclcpp_timer_callback_added", timer_handle=0x20, callback=0xf0005000)
    trace.add(4, "rclcpp_timer_link_node", timer_handle=0x20, node_handle=0x10)
    for number in range(60):
        numbers = list(range(number % 4))
        for name, values in [
                ("callback_start", {"callback": 0xf0005000, "is_intra_process": number % 2}),
                chance.choice([("empty", {}), ("byte", {"flag": 255}),
                               ("mixed", {"length": len(numbers), "numbers": numbers, "text": "x" * (number % 8)})]),
                chance.choice([("malloc", {"ptr": 16 + number, "size": 100 + number}),
                               ("calloc", {"ptr": 16 + number, "size": 7, "nmemb": number}),
                               ("posix_memalign", {"out_ptr": 16 + number, "size": 64, "result": 12 * (number % 2)})]),
                ("free", {"ptr": 16 + number // 2}), ("callback_end", {"callback": 0xf0005000})]:
            time += chance.choice([1, 999, 999, 2**26, 2**31, 2**33])
            trace.add(time, name, cpu=chance.randrange(2), **values)
        if number % 25 == 24:
            trace.flush()
    return trace


@pytest.mark.parametrize("options", [
    {}, {"compact": True}, {"aligned": True}, {"aligned": True, "compact": True, "first_id": 25},
    {"aligned": True, "bits": 32, "contexts": ("flag", "vpid", "procname", "ip", "vtid")},
    {"order": "be", "first_id": 65530}, {"order": "be", "compact": True, "aligned": True, "bits": 32},
    {"contexts": ("vpid",), "hz": 10**6}, {"contexts": ()}], ids=str)
def test_any_layout_is_read_directly_and_agrees_with_babeltrace(checked, scratch, options):
    folder = busy(**options).save(scratch / "trace", in_packets="order" in options)
    oracle, said = Oracle(folder), checked.load(folder)
    assert len(oracle.calls) == 60 and "Babeltrace" not in said
    if "hz" in options:  # Babeltrace scales in floating point
        assert durations_of(checked) == pytest.approx([call[4] for call in oracle.calls], abs=1)
    else:
        assert_agrees(checked, said, oracle)
    assert [(row["node"], row["name"]) for row in spans_of(checked)["rows"]] == [("/base", "timer 5s")]
    contexts = options.get("contexts", ("vpid", "vtid"))
    assert [f"-t {name}" in said for name in ("vpid", "vtid")] == [name not in contexts for name in ("vpid", "vtid")]


def test_a_trace_that_babeltrace_has_written_again_is_the_same(checked, scratch):
    folder = busy().save(scratch / "trace")
    run("babeltrace2", folder, "-o", "ctf", "-w", scratch / "copy")
    assert_agrees(checked, checked.load(scratch / "copy"), Oracle(folder))


UNCOVERED = {"a length with a path": ("[_length]", "[event.fields._length]"),
             "a number in brackets": ("minor = 8", "minor = (8)")}


@pytest.mark.parametrize("change", UNCOVERED.values(), ids=UNCOVERED)
def test_what_the_direct_reader_lacks_goes_through_babeltrace_beside_other_traces(checked, scratch, change):
    trace, other = busy(), Trace()
    trace.save(scratch / "all/a", trace.metadata().replace(*change))
    for number in range(20):
        other.call(number * 2**35, 77, pid=8)
    other.save(scratch / "all/b")
    said = checked.load(scratch / "all")
    assert "Babeltrace read a trace, which is slower, because" in said and "out of order" not in said
    assert_agrees(checked, said, Oracle(scratch / "all"))


def test_a_trace_that_neither_reader_can_read_is_refused_with_the_cause(checked, scratch):
    trace = busy()
    said = checked.load(trace.save(scratch / "trace", trace.metadata().replace("string", "strung")), status=1)
    assert re.search(r"Babeltrace .* cannot read metadata .* line \d+: the type 'strung' is not declared", said), said


def test_equal_pids_of_other_hosts_containers_and_programs_are_kept_apart(checked, scratch):
    for number, host in enumerate(["left", "right", "right"]):
        trace = Trace(host=host, contexts=("vpid", "vtid", "pid_ns"))
        for time, space in enumerate([1, 1, 2]):
            trace.add(100 * number + 10 * time, "rclcpp_timer_callback_added", callback=0x5000, pid_ns=space)
            trace.call(100 * number + 10 * time + 1, 3 * number + time, pid_ns=space)
        trace.save(scratch / f"all/{number}")
    checked.load(scratch / "all")
    assert sorted((row["sum_ns"], row["count"], row["host"]) for row in spans_of(checked)["rows"]) == [
        (number, 1, "left" if number < 3 else "right") for number in range(9)]


def test_names_of_one_session_go_with_the_calls_of_another(checked, scratch):
    names = Trace(events={name: fields for name, fields in EVENTS.items() if "timer" in name})
    names.add(1, "rcl_timer_init", timer_handle=1, period=10**6)
    names.add(2, "rclcpp_timer_callback_added", timer_handle=1, callback=0x5000)
    names.save(scratch / "all/start")
    calls = Trace()
    calls.add(50, "malloc", ptr=1, size=1, procname="launcher")
    calls.call(100, 5)
    calls.save(scratch / "all/run")
    Trace(events={"sched:switch": {}}).save(scratch / "all/kernel")
    assert "1 of the 3 traces" in checked.load(scratch / "all")
    assert [(row["name"], row["comm"]) for row in spans_of(checked)["rows"]] == [("timer 1ms", "talker")]


def test_there_may_be_more_streams_than_descriptors(plain, scratch):
    trace = Trace()
    for turn in range(2):
        for cpu in range(400):
            trace.add(10**6 * turn + 10 * cpu, "callback_start", cpu=cpu, callback=1)
            trace.add(10**6 * turn + 10 * cpu + 3, "callback_end", cpu=399 - cpu, callback=1)
        trace.flush()
    plain.load(trace.save(scratch / "trace"), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert durations_of(plain) == [3] * 800


def three_packets():
    """Of four calls each. The nth call takes n."""
    trace = Trace()
    for number in range(12):
        trace.call(1000 * number, number)
        if number % 4 == 3:
            trace.flush()
    return trace


def test_a_stream_that_is_cut_off_anywhere_gives_its_whole_events(checked, scratch):
    trace = three_packets()
    path = trace.save(scratch / "trace") / "ros2_0"
    whole, size = path.read_bytes(), len(trace.packets[0][0])
    ends = [size * packet + end for packet, end in trace.ends]
    for cut in (size + 2, size + 50, ends[10] - 20, ends[11] - 1, ends[11], ends[15] + 1):
        path.write_bytes(whole[:cut])
        said, events = checked.load(path.parent), sum(end <= cut for end in ends)
        assert f"{events} events" in said and "ros2_0 is cut off at byte" in said
        answer = spans_of(checked, "--each")
        assert [row["duration_ns"] for row in answer["rows"]] == list(range(events // 2))
        assert answer["starts_without_end"] == events % 2 and answer["lost_by_reason"] == {"damaged_packets": 1}


def test_packets_that_are_damaged_missing_or_there_twice_are_told(checked, scratch):
    trace = three_packets()
    first, second, third = trace.packets[0]
    place = trace.ends[11][1]
    trace.packets[0] = [first, second[:place] + b"\x99" + second[place + 1:], third]
    assert f"ros2_0 is damaged at byte {len(first) + place}" in checked.load(trace.save(scratch / "damaged"))
    assert durations_of(checked) == [0, 1, 2, 3, 4, 5, 8, 9, 10, 11]

    trace.packets[0] = [first, bytes(len(second)), third]
    assert "the rest of the file is left out" in checked.load(trace.save(scratch / "zeroed"))
    assert durations_of(checked) == [0, 1, 2, 3]

    trace.packets[0] = [first, third]
    assert "1 packet missing" in checked.load(trace.save(scratch / "missing"))
    assert spans_of(checked)["lost_by_reason"] == {"missing_packets": 1}

    for number, packets in enumerate([[first, second], [second, third]]):
        trace.packets[0] = packets
        trace.save(scratch / f"snapshots/{number}")
    (scratch / "snapshots/0/notes.txt").write_text("about this run\n" * 9)
    said = checked.load(scratch / "snapshots")
    assert "there twice" in said and "notes.txt is not a stream" in said
    assert durations_of(checked) == list(range(12))


def test_metadata_that_is_cut_off_or_empty_costs_only_its_own_events(checked, scratch):
    trace = three_packets()
    trace.save(scratch / "all/a", trace.metadata()[:-30])
    (three_packets().save(scratch / "all/b") / "metadata").write_text("")
    said = checked.load(scratch / "all")
    assert "a/metadata is cut off" in said and "b/metadata is empty" in said
    assert durations_of(checked) == list(range(12)) and spans_of(checked)["lost"] == 1


def test_a_long_silence_costs_nothing_and_an_absurd_size_is_counted(checked, scratch):
    trace = Trace()
    trace.add(0, "malloc", ptr=16, size=100)
    trace.add(1, "calloc", ptr=32, size=2**40, nmemb=2**40)
    trace.add(3000 * 86400 * SECOND, "free", ptr=16)
    said = checked.load(trace.save(scratch / "trace"))
    assert "3 events, 1 lost; 1 allocation" in said and "report heap" in said and "callbacks" not in said
    answer = checked.table("report", "heap", checked.selector)
    assert (answer["start_ns"], answer["gaps"], answer["rows"][0]["peak_bytes"]) == (EPOCH, [], 100)


def nested(depth):
    return "struct { " * depth + "string s; " + "} inner; " * depth


def doubled(depth):
    return "typealias struct { string s; } := t0;" + "".join(
        f"typealias struct {{ t{level} a; t{level} b; }} := t{level + 1};" for level in range(depth))


@pytest.mark.parametrize("change, message", [
    (lambda text: "", "is empty"),
    (lambda text: "hello, world", "metadata is not readable as CTF: line 1"),
    (lambda text: text.replace("ros2:", "app:").replace("lttng_ust_libc:", "lib:"), "enable-event -u 'ros2:*"),
    (lambda text: text.replace("_callback;", "_other;"), "lacks one of its usual fields"),
    (lambda text: text.replace("string _text;", nested(5000)), "nested more than 64 deep"),
    (lambda text: doubled(60) + text, "more than 65536 parts"),
    (lambda text: text.replace("[17]", "[999999999999999]"), "larger than 128 GiB"),
    (lambda text: text.replace("_text", "x" * 2000), "longer than 1022 bytes"),
    (lambda text: text + " " * 2**26, "larger than 64 MiB"),
    (lambda text: '\x1e{"type": "preamble", "version": 2, "name": "ros2:callback_start"}', "CTF 2")], ids=range(10))
def test_what_cannot_be_imported_is_refused_by_name(checked, scratch, change, message):
    trace = three_packets()
    (trace.save(scratch / "trace") / "metadata").write_text(change(trace.metadata()))
    said = checked.load(scratch / "trace", status=1)
    assert message in said and f"cannot import {scratch}/trace" in said
    assert files_in(checked.path) == {}


def test_wrong_folders_and_flags_are_named(checked, scratch):
    folder = three_packets().save(scratch / "trace")
    (scratch / "empty/inner").mkdir(parents=True)
    (scratch / "empty/inner/loop").symlink_to("..")
    said = checked.load(scratch / "empty", status=1)
    assert "without a trace" in said and "lttng enable-event -u 'ros2:*,lttng_ust_libc:*'" in said
    assert "not a folder" in checked.load(folder / "metadata", status=2)
    assert "not a folder" in checked.load(folder / "ros2_0", "--follow", status=2)
    assert "choose ctf or babeltrace" in checked.load(folder, "--from", "perf", status=2)
    assert "'node'" in checked.load(folder, "--label", "node=x", status=2)
    scratch.joinpath("empty", *"d" * 40).mkdir(parents=True)
    assert "32 levels" in checked.load(scratch / "empty", status=1)
    checked.load(folder, "--label", "run=one")
    assert "already" in checked.ctl("import", "--name", checked.name, folder, status=1).stderr
    assert checked.table("spans", checked.select(run="one"))["rows"][0]["count"] == 12


@pytest.mark.parametrize("name", ["store", "one.db"])
def test_an_import_that_fails_midway_leaves_the_store_as_it_was(checked, scratch, name):
    store, trace = Store(scratch / name, checked.build), Trace()
    for number in range(300):
        trace.call(number * SECOND, 5)
    trace.flush()
    packet, place = trace.packets[0][0], trace.ends[-2][1]
    trace.packets[0] = [packet[:place] + b"\x99" + packet[place + 1:]]
    folder = trace.save(scratch / "trace")
    assert "Babeltrace" in store.load(folder, "--from", "babeltrace", status=1)
    assert set(files_in(scratch)) == set(files_in(folder))
    store.load(folder)
    before, files = (store.table("list", "recordings"), store.table("spans", store.selector)), set(files_in(scratch))
    store.ctl("import", "--from", "babeltrace", folder, status=1)
    assert before == (store.table("list", "recordings"), store.table("spans", store.selector))
    assert set(files_in(scratch)) == files


@pytest.mark.parametrize("target", ["metadata", "ros2_0"])
@pytest.mark.parametrize("options", [{}, {"aligned": True, "compact": True}], ids=["packed", "aligned"])
def test_damage_anywhere_is_an_error_or_a_note_and_never_a_crash(checked, scratch, options, target):
    path = busy(**options).save(scratch / "trace") / target
    whole, chance = path.read_bytes(), random.Random(7)
    for _ in range(int(os.environ.get("DAMAGE_ROUNDS", 8))):
        damaged = bytearray(whole[:chance.choice([len(whole), len(whole), chance.randrange(1, len(whole))])])
        digits = [found.start() for found in re.finditer(rb"\d", damaged)] if target == "metadata" else []
        for _ in range(chance.choice([1, 2, 30])):
            if digits and chance.random() < 0.9:
                damaged[chance.choice(digits)] = chance.choice(b"0123456789")
            else:
                place = chance.randrange(min(len(damaged), chance.choice([90, 10**9])))
                damaged[place] = chance.choice(b"\0\1\x80\xff}")
        path.write_bytes(damaged)
        said = checked.load(path.parent, status=None)
        assert said.startswith("profctl: ") and not re.search("worker|Sanitizer|runtime error|or sizes are", said), said


@with_lttng
@slow
def test_progress_is_shown_on_a_terminal_only(plain, tracer):
    folder = tracer.record("timers", 250000)
    assert "importing" not in plain.load(folder) and count_of(plain) == 250000
    for reader, progress in (("ctf", r"\d\d%"), ("babeltrace", "100000 events so far")):
        ours, theirs = pty.openpty()
        subprocess.run([plain.build / "profctl", *plain.target, "import", "--from", reader, folder], stderr=theirs,
                       check=True)
        os.write(theirs, b"[end]")  # a terminal passes bytes on with a delay, but in order
        shown = ""
        while "[end]" not in shown:
            shown += os.read(ours, 4096).decode()
        os.close(ours)
        os.close(theirs)
        assert re.search(f"\rprofctl: importing, {progress}.*\r\033\\[Kprofctl: 500065 events", shown), shown


def test_files_are_opened_with_the_rights_of_the_caller(public_build, scratch):
    folder = three_packets().save(scratch / "home/trace")
    user = as_user(NOBODY) if os.geteuid() == 0 else {}
    for path in (folder.parent, *folder.iterdir()) if user else ():
        shutil.chown(path, NOBODY)
    store = Store(scratch / "home/store", public_build)
    for reader in ("ctf", "babeltrace"):
        (folder / "ros2_0").chmod(0o600)
        assert "12 calls" in store.load(folder, "--from", reader, **user)
        (folder / "ros2_0").chmod(0)
        said = store.load(folder, "--from", reader, status=1, **user)
        assert "ros2_0" in said and "Permission denied" in said


@needs_root
def test_a_service_imports_and_follows_with_a_confined_worker(daemon, scratch, follow):
    folder = three_packets().save(scratch / "private/trace")
    folder.parent.chmod(0o700)
    for reader in ("ctf", "babeltrace"):
        daemon.ctl("import", "--name", reader, "--from", reader, folder)
        assert daemon.table("spans", selector(recording=reader))["rows"][0]["sum_ns"] == sum(range(12))

    archive(three_packets(), folder.parent, 0)
    following = follow(daemon, folder.parent)
    wait_until(lambda: count_of(daemon) == 12)
    status = run("cat", f"/proc/{run('pgrep', '-P', daemon.process.pid, 'profd-traces').stdout.strip()}/status").stdout
    assert "Seccomp:\t2" in status and "Uid:\t0" not in status
    assert "live" in daemon.ctl("delete", "live", status=1).stderr
    daemon.stop()
    assert following.wait(60) == 1
    assert Store(daemon.store).table("spans", daemon.selector)["rows"][0]["count"] == 12


def test_only_the_worker_for_traces_loads_babeltrace(plain):
    assert [name for name in ("profd", "profd-worker", "profd-traces", "profd-gateway", "profctl")
            if "babeltrace" in run("ldd", plain.build / name).stdout] == ["profd-traces"]
