"""The wakeups source, against what the workloads know that they did."""
import re
import subprocess
import time

import pytest

from harness import SANITIZED, TIMED, WORKLOADS, Store, needs_root, run, second_try, selector, wait_until

pytestmark = needs_root


def line_with(text):
    lines = (WORKLOADS / "waits.c").read_text().splitlines()
    return next(f"waits.c:{number}" for number, line in enumerate(lines, 1) if text in line)


def source_status(daemon, name):
    return next(source for source in daemon.status()["sources"] if source["name"] == name)


@second_try(TIMED)
def test_by_default_a_100_hz_timer_shows_100_wakeups_a_second_each_with_its_stack(start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, "--window", "1s", frequency=19)
    began = int(time.time())
    blockings = int(shell.run(f"{waits} timer 100 6"))
    inside = "--since", began + 2, "--until", began + 5
    row = daemon.table("report", "wakeups", *inside)["rows"][0]
    assert (row["thread"], row["top_waker"]) == ("ticker", "hrtimer_wakeup")
    assert row["wakeups_per_s"] == pytest.approx(100, abs=2) and row["timer_per_s"] == row["wakeups_per_s"]
    assert row["mean_wait_ns"] + row["mean_runqueue_ns"] == pytest.approx(10**7, rel=0.05)

    for kind in ("wakeups", "timers"):
        profile = daemon.query(selector(kind, thread="ticker", cause="timer"), *inside)
        assert profile.value("tick", "sleep_until") == profile.total == row["count"]
        assert profile.samples > 0.9 * profile.total
    assert daemon.query(selector("wakeups", thread="ticker")).is_exactly(blockings)


def test_a_thread_woken_through_a_pipe_or_a_futex_shows_both_sides(store, waits):
    store.record(waits, "wake", 100, sources="wakeups")
    for way in ("pipe", "futex"):
        labels = {"thread": f"by-{way}", "cause": "task", "waker": "producer"}
        wakers, woken = (store.query(store.select(kind, **labels)) for kind in ("wakers", "wakeups"))
        assert 90 <= wakers.value("produce", f"send_by_{way}") <= 100, wakers
        assert woken.value(f"await_{way}") == woken.total == woken.samples == wakers.total, woken
        assert not any("bpf" in frame or "trace" in frame for stack, _ in wakers.stacks + woken.stacks
                       for frame in stack)


@second_try(TIMED)
def test_timers_shows_the_line_that_armed_each_timer_that_expired(store, waits):
    store.record(waits, "timerfd", 40, sources="wakeups")
    timers = store.query(store.select("timers", waker="timerfd_tmrproc"))
    assert timers.value("arm_periodic") == pytest.approx(38, abs=3)
    assert timers.value("arm_once") == pytest.approx(19, abs=2)
    assert timers.value("arm_in_vain") == 0
    assert timers.total == store.query(store.select("wakeups", cause="timer")).value("await_expiry")
    lines = store.query(store.select("timers"), "--lines")
    assert lines.value(f"arm {line_with('timerfd_settime(')}") == timers.total, lines


def test_a_timer_that_was_armed_before_the_recording_says_so(scratch, waits):
    store = Store(scratch / "late.db")
    with subprocess.Popen([waits, "timerfd", "1000"]) as process:
        time.sleep(0.1)
        store.ctl("record", "--sources", "wakeups", "--pid", process.pid, "--duration", "300ms")
        process.kill()
    timers = store.query("timers")
    assert timers.value("[armed unseen]", "_start") == timers.value("await_expiry") == timers.total > 20


def test_an_interrupts_wakeup_is_its_own_and_not_the_interrupted_tasks(store, waits):
    store.record(waits, "network", 60, sources="wakeups")
    wakers = store.query(store.select("wakers", thread="receiver", cause="softirq", waker="NET_RX"))
    assert 55 <= wakers.value("[softirq NET_RX]") == wakers.value("net_rx_action_[k]") == wakers.total
    assert wakers.value("main") == wakers.value("do_syscall_64_[k]") == 0
    assert store.query(store.select("timers", thread="timing-out", waker="process_timeout")).value("case_network") > 12


def test_a_waker_outside_the_scope_has_no_name_and_no_stack(start_daemon, waiting, waits):
    process = waiting("parked", "0", program=waits)
    daemon = start_daemon("--pid", process.pid)
    for _ in range(5):
        process.stdin.write(b"\n")
        process.stdin.flush()
        time.sleep(0.05)
    wakers = daemon.query("wakers", "--by", "waker,cause")
    assert wakers.is_exactly(5) and wakers.totals() == {("outside", "task"): wakers.value("[outside]")}
    assert daemon.query("wakeups").value("main", "case_parked", "await_pipe") == wakers.total


@pytest.mark.parametrize("scope", ["pid", "cgroup"])
@second_try(TIMED)
def test_at_a_high_rate_the_count_is_exact_and_few_stacks_are_scaled_to_it(start_daemon, shell, waits, scope, request):
    group = request.getfixturevalue("cgroup") if scope == "cgroup" else None
    daemon = start_daemon(*(("--cgroup", group) if group else ("--pid", shell.pid)), "--window", "700ms", frequency=199)
    if group:
        shell.run(f"{waits} timer 100 1; echo $$ >{group}/cgroup.procs")
    blockings = int(shell.run(f"{waits} pingpong 3000").split()[0])
    woken, wakers = (daemon.query(selector(kind, thread="pong")) for kind in ("wakeups", "wakers"))
    assert blockings > 20000 and woken.total == wakers.total and woken.is_exactly(blockings)
    assert woken.samples < 3000 and wakers.value("ping", "send_by_pipe") > 0.95 * wakers.total
    assert woken.value("await_seldom") / woken.total == pytest.approx(0.25, abs=0.1), woken
    assert daemon.query(selector("wakeups", thread="ticker")).total == 0


def test_a_full_ring_loses_stacks_and_says_so_but_no_count(scratch, start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu")
    recorder = subprocess.Popen([daemon.build / "profctl", *daemon.target, "record", "--name", "full", "--sources",
                                 "wakeups,offcpu", "--pid", str(shell.pid)], stderr=subprocess.PIPE)
    recorder.stderr.readline()
    daemon.pause()
    blockings = int(shell.run(f"{waits} pingpong 1500").split()[0])
    daemon.resume()
    recorder.terminate()
    recorder.communicate()
    woken = daemon.query(selector("wakeups", recording="full", thread="pong"))
    assert woken.is_exactly(blockings) and woken.data["lost_by_reason"]["ring_full"] > 1000
    assert daemon.query(selector("offcpu", recording="full")).data["lost_by_reason"]["ring_full"] > 1000
    assert re.search(r"\d+ lost \(ring_full", daemon.ctl("timeline", selector(recording="full", thread="x")).stderr)


def test_a_full_map_is_counted_and_shown_and_costs_the_cpu_profile_nothing(start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, "--window", "10m", frequency=99)
    while not (lost := source_status(daemon, "wakeups")["lost_by_reason"].get("map_full")):
        shell.run(f"{waits} pingpong 1000 1")
    assert daemon.query("wakeups").data["lost_by_reason"]["map_full"] >= lost
    assert "map_full" in daemon.ctl("status").stdout
    assert "map_full" not in daemon.query("cpu").data["lost_by_reason"]
    assert daemon.query(selector("wakeups", service_name="waits", cause="task")).total > 10000


@second_try(TIMED)
def test_every_switch_is_watched_again_once_the_machine_is_calm(start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, "--cpu-budget", "5%", "--window", "1s", frequency=19)
    began = time.time()
    pingpong = shell.run(f"{waits} pingpong 600000 & echo $!")
    wait_until(lambda: "are sampled" in source_status(daemon, "wakeups")["remark"], 60)
    shell.run(f"kill {pingpong}; {waits} parked 1 < <(sleep 600) >/dev/null &")
    wait_until(lambda: not source_status(daemon, "wakeups")["remark"], 120)

    blockings = int(shell.run(f"{waits} timer 50 1"))
    ticker = daemon.query(selector("wakeups", thread="ticker"))
    assert ticker.is_exactly(blockings) and ticker.samples > 0.9 * blockings
    parked = daemon.query(selector("offcpu", thread="parked"), "--since", "20s")
    assert parked.value("park") == pytest.approx(parked.data["collected_ns"], rel=0.01)
    assert daemon.query("wakeups", "--since", int(began) + 1).data["gaps"] == []


@second_try(TIMED)
def test_run_time_is_exact_and_follows_an_exec(store, named):
    store.record("bash", "-c", f"i=0; while ((i++ < 100000)); do :; done; times; exec {named('second')} 0.3",
                 sources="wakeups")
    shell_s = sum(map(float, re.findall(r"m([\d.]+)s", store.result.stdout.splitlines()[0])))
    rows = {row["comm"]: row["run_ns"] / 1e9 for row in store.table("report", "tasks", store.selector)["rows"]}
    assert rows["bash"] == pytest.approx(shell_s, abs=0.015) and rows["second"] == pytest.approx(0.3, abs=0.015)


def test_a_recording_without_cpu_shows_its_own_type_by_default(store, waits):
    assert store.record(waits, "timer", 100, 1, sources="wakeups").data["type"] == "wakeups"
    empty = store.ctl("query", store.select("offcpu"))
    assert "the source offcpu was off" in empty.stderr


def test_a_replay_gives_the_same_wakeups_and_waits(start_daemon, shell, compile_workload, scratch):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu,wakeups,offcpu,power", "--window", "300ms", "--capture",
                          scratch / "capture", frequency=19, build=SANITIZED)
    waits = compile_workload("waits.c")
    shell.run(f"{waits} wake 40; {waits} timerfd 20; {waits} pingpong 400; {waits} network 8;"
              f"{waits} sleeps 900 10 100")
    daemon.stop()
    run(SANITIZED / "profd", "--config", "/dev/null", "--debug-dir", scratch / "debug", "--replay", scratch / "capture",
        "--db", scratch / "again", "--window", "300ms")
    for kind in ("wakeups", "wakers", "timers", "offcpu", "runqueue", "thread_time"):
        live, again = (sorted(Store(path, SANITIZED).ctl("query", kind, "--by", "thread", "--format",
                                                         "folded").stdout.splitlines())
                       for path in (daemon.store, scratch / "again"))
        assert live == again and len(live) > 3, kind


def test_a_periodic_timer_keeps_its_stack_in_a_crowd_of_others(start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, frequency=19)
    shell.run(f"ulimit -n hard; {waits} crowd $(($(ulimit -n) > 19000 ? 9000 : $(ulimit -n) / 3))")
    timers = daemon.query(selector("timers", waker="timerfd_tmrproc"))
    assert timers.value("case_crowd", "arm_periodic") == timers.total > 90, timers
