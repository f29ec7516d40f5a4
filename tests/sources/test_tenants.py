"""A service that makes names without end costs only itself detail, and the store next to nothing."""
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import TIMED, needs_root, second_try, selector

pytestmark = needs_root
NOTE = "had more names than its share"


@pytest.fixture
def naming(compile_workload):
    return compile_workload("naming.c")


@second_try(TIMED)
def test_beside_thousands_of_named_threads_quiet_services_keep_every_wakeup(start_daemon, shell, naming, waits,
                                                                            scratch):
    daemon = start_daemon("--pid", shell.pid, "--sources", "wakeups", "--window", "10m", frequency=19)
    shell.run(f"{naming} crowd 9000 1")
    for number in range(10):
        shell.run(f"{shutil.copy(waits, scratch / f'quiet{number}')} timer 20 1 >{scratch}/count{number} &")
    shell.run("wait")

    result = daemon.query(selector("wakeups", thread="ticker"), "--by", "service_name")
    assert result.totals() == {(f"quiet{number}",): pytest.approx(int((scratch / f"count{number}").read_text()), abs=2)
                               for number in range(10)}
    assert NOTE not in daemon.ctl("query", selector("wakeups", comm="quiet3"), "--by", "thread").stderr

    by_thread = daemon.query(selector("wakeups", service_name="naming"), "--by", "thread")
    assert by_thread.total >= 9000 - by_thread.data["lost"] and by_thread.totals()["other",] > 5000
    assert any(f"the service naming {NOTE}" in note for note in by_thread.data["notes"])
    assert NOTE in daemon.ctl("query", selector("wakeups", thread="pool-8999")).stderr
    assert "__" not in daemon.ctl("list", "labels").stdout


def stored_bytes(store):
    """Of all rows, without the free room of their pages."""
    total = 0
    for path in store.glob("history-*.db"):
        with closing(sqlite3.connect(path)) as db:
            total += db.execute("SELECT sum(pgsize - unused) FROM dbstat WHERE name IN"
                                " ('string', 'label_set', 'series', 'chunk')").fetchone()[0]
    return total


@pytest.mark.parametrize("who", ["main", "thread"])
@second_try(TIMED)
def test_a_thread_that_takes_hundreds_of_names_a_second_hardly_grows_the_store(start_daemon, shell, naming, who):
    sizes = []
    for names in 1, 10**6:
        daemon = start_daemon("--pid", shell.pid, frequency=19)
        sleeps = int(shell.run(f"{naming} {who} {names} 600"))
        by_service = daemon.query("wakeups", "--by", "service_name")
        daemon.stop()
        sizes.append(stored_bytes(daemon.store))
        shutil.rmtree(daemon.store)
    assert sizes[1] - sizes[0] < 10000, "each name took 220 bytes, and there were 600"
    assert len(by_service.totals()) < 20
    assert by_service.total >= sleeps - by_service.data["lost"] - 2
