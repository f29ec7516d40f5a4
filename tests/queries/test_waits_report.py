"""report waits and --frames, on a segment whose every figure is known."""
import pytest

from harness import SANITIZED, Store
from segments import SECOND, Segment

T = 1798168320
RANGE = "--since", T, "--until", T + 10
LOCKING = "main", "serve", "look_up", "pthread_mutex_lock"


def waited(service, reason, stack, ms, kind="offcpu", **labels):
    return kind, {"service_name": service, "comm": service, "reason": reason, **labels}, {stack: ms}


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    path = tmp_path_factory.mktemp("known")
    with Segment(path / "history-2026-12-25-1.db") as segment:
        segment.scheduler(
            segment.window(T, T + 10), "wakeups,offcpu",
            waited("shop", "lock", LOCKING, 6000, waker="reloader", blocker="reloader", waited_for="reload"),
            waited("shop", "lock", LOCKING, 1500, waker="worker", blocker="worker", waited_for="look_up"),
            waited("shop", "lock", LOCKING, 500, waker="auditor"),
            waited("shop", "network", ("main", "pay"), 3000, waker="NET_RX", blocker="bank", waited_for="[::1]:80"),
            waited("shop", "network", ("main", "pay"), 1000, waited_for="[::1]:80"),
            waited("shop", "runqueue", ("main", "render"), 2000, "runqueue", blocker="backup"),
            waited("shop", "throttled", ("main", "render"), 1800, "runqueue"),
            waited("shop", "pipe", ("main", "log"), 1600, waker="tee", blocker="tee", waited_for="a full pipe"),
            waited("shop", "idle", ("main", "await"), 50000, waker="NET_RX"),
            waited("backup", "runqueue", ("main", "pack"), 9000, "runqueue", blocker="backup"),
            waited("cron", "child", ("main", "reap"), 10000),
            ("offcpu", {"service_name": "old"}, {("main", "sleep"): 100}))
    return Store(path, SANITIZED)


def rows(known, *arguments):
    return [(row["service_name"], row["reason"], row["function"], row["wait_ns"] / SECOND, row["cause"])
            for row in known.table("report", "waits", *arguments, *RANGE)["rows"]]


def test_rows_have_their_causes_and_those_that_stand_by_or_queue_behind_themselves_come_late(known):
    assert rows(known) == [
        ("shop", "lock", "look_up", 8, "reloader in reload, worker in look_up"),
        ("shop", "network", "pay", 4, "bank at [::1]:80"),
        ("shop", "runqueue", "render", 2, "backup"),
        ("shop", "throttled", "render", 1.8, "its cgroup's CPU limit"),
        ("shop", "pipe", "log", 1.6, "a full pipe to tee"),
        ("backup", "runqueue", "pack", 9, "backup"),
        ("cron", "child", "reap", 10, ""),
        ("old", "other", "sleep", 0.1, "")]
    report = known.table("report", "waits", *RANGE)
    assert (report["rows"][0]["threads"], report["rows"][0]["cause_share"]) == (0.8, 7.5 / 8)
    assert report["rows"][-1]["cause_share"] is None and "also waited 50.00 s for work" in report["notes"][0]


@pytest.mark.parametrize("asking", ["--idle", '{reason=~"idle|lock"}'])
def test_idle_waits_are_shown_when_asked_for(known, asking):
    assert ("shop", "idle", "await", 50, "NET_RX") in rows(known, asking)


def test_rows_can_be_told_apart_by_other_labels_and_the_reason_is_no_second_column(known):
    lines = known.ctl("report", "waits", "--by", "comm,reason", "--format", "csv", *RANGE).stdout.splitlines()
    assert lines[0] == "comm,reason,function,wait_ns,threads,cause,cause_share"


def test_a_table_of_waits_leads_with_the_applications_function_unless_all_frames_are_wanted(known):
    def first(*flags):
        return known.ctl("query", 'offcpu{reason="lock"}', *RANGE, *flags).stdout.splitlines()[4].split()[-1]
    assert (first(), first("--frames", "all")) == ("look_up", "pthread_mutex_lock")
    for flags, stack in ((), LOCKING), (("--frames", "app"), LOCKING[:-1]):
        folded = known.ctl("query", 'offcpu{reason="lock"}', "--format", "folded", *RANGE, *flags).stdout
        assert folded == f"{';'.join(stack)} {8 * SECOND}\n"


def test_flags_that_do_not_fit_are_refused(known):
    assert "neither all nor app" in known.ctl("query", "--frames", "mine", status=2).stderr
    assert "only with report waits" in known.ctl("report", "tasks", "--idle", status=2).stderr


def test_a_threads_stacks_divide_its_time_without_one_unless_they_are_too_few(scratch):
    with Segment(scratch / "history-2026-12-25-1.db") as segment:
        segment.scheduler(
            segment.window(T, T + 10), "wakeups,offcpu",
            waited("shop", "lock", LOCKING, 3000), waited("shop", "lock", ("main", "pay"), 1000),
            waited("shop", "lock", ("[not sampled]",), 4000, waker="reloader"),
            waited("shop", "disk", ("main", "save"), 50), waited("shop", "disk", ("[not sampled]",), 950))
    assert [row[1:4] for row in rows(Store(scratch, SANITIZED))] == [
        ("lock", "look_up", 6), ("lock", "pay", 2), ("disk", "[not sampled]", 0.95), ("disk", "save", 0.05)]
