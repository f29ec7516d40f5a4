"""Runs profd and profctl as users do. Everything that is profiled here is a process that a test started."""
import collections
import csv
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
SANITIZED = ROOT / os.environ.get("PROFD_TEST_SANITIZED", "build/sanitize")  # make test takes the plain build
WORKLOADS = ROOT / "tests" / "workloads"
NOBODY = 65534
PUBLIC = ROOT.parent / "shared/data"
CAPTURES = PUBLIC / "hw"

needs_captures = pytest.mark.skipif(not CAPTURES.exists(), reason="the real captures are not in ../shared/data/hw")
needs_root = pytest.mark.needs_root
slow = pytest.mark.slow

# The reasons for a second try. A test that fails for any other has found a fault, or has one.
SAMPLED = "it compares random samples with the truth, and a rare run falls outside its bounds"
TIMED = "it compares times, which a stall of the machine moves"
EMULATED = "it compares times under an emulator, whose speed follows the host's load"


def second_try(reason):
    """The summary shows each first try that failed. For a test of a guest, that guest is booted again."""
    return pytest.mark.flaky(reruns=1, reason=reason)


def run(*command, status=0, timeout=240, **options):
    options.setdefault("text", True)
    result = subprocess.run([str(word) for word in command], capture_output=True, timeout=timeout, **options)
    assert status is None or result.returncode == status, f"{command}: {result.returncode}\n{result.stderr}"
    return result


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


def as_user(uid, gid=None, groups=()):
    return {"user": uid, "group": uid if gid is None else gid, "extra_groups": list(groups)}


def selector(kind="", **labels):
    return kind + "{" + ",".join(f'{name}="{value}"' for name, value in labels.items()) + "}"


class Profile:
    """A query's JSON."""

    def __init__(self, data):
        self.data = data
        self.samples = data["samples"]
        self.unit = data["unit"]
        self.total = data[f"total_{self.unit}"]
        self.seconds = self.total / 1e9
        self.stacks = [(stack["frames"], stack["samples"]) for stack in data["stacks"]]

    def __repr__(self):
        return "\n".join(f"{';'.join(frames)[-400:]} {count}" for frames, count in self.stacks[:15])

    def count(self, *path):
        """Samples whose stack has these frames in a row."""
        wanted = f";{';'.join(path)};"
        return sum(count for frames, count in self.stacks if wanted in f";{';'.join(frames)};")

    def whole(self, *path):
        """Likewise, among the stacks that reach their root."""
        wanted = f";{';'.join(path)};"
        return sum(count for frames, count in self.stacks
                   if frames[0] != "[truncated]" and wanted in f";{';'.join(frames)};")

    def value(self, *path):
        """Likewise, their value."""
        wanted = f";{';'.join(path)};"
        return sum(stack[f"value_{self.unit}"] for stack in self.data["stacks"]
                   if stack["frames"][0] != "[truncated]" and wanted in f";{';'.join(stack['frames'])};")

    def is_exactly(self, count):
        """Whether its total is that, but for the wakeups that the hooks never saw, and one before a renaming."""
        return count - self.data["lost_by_reason"].get("unseen", 0) - 1 <= self.total <= count + 1

    def values(self):
        """By their labels' values and their stack, without the marks of kernel frames."""
        values = collections.Counter()
        for stack in self.data["stacks"]:
            frames = tuple(frame.removesuffix("_[k]") for frame in stack["frames"])
            values[(*stack["labels"].values(), frames)] += stack[f"value_{self.unit}"]
        return values

    def totals(self):
        return {tuple(group["labels"].values()): group[f"total_{self.unit}"] for group in self.data["groups"]}

    def share(self, *path):
        return self.whole(*path) / self.samples

    def groups(self):
        return {tuple(group["labels"].values()): group["total_ns"] / 1e9 for group in self.data["groups"]}

    @property
    def whole_counting_lost(self):
        return self.data["whole"] * self.samples / (self.samples + self.data["lost"])


class Client:
    def __init__(self, build, *target):
        self.build = build
        self.target = target

    def ctl(self, *arguments, **options):
        return run(self.build / "profctl", *self.target, *arguments, **options)

    def query(self, *arguments):
        return Profile(json.loads(self.ctl("query", "--format", "json", *arguments).stdout))

    def table(self, *arguments):
        """A report, or counters."""
        return json.loads(self.ctl(*arguments, "--format", "json").stdout)

    def pprof(self, scratch, selector, *flags):
        self.ctl("query", selector, "-o", scratch / "out.pb.gz")
        return run("/usr/bin/go", "tool", "pprof", "-nodefraction=0", *flags, scratch / "out.pb.gz",
                   env={"HOME": str(scratch)}).stdout

    def status(self):
        return json.loads(self.ctl("status", "--format", "json").stdout)


class Store(Client):
    """A store used without a service."""

    def __init__(self, path, build=BUILD):
        super().__init__(build, "--db", path)
        self.path = path

    def add(self, command, *arguments, **options):
        """Records or imports under a new name: stores are shared, and a test may be run twice."""
        self.name = f"r{time.monotonic_ns()}"
        self.selector = self.select()
        self.result = self.ctl(command, "--name", self.name, *arguments, **options)
        return self.result

    def record(self, *command, frequency=999, by=None, sources="cpu", **options):
        self.add("record", "--frequency", frequency, "--sources", sources, "--", *command, **options)
        return self.query(self.selector, *(["--by", by] if by else []))

    def load(self, path, *flags, **options):
        """Imports a file, and gives what profctl said."""
        return self.add("import", *flags, path, **options).stderr

    def load_text(self, content, *flags, **options):
        """Likewise for text or bytes."""
        path = self.path.with_name(f"input{time.monotonic_ns()}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.load(path, *flags, **options)

    def folded(self, kind="", *flags):
        """The last recording's values, by their stacks' text."""
        lines = self.ctl("query", self.select(kind), "--format", "folded", *flags).stdout.splitlines()
        return {stack: int(value) for stack, _, value in (line.rpartition(" ") for line in lines)}

    def edges(self, kind="", *flags):
        lines = self.ctl("query", self.select(kind), "--format", "edges", *flags).stdout.splitlines()
        return {(caller, callee): int(value) for caller, callee, value, _ in csv.reader(lines[1:])}

    def select(self, kind="", **labels):
        """A selector in the last recording."""
        return selector(kind, recording=self.name, **labels)


class Shell:
    """A shell for a daemon to be scoped to."""

    def __init__(self):
        self.process = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                        start_new_session=True)
        self.pid = self.process.pid

    def start(self, command):
        self.process.stdin.write(f"{{ {command}\n}} </dev/null; echo; echo done $?\n")
        self.process.stdin.flush()

    def finish(self):
        lines = []
        while not (line := self.process.stdout.readline()).startswith("done "):
            assert line, "the shell has ended"
            lines.append(line)
        assert line == "done 0\n", line
        return "".join(lines).strip()

    def run(self, command):
        self.start(command)
        return self.finish()

    def close(self):
        os.killpg(self.pid, signal.SIGKILL)
        self.process.communicate()


class Daemon(Client):
    """A running profd. It has started once it has told its service manager so."""

    def __init__(self, directory, *flags, build=BUILD, prefix=(), notices=None, **options):
        self.socket = directory / "profd.sock"
        self.store = directory / "store"
        super().__init__(build, "--socket", self.socket)
        self.log_file = tempfile.TemporaryFile("w+")
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.bind(str(notices or ""))
        self.notices.settimeout(0.05)
        command = [*prefix, build / "profd", "--config", "/dev/null", "--db", self.store, "--socket", self.socket]
        self.process = subprocess.Popen(
            [str(word) for word in [*command, *flags]], stderr=self.log_file, **options,
            env={**os.environ, "NOTIFY_SOCKET": str(notices or "@" + self.notices.getsockname()[1:].decode())})
        wait_until(lambda: "READY=1" in (self.notice() or ""), 60)

    def notice(self):
        try:
            return self.notices.recv(4096).decode()
        except TimeoutError:
            assert self.process.poll() is None, self.log()
            return None

    def log(self):
        return os.pread(self.log_file.fileno(), 1 << 20, 0).decode()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        if self.process.returncode is None:
            self.resume()
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()


def make_certificate(directory, name):
    """One that is its own authority, for the loopback address."""
    paths = directory / f"{name}.crt", directory / f"{name}.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", 2,
        "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1])
    return paths


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
