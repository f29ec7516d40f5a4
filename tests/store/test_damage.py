"""A damaged segment is set aside and reported, and the others still answer."""
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from harness import BUILD, SANITIZED, Store, needs_root, run, wait_until

pytestmark = needs_root
DAY = 86400


def execute(path, sql):
    with closing(sqlite3.connect(path, timeout=30)) as db, db:
        return db.execute(sql).fetchall()


@pytest.fixture
def start(start_daemon, shell):
    return lambda *flags, **options: start_daemon("--pid", shell.pid, "--sources", "cpu", *flags, **options)


def set_aside(daemon):
    return [problem.split()[0] for problem in daemon.status()["problems"] if "set aside; restore" in problem]


def test_damage_that_only_a_query_meets_in_the_open_segment(start, shell, named):
    # Windows end at whole multiples of their length, and none is to end by itself here.
    wait_until(lambda: time.time() % 600 < 570, 40)
    daemon = start("--window", "10m", build=SANITIZED)
    shell.run(f"{named('before')} 0.1")
    wait_until(lambda: daemon.query().count("before"))
    daemon.stop()
    daemon = start("--window", "10m", build=SANITIZED)
    shell.run(f"{named('during')} 0.1")
    wait_until(lambda: daemon.query().count("during"))
    (path,) = daemon.store.glob("*.db")
    closed = "id >> 20 IN (SELECT id FROM time_window WHERE kind != 1)"
    execute(path, f"UPDATE chunk SET total = total + 1 WHERE {closed}")

    assert f"left out {path}" in daemon.query().data["notes"][0]
    assert wait_until(lambda: set_aside(daemon)) == [str(path)] and "set aside" in daemon.log()
    damaged = path.read_bytes()
    shell.run(f"{named('after')} 0.1")
    profile = wait_until(lambda: (profile := daemon.query()).count("after") and profile)
    assert profile.count("during") and not profile.count("before") and profile.samples == daemon.status()["samples"]

    daemon.stop()
    daemon = start()
    daemon.query()
    assert set_aside(daemon) == [str(path)] and path.read_bytes() == damaged

    # The window that was open has moved to the next segment, and is not there twice once this one is repaired.
    execute(path, f"UPDATE chunk SET total = total - 1 WHERE {closed}")
    repaired = daemon.query()
    assert repaired.count("before") and repaired.count("during") == profile.count("during")
    assert set_aside(daemon) == []


def smash(path, table):
    page = execute(path, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")[0][0] if table else 1
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"\xa5" * 4096, (page - 1) * 4096)


@pytest.mark.parametrize("table", [None, "string", "chunk"], ids=["header", "dictionary", "data"])
def test_a_closed_segment_is_set_aside_until_it_is_restored_or_too_old(start, scratch, table):
    store, since = Store(scratch / "store"), int(time.time()) // DAY * DAY - 4 * DAY
    run(BUILD / "tests/generate_history", store.path, f"start_s={since}", f"seconds={2 * DAY}", "window_s=3600",
        "ledger=1")
    first, second = sorted(store.path.glob("*.db"))
    whole = shutil.copy(first, scratch / "whole")
    smash(first, table)

    daemon = start()
    answer = daemon.query("--since", since)
    assert answer.samples == Store(second).query().samples > 0 and f"left out {first}" in answer.data["notes"][0]
    assert wait_until(lambda: set_aside(daemon)) == [str(first)] == set_aside(store)

    shutil.copy(whole, first)
    assert set_aside(daemon) == [] and daemon.query("--since", since).samples > answer.samples

    smash(first, table)
    daemon.query("--since", since)
    wait_until(lambda: set_aside(daemon))
    daemon.stop()
    # Brief runs do not prove the clock, so ages count from where the history ends.
    run(BUILD / "tests/generate_history", store.path, f"start_s={since + 2 * DAY}", "seconds=7200", "cpus=0",
        "window_s=600")
    daemon = start("--retention", "1d")
    daemon.query()
    assert not list(store.path.glob(f"{first.name}*")) and set_aside(daemon) == []


def test_a_segment_of_a_newer_version_is_not_taken_for_a_damaged_one(start, scratch):
    since = int(time.time()) - 2 * DAY
    run(BUILD / "tests/generate_history", scratch / "store", f"start_s={since // 60 * 60}", "seconds=10")
    (path,) = (scratch / "store").glob("*.db")
    execute(path, "PRAGMA user_version = 99")
    daemon = start()
    assert "version 99" in daemon.query("--since", since - 60).data["notes"][0]
    daemon.stop()
    assert list(daemon.store.glob(f"{path.name}*")) == [path]
