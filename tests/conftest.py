import hashlib
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SANITIZED, WORKLOADS, Daemon, Shell, Store, run, wait_until
from known import write_known
from web import Site


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_root") and os.geteuid() != 0:
        pytest.skip("profiling needs root: sudo make check")


def pytest_terminal_summary(terminalreporter):
    """Says why each test that got a second try failed its first."""
    for report in terminalreporter.stats.get("rerun", []):
        terminalreporter.write_sep("-", f"first try of {report.nodeid}")
        terminalreporter.write_line(report.longreprtext[-1500:])


@pytest.fixture
def scratch():
    """A directory with a path short enough for a socket, which other users can enter."""
    path = Path(tempfile.mkdtemp(prefix="profd-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def compile_workload(tmp_path_factory):
    """Builds a file of tests/workloads the way distributions do: optimised, and without frame pointers."""
    directory = tmp_path_factory.mktemp("workloads")

    def build(source, *flags, name=None, compiler="gcc"):
        key = hashlib.sha256(repr((source, flags, compiler)).encode()).hexdigest()[:8]
        path = directory / key / (name or Path(source).stem)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            run(compiler, "-O2", "-fomit-frame-pointer", "-pthread", WORKLOADS / source, *flags, "-o", path)
        return path
    return build


@pytest.fixture(scope="session")
def named(compile_workload):
    """A program called `name` that spends its time in a function of that name."""
    return lambda name, *flags: compile_workload("named.c", f"-DNAME={name}", *flags, name=name)


@pytest.fixture(scope="session")
def waits(compile_workload):
    return compile_workload("waits.c", "-g")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Shared by the tests that only add recordings, so that the C library's DWARF is read once."""
    return Store(tmp_path_factory.mktemp("shared") / "store")


@pytest.fixture(params=[BUILD, SANITIZED], ids=["plain", "sanitized"])
def known(request, scratch):
    return Store(write_known(scratch / "store"), request.param)


@pytest.fixture
def plain(scratch):
    return Store(scratch / "store")


@pytest.fixture
def checked(scratch):
    """An empty store, used by the sanitized programs."""
    return Store(scratch / "store", SANITIZED)


@pytest.fixture
def serve():
    """Runs profctl web, and checks at the end that it lasted."""
    processes = []

    def start(client, *flags, **options):
        processes.append(subprocess.Popen([client.build / "profctl", *client.target, "web", *flags],
                                          stdout=subprocess.PIPE, text=True, **options))
        return Site(processes[-1].stdout.readline().strip())
    yield start
    ended = [process.poll() for process in processes]
    for process in processes:
        process.terminate()
        process.wait()
    assert ended == [None] * len(processes)


@pytest.fixture(scope="session")
def messages(tmp_path_factory):
    """Imports the messages of a file in schema/."""
    directory = tmp_path_factory.mktemp("generated")
    run("protoc", f"-I{ROOT}/schema", f"--python_out={directory}", *(ROOT / "schema").glob("*.proto"))
    sys.path.append(str(directory))
    return lambda name: importlib.import_module(f"{name}_pb2")


@pytest.fixture
def shell():
    started = Shell()
    yield started
    started.close()


@pytest.fixture
def start_daemon(scratch):
    """Starts a daemon that is scoped by its flags, and checks at the end that it stops cleanly."""
    daemons = []

    def start(*flags, frequency=499, debug_directory=scratch / "debug", **options):
        assert "--pid" in flags or "--cgroup" in flags, "whole-system runs belong in the guest"
        daemons.append(Daemon(scratch, "--frequency", frequency, "--debug-dir", debug_directory,
                              "--cpu-budget", "off", *flags, **options))
        return daemons[-1]
    yield start
    for daemon in daemons:
        daemon.stop()


@pytest.fixture
def daemon(start_daemon, shell):
    return start_daemon("--pid", shell.pid)


@pytest.fixture
def cgroup():
    """A cgroup of the test's own, on the v2 hierarchy."""
    roots = [root for root in map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"])
             if (root / "cgroup.controllers").exists() and os.access(root, os.W_OK)]
    if not roots:
        pytest.skip("no writable cgroup v2 hierarchy")
    path = Path(tempfile.mkdtemp(prefix="profd-test-", dir=roots[0]))
    yield path
    (path / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text())
    for directory, _, _ in os.walk(path, topdown=False):
        os.rmdir(directory)


@pytest.fixture
def waiting(compile_workload):
    """Starts a case of lifecycle.c that waits for a line; calling the process's `go` lets it run to its end."""
    processes = []

    def start(*arguments, program=None):
        process = subprocess.Popen([program or compile_workload("lifecycle.c"), *map(os.fsencode, arguments)],
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        processes.append(process)
        assert process.stdout.readline() == b"ready\n"
        process.go = lambda: process.communicate(b"\n", timeout=60)
        return process
    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def public_build(scratch):
    """A copy of the programs that other users can run, wherever the checkout is."""
    for name in ("profd", "profd-worker", "profd-traces", "profd-gateway", "profctl"):
        shutil.copy(BUILD / name, scratch / name)
    return scratch
