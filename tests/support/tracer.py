"""Records with real LTTng. The session daemon is unprivileged and has its own home, so it sees no other program."""
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
EVENTS = "ros2:*,lttng_ust_libc:*"
LOSSLESS = ("--subbuf-size=1M", "--num-subbuf=8", "--blocking-timeout=inf")


class Tracer:
    def __enter__(self):
        self.home = Path(tempfile.mkdtemp(prefix="profd-lttng-"))
        self.home.chmod(0o777)
        self.program = self.home / "traced"
        subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}", "-pthread", ROOT / "tests/workloads/traced.c",
                        "-llttng-ust", "-o", self.program], check=True)
        self.environment = {"PATH": os.environ["PATH"], "LTTNG_HOME": str(self.home), "LTTNG_UST_ALLOW_BLOCKING": "1",
                            "LTTNG_UST_REGISTER_TIMEOUT": "60000"}
        self.daemon = self.spawn("lttng-sessiond", "--no-kernel", "--quiet")
        self.sessions = 0
        deadline = time.monotonic() + 30
        while self.spawn("lttng", "--no-sessiond", "--quiet", "list", stderr=subprocess.DEVNULL).wait():
            if self.daemon.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError("lttng-sessiond did not start")
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self.daemon.terminate()
        self.daemon.wait()
        shutil.rmtree(self.home)

    def spawn(self, *command, environment=(), **options):
        return subprocess.Popen([str(word) for word in command], env={**self.environment, **dict(environment)},
                                cwd=self.home, stdout=subprocess.DEVNULL, **USER, **options)

    def lttng(self, *arguments):
        process = self.spawn("lttng", "--no-sessiond", *arguments, stderr=subprocess.PIPE, text=True)
        said = process.communicate()[1]
        if process.returncode:
            raise RuntimeError(f"lttng {arguments}: {said}")

    @contextmanager
    def session(self, events=EVENTS, contexts=("vtid", "vpid", "procname"), channel=LOSSLESS, flags=()):
        """Yields the folder of a session that has started."""
        self.sessions += 1
        folder = self.home / f"session-{self.sessions}"
        self.lttng("create", folder.name, "-o", folder, *flags)
        try:
            self.lttng("enable-channel", "-u", "ros2", *channel)
            self.lttng("enable-event", "-u", "-c", "ros2", events)
            if contexts:
                self.lttng("add-context", "-u", "-c", "ros2", *(f"--type={context}" for context in contexts))
            self.lttng("start")
            yield folder
        finally:
            self.lttng("destroy", folder.name)

    def start(self, mode, *numbers):
        """A mode of workloads/traced.c."""
        wrapper = {"LD_PRELOAD": "liblttng-ust-libc-wrapper.so.1"} if mode in ("blocks", "allocators") else {}
        return self.spawn(self.program, mode, *numbers, environment=wrapper)

    def run(self, *arguments):
        if self.start(*arguments).wait():
            raise RuntimeError(f"traced {arguments} failed")

    def record(self, *arguments, **options):
        with self.session(**options) as folder:
            self.run(*arguments)
        return folder
