"""While a slow step is held up for as long as a test wants, the daemon goes on collecting and answering."""
import json
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, ROOT, SANITIZED, TIMED, free_port, needs_root, run, second_try, selector, wait_until
from web import Site

pytestmark = needs_root
TIMEOUT_S = 20


class Stall:
    def __init__(self, library, file):
        self.file = file
        self.prefix = ["env", f"LD_PRELOAD={library}", f"STALL={file}", "ASAN_OPTIONS=verify_asan_link_order=0"]

    def hold(self, step):
        self.file.write_text(step)

    def wait_until_reached(self):
        wait_until(self.file.with_suffix(".reached").exists)

    def release(self):
        self.file.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("stall") / "stall.so"
    run("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/fakes/stall.c", "-o", path)
    return path


@pytest.fixture
def stall(library, scratch, start_daemon):
    """It is released before the daemon is stopped."""
    stalling = Stall(library, scratch / "stall")
    yield stalling
    stalling.release()


@pytest.fixture
def start(start_daemon, shell, scratch, stall):
    def launch(build=SANITIZED, prefix=()):
        (scratch / "conf").write_text("")
        return start_daemon("--pid", shell.pid, "--sources", "cpu", "--config", scratch / "conf", build=build,
                            prefix=[*prefix, *stall.prefix])
    return launch


def status_of(daemon):
    return json.loads(daemon.ctl("status", "--format", "json", timeout=TIMEOUT_S).stdout)


def check_it_goes_on(daemon, shell, named):
    status_of(daemon)
    shell.run(f"{named('meanwhile')} 0.1")
    wait_until(lambda: daemon.query(selector(comm="meanwhile")).whole("main", "outer", "meanwhile"))


def reload(daemon, scratch, *lines):
    (scratch / "conf").write_text("".join(f"{line}\n" for line in lines))
    daemon.process.send_signal(signal.SIGHUP)


def record(daemon, program):
    return subprocess.Popen([BUILD / "profctl", *daemon.target, "record", "--name", "late", "--", program, "0.2"],
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@second_try(TIMED)
def test_a_recordings_programs_load_beside_the_loop(start, stall, shell, named):
    daemon = start()
    stall.hold("bpf")
    recording = record(daemon, named("recorded"))
    stall.wait_until_reached()
    check_it_goes_on(daemon, shell, named)
    assert status_of(daemon)["recordings"] == []
    stall.release()
    assert recording.wait(60) == 0, recording.stderr.read()
    assert daemon.query(selector(recording="late")).value("recorded") / 1e9 == pytest.approx(0.2, rel=0.3)


@pytest.mark.parametrize("step", ["/conf", "bpf"], ids=["reading", "loading"])
def test_a_reload_reads_and_loads_beside_the_loop(start, stall, shell, named, scratch, step):
    daemon = start()
    stall.hold(step)
    reload(daemon, scratch, "window = 3s")
    stall.wait_until_reached()
    check_it_goes_on(daemon, shell, named)
    assert status_of(daemon)["window_ns"] == 10 * 10**9
    stall.release()
    wait_until(lambda: status_of(daemon)["reloads"] == {"applied": 1, "failed": 0})
    assert status_of(daemon)["window_ns"] == 3 * 10**9


def test_a_stop_waits_for_programs_that_are_loading(start, stall, named, scratch):
    daemon = start()
    stall.hold("bpf")
    recording = record(daemon, named("recorded"))
    stall.wait_until_reached()
    stall.file.with_suffix(".reached").unlink()
    reload(daemon, scratch, "window = 3s")
    stall.wait_until_reached()
    daemon.process.terminate()
    wait_until(lambda: "stopping" in daemon.log())
    stall.release()
    assert daemon.process.wait(TIMEOUT_S) == 0, daemon.log()
    assert "profd was stopped" in recording.communicate(timeout=TIMEOUT_S)[1]


def test_a_stop_does_not_wait_for_a_config_that_cannot_be_read(start, stall, scratch):
    daemon = start(build=BUILD)
    stall.hold("/conf")
    reload(daemon, scratch)
    stall.wait_until_reached()
    daemon.process.terminate()
    assert daemon.process.wait(TIMEOUT_S) == 0


@pytest.fixture
def slow_gateway(scratch):
    """Programs whose gateway waits as it starts, until there is a file `go`."""
    directory = scratch / "programs"
    directory.mkdir()
    for name in ("profd", "profctl", "profd-worker"):
        shutil.copy(SANITIZED / name, directory)
    (directory / "profd-gateway").write_text(
        f'#!/bin/sh\ntouch {directory}/started\n'
        f'while [ -d {directory} ] && [ ! -e {directory}/go ]; do sleep 0.02; done\n'
        f'exec {BUILD}/profd-gateway\n')
    (directory / "profd-gateway").chmod(0o755)
    return directory


@pytest.mark.parametrize("end", ["ready", "stop"])
def test_a_reload_waits_for_its_gateway_beside_the_loop(start, slow_gateway, shell, named, scratch, end):
    daemon, address = start(build=slow_gateway), f"127.0.0.1:{free_port()}"
    reload(daemon, scratch, f"http = {address}", "http-auth = off", "window = 3s")
    wait_until((slow_gateway / "started").exists)
    check_it_goes_on(daemon, shell, named)
    assert status_of(daemon)["window_ns"] == 10 * 10**9
    if end == "stop":
        daemon.process.terminate()
        assert daemon.process.wait(TIMEOUT_S) == 0, daemon.log()
        return
    (slow_gateway / "go").touch()
    wait_until(lambda: status_of(daemon)["reloads"]["applied"])
    Site(f"http://{address}").get("/metrics")


@pytest.mark.parametrize("step", [".names", "/cache"], ids=["kept names", "a worker's output"])
def test_the_cache_is_used_beside_the_loop(start, stall, shell, named, step):
    daemon = start()
    stall.hold(step)
    shell.run(f"{named('early')} 0.1")
    stall.wait_until_reached()
    before = status_of(daemon)["cost"]["bpf_cpu_ns"]
    shell.run(f"{named('early')} 0.1")
    assert status_of(daemon)["cost"]["bpf_cpu_ns"] > before
    stall.release()
    assert wait_until(lambda: daemon.query().whole("main", "outer", "early"))


def test_a_new_user_is_named_and_the_file_of_users_is_read_beside_the_loop(start, stall, shell, named, scratch):
    passwd, program = scratch / "passwd", shutil.copy(named("visitor"), scratch)
    shutil.copy("/etc/passwd", passwd)
    daemon = start(prefix=["unshare", "-m", "sh", "-c", f'mount --bind {passwd} /etc/passwd && exec "$@"', "sh"])

    def users_after_a_visit():
        shell.run(f"setpriv --reuid 54321 {program} 0.05")
        status_of(daemon)
        return {user for user, in daemon.query(selector(comm="visitor"), "--by", "user").groups()}

    stall.hold("/etc/passwd")
    with passwd.open("a") as file:
        file.write("newcomer:x:54321:54321::/:/bin/false\n")
    assert users_after_a_visit() == {"54321"}
    stall.wait_until_reached()
    stall.release()
    wait_until(lambda: "newcomer" in users_after_a_visit())
