"""Triggers, and explain on what a service has collected itself."""
import socket
import sqlite3
from contextlib import closing

import pytest

from harness import BUILD, SANITIZED, Store, needs_root, run, wait_until


def recordings(daemon):
    return {row["name"]: row["state"] for row in daemon.table("list", "recordings")}


@needs_root
def test_a_burst_is_recorded_once_and_explained(start_daemon, shell, named, scratch):
    daemon = start_daemon("--pid", shell.pid, "--window", "500ms", "--trigger",
                          "cpu > 50% sources=cpu,heap duration=1s", frequency=99, build=SANITIZED)
    shell.run("sleep 5")
    assert recordings(daemon) == {}
    shell.run(f"{named('hog')} 5; sleep 1")
    [(name, state)] = recordings(daemon).items()
    assert name.startswith("trigger-hog-") and state == "finished"
    recorded = daemon.query(f'{{recording="{name}",trigger="cpu"}}', "--by", "comm")
    assert list(recorded.groups()) == [("hog",)] and recorded.count("hog") > 0.8 * recorded.samples > 0

    answer = daemon.table("explain")
    finding = answer["findings"][0]
    assert [finding[key] for key in ("service_name", "kind", "function", "recording")] == ["hog", "cpu", "hog", name]
    assert answer["host"] == daemon.query().data["host"] == socket.gethostname()

    daemon.ctl("export", "-o", scratch / "live.db")
    exported = Store(scratch / "live.db", SANITIZED).table("explain")
    assert exported["host"] == answer["host"] and exported["findings"][0]["headline"] == finding["headline"]


@needs_root
def test_summaries_say_what_the_samples_do(start_daemon, shell, named, scratch, serve):
    daemon = start_daemon("--pid", shell.pid, "--window", "500ms")
    shell.run(f"for i in {{1..20}}; do cp /bin/sleep {scratch}/idle$i; {scratch}/idle$i 9 >/dev/null & done")
    shell.run(f"{named('hog')} 0.6; sleep 0.5; /bin/false; {named('other')} 0.3")
    shell.run("kill -SEGV $(sleep 9 >/dev/null & echo $!)")
    daemon.stop()
    store = Store(daemon.store)
    with_summaries = serve(store).get("/api/v1/overview")
    for path in daemon.store.glob("history-*.db"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            assert database.execute("DELETE FROM summary").rowcount > 2
    assert serve(store).get("/api/v1/overview") == with_summaries
    assert {service["name"]: service["totals"]["cpu"] for service in with_summaries["services"]}["hog"] == \
        pytest.approx(store.query('{service_name="hog"}').total, rel=1e-6)


@needs_root
def test_the_oldest_triggered_recordings_make_room_and_others_stay(start_daemon, shell, named, scratch):
    store = Store(scratch / "store")
    wide = "".join(f"main;{number:x}{hash(str(number)):x} 1\n" for number in range(40000))
    for name in ("mine", "trigger-old-20260101-000000"):
        store.ctl("import", "--name", name, "-", input=wide)
    assert (store.path / "recording-mine.db").stat().st_size > 2**20
    daemon = start_daemon("--pid", shell.pid, "--window", "500ms", "--trigger", "cpu > 50% service=hog duration=1s",
                          "--trigger-max-size", "1MiB", "--trigger-interval", "1s")
    shell.run(f"{named('other')} 1.5")
    assert len(recordings(daemon)) == 2
    shell.start(f"{named('hog')} 3")
    wait_until(lambda: not any(name.startswith("trigger-old") for name in recordings(daemon)))
    shell.finish()
    assert "mine" in recordings(daemon) and any(name.startswith("trigger-hog") for name in recordings(daemon))


@pytest.mark.parametrize("rule", ["cpu>80%", "CPU > 80 % duration=1m", "memory-growth > 1.5 GiB/min service=shop"])
def test_a_trigger_may_be_typed_in_several_ways(rule):
    assert run(BUILD / "profd", "--config", "/dev/null", "--check", "--trigger", rule).stderr.count("trigger") == 0


@pytest.mark.parametrize("line, message", [
    ("trigger = cpu", "is no trigger"), ("trigger = heat > 5%", "nothing to watch"),
    ("trigger = cpu > 0.8", "no threshold"), ("trigger = pressure > 100%", "below 100%"),
    ("trigger = memory-growth > 10MiB", "no rate of growth"), ("trigger = cpu > 5% duration=1h", "from 1s to 10m"),
    ("trigger = cpu > 5% sources=none", "none"), ("trigger = cpu > 5% for=1m", "none of service=NAME"),
    ("trigger = cpu > 5%\n" * 17, "at most 16"), ("trigger-interval = 10", "no interval"),
    ("trigger-max-size = 1KiB", "no size")], ids=lambda value: value[:40])
def test_a_bad_trigger_is_refused_with_its_cause(scratch, line, message):
    (scratch / "profd.conf").write_text(f"{line}\n")
    result = run(BUILD / "profd", "--config", scratch / "profd.conf", "--check", status=None)
    assert result.returncode and message in result.stderr and "profd.conf" in result.stderr
