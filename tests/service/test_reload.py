"""What a service manager does with profd: reloading it, passing it a socket, and watching it."""
import os
import re
import select
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness import (BUILD, NOBODY, SAMPLED, SANITIZED, Client, Daemon, Store, as_user, free_port, needs_root, run,
                     second_try, selector, wait_until)
from known import WEB
from segments import Segment
from web import Receiver, Site

pytestmark = needs_root


class Reloadable(Daemon):
    def __init__(self, directory, *flags, lines=(), **options):
        self.config = directory / "conf"
        self.write(*lines)
        super().__init__(directory, "--config", self.config, "--debug-dir", directory / "debug", "--cpu-budget", "off",
                         *flags, **options)

    def write(self, *lines):
        """Only a test that needs the scheduler's hooks waits for them to load."""
        self.config.write_text("".join(f"{line}\n" for line in ("sources = cpu", *lines)))

    def signal(self):
        self.process.send_signal(signal.SIGHUP)
        assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", wait_until(self.notice))

    def reload(self, *lines):
        self.write(*lines)
        self.signal()
        self.announced = wait_until(self.notice)
        assert self.announced.startswith("READY=1\n")
        return self.status()


@pytest.fixture
def start(scratch, shell):
    """The scope is a flag, so that no config can widen it, unless the lines give one."""
    daemons = []

    def launch(*lines, flags=(), build=SANITIZED, **options):
        scope = () if any(line.startswith("pid") for line in lines) else ("--pid", shell.pid)
        daemons.append(Reloadable(scratch, *scope, *flags, lines=lines, build=build, **options))
        return daemons[-1]
    yield launch
    for daemon in daemons:
        daemon.stop()


def frequency(status):
    return status["sources"][0]["frequency_hz"]


@second_try(SAMPLED)
def test_a_reload_changes_what_is_collected_and_flags_still_win(start, shell, named):
    daemon = start("frequency = 7", "window = 1s", flags=("--window", "2s"))
    status = daemon.reload("frequency = 499", "window = 3s", "sources = cpu,offcpu")
    assert (frequency(status), status["window_ns"], status["problems"]) == (499, 2 * 10**9, [])
    assert [source["name"] for source in status["sources"]] == ["cpu", "offcpu"]
    assert status["reloads"] == {"applied": 1, "failed": 0} and "Sampling at 499 Hz" in daemon.announced
    shell.run(f"{named('inner')} 0.3")
    assert daemon.query().whole("inner") == pytest.approx(0.3 * 499, rel=0.15)
    assert frequency(daemon.reload()) == 19, "a key that was removed goes back to its default"


def test_quiet_has_longer_windows_unless_their_length_is_set(start):
    daemon = start("sources = power")
    assert [daemon.reload("sources = power", *lines)["window_ns"] / 1e9
            for lines in (["quiet = on"], ["window = 10s", "quiet = on"], [])] == [30, 10, 10]


def test_a_reload_moves_the_scope(start, waiting):
    first, second = waiting("waits", "0.1", "first"), waiting("waits", "0.1", "second")
    daemon = start(f"pid = {first.pid}", "frequency = 499")
    assert daemon.reload(f"pid = {second.pid}", "frequency = 499")["scope"]["pids"] == [second.pid]
    first.go()
    second.go()
    assert daemon.query('{comm="second"}').samples > 10 and daemon.query('{comm="first"}').samples == 0


def halt(pid):
    """Stops a process, and gives the kernel's account of each thread: its CPU time, and how often it blocked."""
    os.kill(pid, signal.SIGSTOP)
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    wait_until(lambda: all("(stopped)" in (task / "status").read_text() for task in tasks))
    return {(task / "comm").read_text().strip():
            (int((task / "schedstat").read_text().split()[0]),
             int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", (task / "status").read_text())[1]))
            for task in tasks}


@second_try(SAMPLED)
def test_reloads_lose_and_double_nothing(start, shell, named, waits):
    steady, ticking = named("steady"), f"{waits} timer 2000 600"
    daemon = start("frequency = 199", flags=("--sources", "cpu,wakeups"), build=BUILD)
    began = time.time()
    pids = [int(shell.run(f"{command} >/dev/null & echo $!")) for command in (f"{steady} 600", ticking)]
    seen = [daemon.reload(f"frequency = {hz}", f"window = {window}")["samples"]
            for hz, window in [(293, "1s"), (199, "10m")] * 2]
    (cpu_ns, _), (_, blockings) = halt(pids[0])["steady"], halt(pids[1])["ticker"]
    assert seen == sorted(set(seen))

    profile = daemon.query('{comm="steady"}', "--since", f"{began:.3f}")
    assert profile.total == pytest.approx(cpu_ns, rel=0.1)
    assert (profile.data["gaps"], profile.data["lost"]) == ([], 0)
    wakeups = daemon.query(selector("wakeups", thread="ticker"))
    assert wakeups.samples < wakeups.total / 2, "most should have been counted in the kernel"
    assert wakeups.total == pytest.approx(blockings, rel=0.03)
    daemon.stop()
    with closing(sqlite3.connect(max(daemon.store.glob("*.db")))) as database:
        windows = database.execute("SELECT start_ns, end_ns FROM time_window WHERE kind = 0 ORDER BY 1").fetchall()
    assert all(abs(start_ns - end_ns) < 10**7 for (_, end_ns), (start_ns, _) in zip(windows, windows[1:])), windows


@second_try(SAMPLED)
def test_during_a_handover_a_query_is_whole_and_another_reload_and_a_stop_wait_their_turn(start, shell, named):
    daemon = start("frequency = 499", "window = 10m")
    daemon.query()
    shell.run(f"{named('early')} 0.2")
    with closing(sqlite3.connect(next(daemon.store.glob("*.db")))) as database:
        database.execute("BEGIN IMMEDIATE")
        daemon.write("frequency = 498", "window = 10m")
        daemon.signal()
        wait_until(lambda: frequency(daemon.status()) == 498)
        asking = subprocess.Popen([BUILD / "profctl", *daemon.target, "query", "--format", "folded"],
                                  stdout=subprocess.PIPE, text=True)
        daemon.write("frequency = 497", "window = 10m")
        daemon.process.send_signal(signal.SIGHUP)
        shell.run(f"{named('late')} 0.2")
        assert daemon.status()["reloads"]["applied"] == 0
    assert ";early " in asking.communicate()[0]
    wait_until(lambda: daemon.status()["reloads"]["applied"] == 2)
    assert frequency(daemon.status()) == 497

    daemon.write("frequency = 496")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "at 496 Hz" in daemon.log())
    daemon.stop()
    profile = Store(daemon.store).query()
    assert [profile.value(name) / 1e9 for name in ("early", "late")] == pytest.approx([0.2, 0.2], rel=0.15)


@pytest.mark.parametrize("line, reason", [
    ("frequncy = 19", "conf:3: unknown key 'frequncy'"), ("cgroup = /no/such", "there is no cgroup '/no/such'"),
    ("event = no-such-event", "no-such-event"),
    ("http = 127.0.0.1:0\nhttp-token-file = /nonexistent", "cannot read the token file /nonexistent")],
    ids=["typo", "scope", "source", "token"])
def test_a_config_that_is_bad_or_cannot_start_leaves_the_old_one_running(start, shell, named, line, reason):
    daemon = start("frequency = 499")
    status = daemon.reload("frequency = 7", line)
    (problem,) = status["problems"]
    assert re.search(f"not reloaded, and the old one still runs: .*{reason}", problem) and problem in daemon.log()
    assert (frequency(status), status["gateway"], status["reloads"]) == (499, None, {"applied": 0, "failed": 1})
    assert "the last reload failed" in daemon.announced
    shell.run(f"{named('inner')} 0.2")
    assert daemon.query().whole("inner") > 50
    assert daemon.reload("frequency = 499")["problems"] == []


def test_only_root_is_shown_the_faulty_line(start, public_build):
    daemon = start()
    daemon.reload("Authorization Bearer sesame")
    member = as_user(NOBODY, groups=[daemon.socket.stat().st_gid])
    text = Client(public_build, *daemon.target).ctl("status", **member).stdout
    assert "not reloaded" in text and "sesame" not in text and "sesame" in daemon.ctl("status").stdout


def test_a_config_that_came_through_a_pipe_is_not_taken_for_an_empty_one(start):
    reading, writing = os.pipe()
    os.write(writing, b"frequency = 7\n")
    os.close(writing)
    status = start(flags=("--config", "/dev/stdin", "--sources", "cpu"), stdin=reading).reload()
    os.close(reading)
    assert frequency(status) == 7 and "/dev/stdin is no regular file" in status["problems"][0]


def test_settings_that_need_a_restart_are_named_and_the_others_apply(start, scratch):
    daemon = start()
    status = daemon.reload(f"sysfs = {scratch}", f"capture = {scratch}/capture", "frequency = 7")
    assert status["problems"] == ["a change to sysfs, capture takes effect only at a restart; restart profd"]
    assert frequency(status) == 7 and status["problems"][0] in daemon.log() and not (scratch / "capture").exists()
    assert daemon.reload("frequency = 7")["problems"] == []


def test_a_capture_holds_collection_as_it_is(start, scratch):
    status = start(flags=("--capture", scratch / "capture")).reload("frequency = 7")
    assert frequency(status) == 19 and "a change to frequency takes effect only at a restart" in status["problems"][0]


def test_a_recording_goes_on(start, waiting):
    daemon, process = start(), waiting("waits", "0.2", "recorded")
    recording = subprocess.Popen([BUILD / "profctl", *daemon.target, "record", "--name", "across", "--pid",
                                  str(process.pid)], stderr=subprocess.DEVNULL)
    wait_until(lambda: daemon.status()["recordings"])
    assert daemon.reload("frequency = 7", "unwind = copy")["recordings"] == ["across"]
    process.go()
    recording.send_signal(signal.SIGINT)
    assert recording.wait() == 0
    assert daemon.query('{recording="across"}').whole("forks") > 50


def test_the_debug_log_follows_requests_jobs_windows_and_reloads(start, shell, named):
    daemon = start("window = 100ms", "log-level = debug")
    shell.run(f"{named('inner')} 0.2")
    daemon.query()
    daemon.reload("window = 200ms", "log-level = debug")
    for line in ("request 'query' from pid", "job query has succeeded", "storing a window of",
                 "reload: handing the history over", "session of the history: taking over -> collecting"):
        wait_until(lambda: line in daemon.log())


def test_a_shorter_retention_and_the_log_level_apply(start, scratch):
    (scratch / "store").mkdir()
    then = int(time.time()) - 5 * 86400
    old = scratch / "store" / time.strftime("history-%F-1.db", time.gmtime(then))
    with Segment(old) as segment:
        segment.window(then, then + 10, (WEB, {("main",): 1}))
    lately = int(time.time()) - 4000  # retention believes the clock once an hour has been collected by it
    with Segment(scratch / "store" / time.strftime("history-%F-1.db", time.gmtime(lately))) as segment:
        for at in range(lately, lately + 3900, 300):
            segment.window(at, at + 300, (WEB, {("main",): 1}))
    start("window = 100ms").stop()
    daemon = start("window = 100ms")
    daemon.query()
    assert old.exists()
    log = daemon.log()
    daemon.reload("window = 100ms", "retention = 1d", "log-level = error")
    wait_until(lambda: not old.exists())
    assert daemon.log() == log


def test_the_gateway_is_replaced_only_when_its_settings_or_files_change(start, scratch):
    address = f"127.0.0.1:{free_port()}"
    http = f"http = {address}", f"http-token-file = {scratch}/token"
    old, new = (Site(f"http://{address}/?token={token}") for token in ("old", "new"))
    (scratch / "token").write_text("old")
    daemon = start()
    pid = daemon.reload(*http)["gateway"]["pid"]
    assert daemon.reload(*http, "frequency = 7")["gateway"]["pid"] == pid
    old.get("/metrics")

    (scratch / "token").write_text("new")
    daemon.reload(*http)
    old.get("/metrics", 401)
    new.get("/metrics")
    assert daemon.ctl("web").stdout.strip() == new.address
    assert daemon.reload()["gateway"] is None
    with pytest.raises(ConnectionRefusedError):
        new.get("/metrics")


def test_the_old_gateway_comes_back_if_the_new_port_is_taken(start):
    daemon = start("http = 127.0.0.1:0", "http-auth = off")
    site = Site(f"http://{daemon.status()['gateway']['address']}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status = daemon.reload(f"http = 127.0.0.1:{taken.getsockname()[1]}", "http-auth = off", "frequency = 7")
    assert frequency(status) == 19 and "in use" in status["problems"][0]

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", site.port)) == 0
    wait_until(answers)
    site.get("/metrics")


def test_pushing_starts_moves_and_stops(start, shell, named):
    daemon = start("window = 200ms")
    with Receiver() as first, Receiver() as second:
        for receiver in first, second:
            status = daemon.reload("window = 200ms", f"push = {receiver.url}", "push-interval = 100ms")
            assert status["push"]["url"] == receiver.url
            shell.run(f"{named('inner')} 0.3")
            wait_until(lambda: receiver.bodies)
    assert daemon.reload("window = 200ms")["push"] is None


def test_sighup_still_ends_a_private_profd(scratch, shell):
    recording = subprocess.Popen([BUILD / "profctl", "--db", scratch / "x.db", "record", "--pid", str(shell.pid)],
                                 preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_until((scratch / "x.db").exists)
    os.kill(int(Path(f"/proc/{recording.pid}/task/{recording.pid}/children").read_text()), signal.SIGHUP)
    recording.wait(30)


def test_check_reads_the_config_and_starts_nothing(scratch):
    command = BUILD / "profd", "--check", "--config", scratch / "conf", "--db", scratch / "store", "--pid", os.getpid()
    (scratch / "conf").write_text("frequency = 7\n")
    run(*command)
    (scratch / "conf").write_text("frequency = 0\n")
    assert "conf:1: frequency" in run(*command, status=2).stderr and not (scratch / "store").exists()


PASSING = "sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "-"


@pytest.fixture
def listening(scratch):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(scratch / "profd.sock"))
        listener.listen()
        yield listener


def ask_status(scratch):
    return subprocess.Popen([BUILD / "profctl", "--socket", scratch / "profd.sock", "status"], stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True)


def wait_for_client(listening):
    assert select.select([listening], [], [], 20)[0]


def test_a_passed_socket_is_served_and_outlives_the_daemon(start, listening, scratch, shell, named):
    for _ in range(2):
        early = ask_status(scratch)
        wait_for_client(listening)
        daemon = start("frequency = 499", prefix=PASSING, stdin=listening)
        assert f"pid {daemon.process.pid}" in early.communicate()[0]
        shell.run(f"{named('inner')} 0.1")
        daemon.stop()
    assert Store(daemon.store).query().whole("inner") > 60


def test_a_passed_socket_admits_its_own_group_and_a_configured_one_is_served_too(start, listening, scratch,
                                                                                 public_build):
    os.chown(scratch / "profd.sock", 0, 4321)
    (scratch / "profd.sock").chmod(0o666)
    daemon = start(flags=("--socket", scratch / "other.sock"), prefix=PASSING, stdin=listening)
    client = Client(public_build, *daemon.target)
    client.ctl("status", **as_user(NOBODY, groups=[4321]))
    assert "permission denied" in client.ctl("status", status=1, **as_user(NOBODY)).stderr
    assert Client(BUILD, "--socket", scratch / "other.sock").status()["pid"] == daemon.process.pid


def test_a_socket_that_a_killed_profds_child_still_holds_is_waited_for(start, scratch):
    leaves_a_child = ("import os, socket, sys; s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); "
                      "s.settimeout(30); os.fork() or s.accept()")
    subprocess.run([sys.executable, "-c", leaves_a_child, scratch / "profd.sock"], check=True)
    assert start().status()["collecting"]


def test_a_strict_umask_does_not_keep_the_group_from_the_socket(start, scratch):
    start(flags=("--socket", scratch / "new/profd.sock"), umask=0o077)
    assert (scratch / "new").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("flags, status, reason", [(["--frequency", 0], 2, "is no frequency"),
                                                   (["--cgroup", "/no/such"], 1, "there is no cgroup")])
def test_clients_of_a_passed_socket_hear_why_profd_cannot_start(listening, scratch, flags, status, reason):
    early = ask_status(scratch)
    wait_for_client(listening)
    run(*PASSING, BUILD / "profd", "--config", "/dev/null", "--db", scratch / "store", "--socket",
        scratch / "profd.sock", "--pid", os.getpid(), *flags, stdin=listening, status=status)
    assert re.search(f"profd cannot run: .*{reason}", early.communicate(timeout=20)[1]) and early.returncode == 1


def test_anything_else_that_is_passed_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as tcp:
        assert "one listening Unix socket" in run(*PASSING, BUILD / "profd", "--check", stdin=tcp, status=2).stderr


def test_the_watchdog_is_fed_again_and_again(start):
    daemon = start(prefix=["env", "WATCHDOG_USEC=200000"])
    assert [wait_until(daemon.notice) for _ in range(4)] == ["WATCHDOG=1"] * 4
