"""A gateway that hangs is replaced, and one that is only idle is not."""
import ctypes
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import SANITIZED, Daemon, needs_root, wait_until
from web import Site

pytestmark = needs_root
PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 0x4206, 0x4207, 0x40000000


@pytest.fixture
def start(scratch, shell):
    daemons = []

    def launch(name):
        (scratch / name).mkdir()
        daemons.append(Daemon(scratch / name, "--pid", shell.pid, "--sources", "power", "--http", "127.0.0.1:0",
                              "--http-auth", "off", build=SANITIZED))
        return daemons[-1]
    yield launch
    for daemon in daemons:
        daemon.stop()


def gateway_of(daemon):
    return daemon.status()["gateway"]


def site_of(daemon):
    return Site(f"http://{gateway_of(daemon)['address']}")


def stop_accepting_thread(pid):
    (tid,) = [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir() if int(task.name) != pid]
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    assert ptrace(PTRACE_SEIZE, tid, None, None) == 0 and ptrace(PTRACE_INTERRUPT, tid, None, None) == 0
    os.waitpid(tid, WAIT_FOR_THREADS)
    return tid


def test_only_a_gateway_that_hangs_is_replaced(start):
    """The cases run side by side, since each takes a quarter of a minute."""
    idle, of_paused_daemon, stopped, deaf = map(start, ["idle", "paused", "stopped", "deaf"])
    of_paused_daemon.pause()
    os.kill(gateway_of(stopped)["pid"], signal.SIGSTOP)
    tid = stop_accepting_thread(gateway_of(deaf)["pid"])
    try:
        with socket.create_connection(("127.0.0.1", site_of(deaf).port)):
            wait_until(lambda: "the gateway hung" in stopped.log(), 60)
            wait_until(lambda: os.waitpid(tid, WAIT_FOR_THREADS | os.WNOHANG)[0], 60)
    finally:
        of_paused_daemon.resume()

    for daemon in stopped, deaf:
        wait_until(lambda: gateway_of(daemon)["restarts"] == 1 and gateway_of(daemon)["pid"])
        assert "the gateway hung" in daemon.log()
        wait_until(lambda: is_listening(site_of(daemon).port))
        site_of(daemon).get("/metrics")
    for daemon in idle, of_paused_daemon:
        site_of(daemon).get("/metrics")
        assert gateway_of(daemon)["restarts"] == 0 and "hung" not in daemon.log()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
