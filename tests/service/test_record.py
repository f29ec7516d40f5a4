"""profctl record and delete, through the service and without it."""
import json
import shutil
import signal
import sqlite3
import subprocess
import time

import pytest

from harness import BUILD, SAMPLED, Store, needs_root, second_try, wait_until

pytestmark = needs_root


def recordings(client):
    return {row["name"]: row for row in json.loads(client.ctl("list", "recordings", "--format", "json").stdout)}


def start_recording(client, *arguments):
    process = subprocess.Popen([str(word) for word in [BUILD / "profctl", *client.target, "record", *arguments]],
                               stderr=subprocess.PIPE, text=True)
    assert "Ctrl-C ends it" in process.stderr.readline()
    return process


def test_the_program_keeps_its_streams_and_its_exit_status(store):
    result = store.ctl("record", "--", "sh", "-c", "cat; echo err >&2; exit 7", input="in\n", status=7)
    assert result.stdout == "in\n" and result.stderr.startswith("err\n") and "see it with: profctl" in result.stderr
    store.ctl("record", "--", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)


def test_a_program_that_cannot_run_leaves_no_recording(scratch):
    store = Store(scratch / "store")
    assert "cannot run /no/such" in store.ctl("record", "--", "/no/such", status=127).stderr
    assert recordings(store) == {}


@pytest.mark.parametrize("path", ["store", "one.db"])
def test_recordings_are_kept_apart_listed_and_deleted(scratch, named, path):
    store = Store(scratch / path)
    for name in ("red", "blue"):
        store.ctl("record", "--name", name, "--label", f"build={name}-1", "--", named(name), 0.2)
    assert "already is a recording 'red'" in store.ctl("record", "--name", "red", "--", "true", status=1).stderr
    assert list(recordings(store)) == ["red", "blue"]
    assert store.query('{recording="red"}').share("red") > 0.9
    assert set(store.query('{recording=~".+"}', "--by", "build").groups()) == {("red-1",), ("blue-1",)}

    store.ctl("delete", "red")
    assert "no recording 'red'" in store.ctl("delete", "red", status=1).stderr
    assert store.query('{recording=~".+"}').share("blue") > 0.9 and list(recordings(store)) == ["blue"]


@second_try(SAMPLED)
def test_a_recording_and_the_history_do_not_mix(daemon, shell, named):
    shell.run(f"{BUILD}/profctl --socket {daemon.socket} record --name close --frequency 997 -- {named('both')} 0.5")
    history, recording = daemon.query('{comm="both"}'), daemon.query('{recording="close",comm="both"}')
    assert (history.samples, recording.samples) == pytest.approx((0.5 * 499, 0.5 * 997), rel=0.1)
    assert (history.seconds, recording.seconds) == pytest.approx((0.5, 0.5), rel=0.1)


@second_try(SAMPLED)
def test_recording_a_pid_ends_with_that_process_and_covers_its_new_children(daemon, waiting):
    process = waiting("waits", "0.2")
    recording = start_recording(daemon, "--name", "x", "--pid", process.pid)
    assert "still being recorded" in daemon.ctl("delete", "x", status=1).stderr
    process.go()
    assert recording.wait(30) == 0
    profile = daemon.query('{recording="x"}')
    assert (profile.share("in_child"), profile.share("in_parent")) == pytest.approx((0.5, 0.5), abs=0.1)


@second_try(SAMPLED)
def test_recording_a_cgroup_for_a_duration(daemon, shell, cgroup, named):
    shell.run(f"(echo $BASHPID >{cgroup}/cgroup.procs; exec {named('busy')} 30) >/dev/null &")
    daemon.ctl("record", "--name", "x", "--cgroup", cgroup, "--duration", "700ms")
    assert recordings(daemon)["x"]["duration_ns"] == pytest.approx(0.7e9, rel=0.3)
    assert daemon.query('{recording="x"}').share("main", "outer", "busy") > 0.9


@pytest.mark.parametrize("ending", ["ctrl-c", "client killed", "daemon stopped"])
@second_try(SAMPLED)
def test_an_interrupted_recording_is_kept(daemon, shell, named, ending):
    recording = start_recording(daemon, "--name", "x", "--pid", shell.pid)
    shell.run(f"{named('kept')} 0.3")
    if ending == "daemon stopped":
        daemon.stop()
    else:
        recording.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
    assert recording.wait(30) == {"ctrl-c": 0, "client killed": -signal.SIGKILL, "daemon stopped": 1}[ending]
    store = Store(daemon.store)
    wait_until(lambda: recordings(store)["x"]["state"] == "finished")
    assert store.query('{recording="x"}').whole("kept") == pytest.approx(0.3 * 499, rel=0.1)


def end_behind_a_paused_daemon(daemon, waiting):
    process = waiting("waits", "0.1")
    recording = start_recording(daemon, "--name", "x", "--pid", process.pid)
    daemon.pause()
    process.go()
    return recording


def test_ctrl_c_just_after_the_processes_have_ended_is_no_failure(daemon, waiting):
    recording = end_behind_a_paused_daemon(daemon, waiting)
    for _ in range(2):
        time.sleep(0.1)
        recording.send_signal(signal.SIGINT)
    daemon.resume()
    assert "recorded x" in recording.communicate(timeout=30)[1] and recording.returncode == 0


def test_a_long_wait_for_the_daemon_can_be_left(daemon, waiting):
    recording = end_behind_a_paused_daemon(daemon, waiting)
    assert "waiting for names" in recording.stderr.readline()
    recording.terminate()
    assert recording.wait(30) == -signal.SIGTERM
    daemon.resume()
    wait_until(lambda: recordings(daemon)["x"]["state"] == "finished")


def test_a_file_that_is_no_segment_is_not_overwritten(scratch):
    (scratch / "notes.db").write_text("precious " * 100)
    result = Store(scratch / "notes.db").ctl("record", "--", "echo", "ran", status=1)
    assert "not a profd segment" in result.stderr and result.stdout == ""
    assert (scratch / "notes.db").read_text() == "precious " * 100


@second_try(SAMPLED)
def test_a_running_recording_can_be_queried_and_is_whole_in_one_file_despite_a_reader(daemon, shell, named, scratch):
    recording = start_recording(daemon, "--name", "x", "--pid", shell.pid)
    shell.run(f"{named('live')} 0.2")
    profile = daemon.query('{recording="x"}')
    assert profile.share("live") > 0.9 and "still running" in profile.data["notes"][0]

    shell.run(f"{named('live')} 0.2")
    path = daemon.store / "recording-x.db"
    reader = sqlite3.connect(path)
    reader.execute("SELECT * FROM recording").fetchall()
    recording.send_signal(signal.SIGINT)
    assert recording.wait(30) == 0
    assert Store(shutil.copy(path, scratch)).query().whole("live") == pytest.approx(0.4 * 499, rel=0.1)
