"""The offcpu source, against the workloads' own clocks."""
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMED, Store, needs_root, second_try, selector, wait_until

pytestmark = needs_root


@pytest.mark.parametrize("sources", ["offcpu", "cpu,wakeups,offcpu"])
@second_try(TIMED)
def test_known_waits_add_up_in_a_recording(store, waits, sources):
    store.record(waits, "sleeps", 400, 2000, 300, sources=sources)
    long_ns, brief_ns = map(int, store.result.stdout.split())
    profile = store.query(store.select("offcpu"))
    assert profile.value("main", "case_sleeps", "sleep_long") == pytest.approx(long_ns, rel=0.01)
    assert profile.value("main", "case_sleeps", "sleep_briefly") == pytest.approx(brief_ns, rel=0.05)
    assert profile.value("hrtimer_nanosleep_[k]") > 0.95 * (long_ns + brief_ns)
    assert {frames[-1] for frames, _ in profile.stacks if "hrtimer_nanosleep_[k]" in frames} \
        == {"hrtimer_nanosleep_[k]"}


@second_try(TIMED)
def test_one_wait_of_10_s_and_100000_short_ones_both_appear_in_the_history(start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, "--sources", "offcpu", "--window", "1s", frequency=19)
    began = time.time()
    long_ns, brief_ns = map(int, shell.run(f"{waits} sleeps 10000 100000 70").split())
    profile = daemon.query(selector("offcpu", comm="waits"))
    assert profile.value("main", "case_sleeps", "sleep_long") == pytest.approx(long_ns, rel=0.001)
    assert profile.value("main", "case_sleeps", "sleep_briefly") == pytest.approx(brief_ns, rel=0.05)
    assert profile.samples < 500

    middle = int((began + time.time()) / 2)
    part = daemon.query(selector("offcpu", comm="waits"), "--since", middle - 1, "--until", middle + 1)
    assert part.value("sleep_long") == part.total == 2 * 10**9


@second_try(TIMED)
def test_threads_that_are_blocked_for_the_whole_range_appear_with_their_stacks(start_daemon, waiting, waits, scratch):
    """There are more of their stacks than the ring holds."""
    process = waiting("parked", "1500", program=waits)
    daemon = start_daemon("--pid", process.pid, "--sources", "offcpu", "--window", "500ms", frequency=19)
    recorded = Store(scratch / "blocked.db")
    recorded.ctl("record", "--sources", "offcpu", "--pid", process.pid, "--duration", "1s")
    for profile in (recorded.query("offcpu"), daemon.query("offcpu")):
        each_ns = profile.data["collected_ns"]
        assert profile.value("park", "poll") == pytest.approx(1500 * each_ns, rel=0.05), profile
        assert profile.value("main", "case_parked", "await_pipe") == pytest.approx(each_ns, rel=0.05)
        assert profile.value("do_sys_poll_[k]") == profile.value("park")
        assert set(profile.data["lost_by_reason"]) <= {"unseen"}


@second_try(TIMED)
def test_the_wait_for_a_cpu_is_the_kernels_own_figure_and_wall_is_all_three(store, waits):
    store.record(waits, "compete", 1500, sources="cpu,offcpu")
    run_ns, delay_ns = map(sum, zip(*(map(int, line.split()) for line in store.result.stdout.splitlines())))
    assert store.query(store.select("runqueue", thread="rival")).value("compete") == pytest.approx(delay_ns, rel=0.05)
    wall = store.query(store.select("wall"), "--by", "thread,state").totals()
    assert wall["rival", "running"] + wall["rival", "runnable"] == pytest.approx(3e9, rel=0.05)
    assert wall["rival", "running"] >= 0.95 * run_ns and wall["waits", "blocked"] == pytest.approx(1.5e9, rel=0.05)


@pytest.mark.parametrize("sleeps", ["0", "1"])
def test_a_thread_that_is_still_waiting_for_a_cpu_appears(store, waiting, waits, sleeps):
    process = waiting("starved", "20000", sleeps, program=waits)
    task, = wait_until(lambda: [path.parent for path in Path(f"/proc/{process.pid}/task").glob("*/comm")
                                if path.read_text() == "starved\n"])
    slices_before = int((task / "schedstat").read_text().split()[2])
    store.add("record", "--sources", "wakeups,offcpu", "--pid", process.pid, "--duration", "1s")
    slices = int((task / "schedstat").read_text().split()[2]) - slices_before
    profile = store.query(store.select("runqueue", thread="starved"))
    if slices and profile.data["lost_by_reason"].get("unseen"):
        pytest.skip("the thread ran, and the kernel hid a switch from the hooks")
    # How often it gets the CPU is up to the scheduler. Each time, it runs for a tick or sleeps for a millisecond.
    elsewhere_ns = slices * (1.1e6 if sleeps == "1" else 4e6)
    whole_ns = profile.data["collected_ns"]
    assert max(0, 0.95 * whole_ns - elsewhere_ns) < profile.value("starve") < 1.05 * whole_ns, profile


@second_try(TIMED)
def test_a_stopped_process_is_blocked(store, named):
    with subprocess.Popen([named("halted"), "30"]) as process:
        time.sleep(0.2)
        process.send_signal(19)
        store.add("record", "--sources", "offcpu", "--pid", process.pid, "--duration", "500ms")
        process.kill()
    profile = store.query(store.select("offcpu"))
    assert profile.value("main", "outer", "halted") == pytest.approx(5e8, rel=0.1)
