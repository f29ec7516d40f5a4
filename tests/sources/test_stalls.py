"""After the daemon has stood still, each window has the right numbers, or says that it has none."""
import statistics
import time

import pytest

from harness import TIMED, needs_root, second_try, selector

pytestmark = needs_root
TICKER = selector("wakeups", thread="ticker")


def stall(daemon, seconds):
    """Returns the whole seconds of wall time that the stall and a little around it cover."""
    daemon.query(TICKER)
    first = int(time.time()) + 1
    time.sleep(first + 1 - time.time())
    daemon.pause()
    time.sleep(seconds)
    daemon.resume()
    time.sleep(2.1)
    return range(first, int(time.time()))


def second_of(daemon, wanted, second):
    return daemon.query(wanted, "--since", f"{second}.01", "--until", f"{second}.99")


@second_try(TIMED)
def test_a_stall_longer_than_a_windows_timeout_leaves_every_wakeup_in_its_window(start_daemon, shell, waits):
    daemon = start_daemon("--pid", shell.pid, "--window", "1s", "--sources", "wakeups")
    shell.run(f"{waits} timer 20 60 &")
    for second in stall(daemon, 17):
        woken = second_of(daemon, TICKER, second)
        assert (woken.data["gaps"], woken.total) == ([], pytest.approx(20, abs=8)), second


@second_try(TIMED)
def test_what_a_full_ring_loses_is_dated_rightly_and_is_a_gap(start_daemon, shell, waits, compile_workload):
    daemon = start_daemon("--pid", shell.pid, "--window", "1s", "--sources", "cpu,wakeups", "--unwind", "copy",
                          frequency=999)
    shell.run(f"{waits} timer 100 60 & {compile_workload('frames.c')} large 60 56000 &")
    daemon.query()
    seconds = stall(daemon, 6)
    busy = [second_of(daemon, selector(comm="frames"), second) for second in seconds]
    rates = [(profile.samples + profile.data["lost"]) * 1e9 / (profile.data["end_ns"] - profile.data["start_ns"])
             for profile in busy]
    assert statistics.median(rates) / 3 < min(rates) and max(rates) < 1.3 * 999, rates
    assert all(profile.samples or profile.data["collected_ns"] < 0.1e9 for profile in busy)
    assert sum(bool(profile.data["gaps"]) for profile in busy) >= 3
    assert "held up" in daemon.log()

    for second in seconds:
        woken = second_of(daemon, TICKER, second)
        assert woken.total == pytest.approx(100 * woken.data["collected_ns"] / 1e9, rel=0.4, abs=5), second
