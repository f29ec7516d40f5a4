"""Whatever its clients, workers and gateway do, profd goes on collecting."""
import json
import os
import random
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Store, needs_root, run, wait_until
from peer import Peer, frame
from web import Site

pytestmark = needs_root
QUERY_SLOTS = 4


@pytest.fixture(scope="module")
def pb(messages):
    return messages("profd")


@pytest.fixture
def start(start_daemon, shell):
    return lambda *flags, **options: start_daemon("--pid", shell.pid, "--sources", "cpu", "--window", "200ms", *flags,
                                                  **options)


def check_nothing_lost(daemon, seconds):
    """The count of samples is exact. Their time is only a check on that, with room for a busy machine."""
    wait_until(lambda: not daemon.query().data["notes"])
    status = daemon.status()
    daemon.stop()
    profile = Store(daemon.store).query("--since", 0)
    assert (status["lost"], status["process_record_losses"], profile.data["lost"]) == (0, 0, 0)
    assert profile.samples == status["samples"] and profile.seconds > seconds / 2
    assert not [gap for gap in profile.data["gaps"]
                if profile.data["start_ns"] <= gap["start_ns"] and gap["end_ns"] <= profile.data["end_ns"]]
    return profile


def about(pid, name):
    """Empty once the process is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children_of(daemon):
    """Apart from the inquirers, of which one stays."""
    pids = map(int, about(daemon.process.pid, f"task/{daemon.process.pid}/children").split())
    return [pid for pid in pids if about(pid, "comm") != "profd-inquirer\n"]


def connections_of(daemon):
    return sum(line.endswith(str(daemon.socket)) for line in Path("/proc/net/unix").read_text().splitlines()) - 1


def test_200_clients_at_once_of_which_some_are_slow_and_some_vanish(start, shell, named, pb):
    daemon, chance = start(), random.Random(1)
    shell.run(f"{named('inner')} 0.1")
    least = wait_until(lambda: daemon.query().samples)
    asked = frame(pb.Request(query={"format": "json"}))

    def prompt(peer):
        peer.sendall(asked)
        return json.loads(peer.answer()[0])["samples"]

    def slow(peer):
        for byte in asked:
            peer.send(bytes([byte]))
            os.sched_yield()
        peer.exactly = lambda size: b"".join(Peer.exactly(peer, 1) for _ in range(size))
        return json.loads(peer.answer()[0])["samples"]

    def deaf(peer):
        peer.sendall(frame(pb.Request(status={"format": "json"})) * 500)

    def stalled(peer):
        peer.sendall(asked[:5])

    def gone_while_asking(peer):
        stalled(peer)
        peer.close()

    def gone_while_waiting(peer):
        peer.sendall(asked)
        peer.close()

    def gone_while_reading(peer):
        peer.sendall(frame(pb.Request(query={"format": "html"})))
        peer.recv(1)
        peer.close()

    manners = [prompt] * 60 + [slow] * 20 + [deaf, stalled, gone_while_asking, gone_while_reading] * 20 + \
        [gone_while_waiting] * 40
    chance.shuffle(manners)
    peers = [Peer(daemon.socket, pb) for _ in manners]
    wait_until(lambda: connections_of(daemon) == 200)
    shell.start(f"{named('inner')} 0.8")
    with ThreadPoolExecutor(len(peers)) as pool:
        counts = [count for count in pool.map(lambda manner, peer: manner(peer), manners, peers) if count is not None]
    shell.finish()
    assert len(counts) == 80 and min(counts) >= least

    for peer in peers:
        peer.close()
    wait_until(lambda: not connections_of(daemon) and not children_of(daemon), 60)
    assert check_nothing_lost(daemon, 0.9).samples >= max(counts)


@pytest.fixture
def halting(scratch):
    """Programs whose workers stop themselves as they start, while there is a file with the name of their kind."""
    directory = scratch / "halting"
    directory.mkdir()
    for name in ("profd", "profctl"):
        shutil.copy(BUILD / name, directory)
    (directory / "profd-worker").write_text(f'#!/bin/sh\n[ -e "{directory}/$1" ] && kill -STOP $$\n'
                                            f'exec {BUILD}/profd-worker "$@"\n')
    (directory / "profd-worker").chmod(0o755)
    return directory


def stopped_workers(daemon):
    return [pid for pid in children_of(daemon) if "State:\tT" in about(pid, "status")]


@pytest.mark.parametrize("kind, end", [("table", signal.SIGKILL), ("table", signal.SIGCONT),
                                       ("symbols", signal.SIGKILL)], ids=str)
def test_a_worker_on_a_binary_that_hangs_or_is_killed_costs_no_sample(start, halting, shell, named, kind, end):
    (halting / kind).touch()
    daemon = start(build=halting)
    shell.run(f"{named('inner')} 0.3")
    wait_until(lambda: stopped_workers(daemon))
    (halting / kind).unlink()

    def is_over():
        for pid in stopped_workers(daemon):
            os.kill(pid, end)
        return not children_of(daemon)
    wait_until(is_over, 60)
    assert any("died of SIGKILL" in problem for problem in daemon.status()["problems"]) == (end == signal.SIGKILL)
    assert check_nothing_lost(daemon, 0.3).share("main", "outer", "inner") > 0.8 or end == signal.SIGKILL


def test_query_workers_that_hang_or_are_killed_cost_only_their_answers(start, halting, shell, named, pb):
    daemon = start(build=halting)
    (halting / "query").touch()
    peers = [Peer(daemon.socket, pb) for _ in range(QUERY_SLOTS)]
    for peer in peers:
        peer.sendall(frame(pb.Request(query={})))
    wait_until(lambda: len(stopped_workers(daemon)) == QUERY_SLOTS)
    (halting / "query").unlink()
    shell.run(f"{named('inner')} 0.3")
    assert daemon.status()["samples"]

    peers.pop().close()
    wait_until(lambda: len(stopped_workers(daemon)) == QUERY_SLOTS - 1)
    assert daemon.query().samples
    for pid in stopped_workers(daemon):
        os.kill(pid, signal.SIGKILL)
    assert {peer.receive().failure.message for peer in peers} == {"the worker died of SIGKILL"}
    check_nothing_lost(daemon, 0.3)


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    """A prefix for a profd whose limit of that many seconds is a brief one while the file exists."""
    library = tmp_path_factory.mktemp("haste") / "haste.so"
    run("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/fakes/haste.c", "-o", library)
    return lambda seconds, file: ["env", f"LD_PRELOAD={library}", f"HASTE={seconds} {file}"]


@pytest.mark.parametrize("kind, seconds", [("table", 30), ("query", 120)])
def test_a_worker_that_stays_hung_is_ended_at_its_deadline(start, halting, hasty, shell, named, kind, seconds):
    (halting / kind).touch()
    daemon = start(build=halting, prefix=hasty(seconds, halting / kind))
    shell.run(f"{named('inner')} 0.2")
    message = f"stopped at its limit of {seconds} s"
    if kind == "query":
        assert message in daemon.ctl("query", status=1).stderr
    else:
        wait_until(lambda: any(message in problem for problem in daemon.status()["problems"]))
    (halting / kind).unlink()
    wait_until(lambda: not children_of(daemon), 60)
    check_nothing_lost(daemon, 0.2)


def test_clients_that_neither_ask_nor_read_are_dropped(start, hasty, shell, named, scratch, pb):
    (scratch / "haste").touch()
    daemon = start(prefix=hasty(60, scratch / "haste"))
    asked = frame(pb.Request(status={"format": "json"}))
    peers = []
    for sent in (b"", asked[:5], asked * 2000):
        peers.append(Peer(daemon.socket, pb))
        with suppress(ConnectionError):
            peers[-1].sendall(sent)
    shell.run(f"{named('inner')} 0.2")
    wait_until(lambda: not connections_of(daemon), 40)
    (scratch / "haste").unlink()
    check_nothing_lost(daemon, 0.2)


def test_a_worker_is_confined_before_it_reads_and_an_import_dies_with_it(start, shell, named):
    daemon = start()
    importing = subprocess.Popen([BUILD / "profctl", *daemon.target, "import", "-"], stdin=subprocess.PIPE,
                                 stderr=subprocess.PIPE)
    # More than a pipe holds, so that the worker has begun to read.
    importing.stdin.write(b"main;work 1\n" * 100000)
    importing.stdin.flush()
    (pid,) = [pid for pid in children_of(daemon) if "\0import\0" in about(pid, "cmdline")]
    state = dict(line.split(":\t", 1) for line in about(pid, "status").splitlines() if ":\t" in line)
    assert "0" not in state["Uid"].split() + state["Gid"].split() + state["Groups"].split()
    assert (int(state["CapPrm"], 16), state["Seccomp"], state["NoNewPrivs"]) == (0, "2", "1")
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2", "3"]

    os.kill(pid, signal.SIGSTOP)
    shell.run(f"{named('inner')} 0.2")
    os.kill(pid, signal.SIGKILL)
    assert b"died of SIGKILL" in importing.communicate()[1] and importing.returncode == 1
    assert not list(daemon.store.glob("recording-*"))
    check_nothing_lost(daemon, 0.2)


def test_a_gateway_that_hangs_or_is_killed_costs_no_sample(start, shell, named):
    daemon = start("--http", "127.0.0.1:0", "--http-auth", "off")
    site, pid = Site(daemon.ctl("web").stdout.strip()), daemon.status()["gateway"]["pid"]
    with socket.create_connection(("127.0.0.1", site.port)) as waiting:
        waiting.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 50)
        waiting.recv(1)
        os.kill(pid, signal.SIGSTOP)
        shell.run(f"{named('inner')} 0.2")
        assert daemon.query().samples
        os.kill(pid, signal.SIGKILL)
    shell.run(f"{named('inner')} 0.2")
    wait_until(lambda: daemon.status()["gateway"]["restarts"])

    # Nor does one that hangs hold up the end.
    os.kill(daemon.status()["gateway"]["pid"], signal.SIGSTOP)
    check_nothing_lost(daemon, 0.4)
