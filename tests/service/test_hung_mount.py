"""A mount that stops answering costs only the programs that are on it."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SANITIZED, Store, needs_root, run, selector, wait_until
from web import Site

pytestmark = [needs_root, pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="the kernel has no FUSE")]

# More than any fixed number of threads or workers that could be stuck on them.
PROGRAMS = 6
TIMEOUT_S = 30


class Mount:
    """It exists only in a mount namespace of its own, and ends with its server."""

    def __init__(self, server, scratch):
        self.source, self.path = scratch / "source", scratch / "mount"
        self.source.mkdir()
        self.path.mkdir()
        self.server = subprocess.Popen(["unshare", "-m", server, self.source, self.path], text=True,
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.held = 0
        assert self.server.stdout.readline() == "ok\n"
        self.enter = ["nsenter", f"--mount=/proc/{self.server.pid}/ns/mnt"]
        self.outside_path = Path(f"/proc/{self.server.pid}/root{self.path}")

    def hang(self, mode):
        self.mode = mode
        print(mode, file=self.server.stdin, flush=True)
        while (line := self.server.stdout.readline()) != "ok\n":
            assert line == "held\n"
            self.held += 1

    def is_waited_for(self):
        self.hang(self.mode)
        return self.held

    def close(self):
        self.server.kill()
        self.server.communicate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuse") / "hung_mount"
    run("gcc", "-O1", ROOT / "tests/fakes/hung_mount.c", "-o", path)
    return path


@pytest.fixture
def mount(server, scratch, start_daemon, shell):
    """It is torn down before the daemon and the shell, which may be waiting for it."""
    mounted = Mount(server, scratch)
    yield mounted
    mounted.close()


def start_residents(mount, shell, scratch, commands):
    ready = scratch / "ready"
    for command in commands:
        shell.run(f"{' '.join(mount.enter)} {command} >>{ready} &")
    wait_until(lambda: ready.exists() and ready.read_text().count("ready") == len(commands))


def start_programs_on(mount, shell, scratch, compile_workload):
    """Each has another content, and an end that nothing has read yet."""
    program = compile_workload("resident.c").read_bytes()
    for number in range(PROGRAMS):
        (mount.source / f"hung{number}").write_bytes(program + bytes([number]) * (1 << 20))
        (mount.source / f"hung{number}").chmod(0o755)
    start_residents(mount, shell, scratch, [mount.path / f"hung{number}" for number in range(PROGRAMS)])


def problems_of(daemon):
    return daemon.ctl("status", timeout=TIMEOUT_S).stdout


def check_the_rest_is_well(daemon, shell, named, waits):
    shell.run(f"{named('healthy')} 0.3")
    blockings = int(shell.run(f"{waits} timer 100 0.5"))
    assert daemon.query(selector(comm="healthy")).share("main", "outer", "healthy") > 0.9
    assert daemon.query(selector("wakeups", thread="ticker")).total == pytest.approx(blockings, rel=0.1)


def check_it_stops(daemon):
    daemon.process.terminate()
    assert daemon.process.wait(TIMEOUT_S) == 0


@pytest.mark.parametrize("mode, build", [("all", BUILD), ("read", BUILD), ("flush", BUILD), ("worker", SANITIZED)],
                         ids=["all", "read", "flush", "worker"])
def test_only_the_programs_on_a_hung_mount_suffer(start_daemon, shell, mount, scratch, compile_workload, named, waits,
                                                  mode, build):
    start_programs_on(mount, shell, scratch, compile_workload)
    mount.hang(mode)
    flags = "--pid", shell.pid, "--sources", "cpu,wakeups", "--http", "127.0.0.1:0", "--http-auth", "off"
    daemon = start_daemon(*flags, build=build)
    wait_until(lambda: f"{mount.path}/hung" in daemon.log(), TIMEOUT_S)
    assert f"{mount.path}/hung" in problems_of(daemon) and "reinstall" not in daemon.log()

    check_the_rest_is_well(daemon, shell, named, waits)
    assert daemon.query(selector(comm="hung0")).samples, "its CPU time still counts"
    assert f"{mount.path}/hung" in daemon.ctl("doctor", status=None, timeout=TIMEOUT_S).stdout
    daemon.ctl("import", "-", input="main;work 1\n", timeout=TIMEOUT_S)
    Site(daemon.ctl("web").stdout.strip()).get("/metrics")

    check_it_stops(daemon)
    assert start_daemon("--pid", os.getpid(), "--sources", "power").status()["collecting"], "the store is free"


@pytest.mark.parametrize("mode", ["all", "worker"])
def test_programs_get_their_names_when_the_mount_answers_again(start_daemon, shell, mount, scratch, compile_workload,
                                                               mode):
    start_programs_on(mount, shell, scratch, compile_workload)
    mount.hang(mode)
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu")
    wait_until(lambda: f"{mount.path}/hung" in daemon.log(), TIMEOUT_S)
    mount.hang("none")
    for number in range(PROGRAMS):
        wait_until(lambda: daemon.query(selector(comm=f"hung{number}")).whole("main", "outer", "inner"), TIMEOUT_S)
    wait_until(lambda: not daemon.status()["problems"])


def test_only_a_process_whose_memory_cannot_be_read_suffers(start_daemon, shell, mount, scratch, compile_workload,
                                                            named, waits):
    jvm = compile_workload("resident.c", "-DAS_JVM", name="libjvm.so")
    (mount.source / "structures").write_bytes(bytes(4096))
    start_residents(mount, shell, scratch, [f"{jvm} {mount.path}/structures"] * PROGRAMS)
    mount.hang("all")
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu,wakeups")
    wait_until(lambda: "reading the memory of process" in daemon.log(), TIMEOUT_S)
    assert "reading the memory of process" in problems_of(daemon)
    check_the_rest_is_well(daemon, shell, named, waits)
    check_it_stops(daemon)


def test_a_hung_debug_directory_costs_only_debug_files(start_daemon, shell, mount, named, waits):
    mount.hang("all")
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu,wakeups", debug_directory=mount.path,
                          prefix=mount.enter)
    shell.run(f"{named('healthy')} 0.1")
    wait_until(lambda: "reading the debug files of" in daemon.log(), TIMEOUT_S)
    wait_until(lambda: daemon.query(selector(comm="healthy")).whole("main", "outer", "healthy"), TIMEOUT_S)
    assert "reading the debug files of" in problems_of(daemon)
    check_it_stops(daemon)
    assert Store(daemon.store).query(selector(comm="healthy")).share("main", "outer", "healthy") > 0.9


@pytest.mark.parametrize("command", [("import",), ("symbols", "add")], ids=" ".join)
def test_a_file_that_a_client_gives_holds_up_only_that_client(start_daemon, shell, mount, named, waits, command):
    shutil.copy(named("given", "-g"), mount.source / "given")
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu,wakeups")
    mount.hang("worker")
    client = subprocess.Popen([BUILD / "profctl", *daemon.target, *command, mount.outside_path / "given"],
                              stderr=subprocess.DEVNULL)
    try:
        wait_until(mount.is_waited_for)
        mount.hang("all")
        shell.run(f"{named('healthy')} 0.1")
        daemon.ctl("query", timeout=TIMEOUT_S)
        check_the_rest_is_well(daemon, shell, named, waits)
        check_it_stops(daemon)
    finally:
        client.kill()
        mount.close()
        client.wait()
