"""What the tests of the sources spans, ros2 and heap share."""
import subprocess
import time
from contextlib import contextmanager


class Probed:
    """A recording, with what profctl and its program said."""

    def __init__(self, client):
        self.client = client
        self.name = f"r{time.monotonic_ns()}"

    def select(self, kind=""):
        return f'{kind}{{recording="{self.name}"}}'

    def spans(self, *flags):
        return self.client.table("spans", self.select(), *flags)

    def counts(self):
        counts = {}
        for row in self.spans()["rows"]:
            counts[row["name"]] = counts.get(row["name"], 0) + row["count"]
        return counts

    def heaps(self):
        return self.client.table("report", "heap", self.select())

    def profile(self, kind, *flags):
        return self.client.query(self.select(kind), *flags)


def record(client, *arguments, **options):
    probed = Probed(client)
    result = client.ctl("record", "--name", probed.name, *arguments, **options)
    probed.output, probed.summary = result.stdout, result.stderr
    return probed


@contextmanager
def recording(client, *arguments, ends_itself=False):
    """Of processes that run already. It has started by the time that the block does."""
    probed = Probed(client)
    command = [client.build / "profctl", *client.target, "record", "--name", probed.name, *arguments]
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True) as process:
        try:
            first = process.stderr.readline()
            assert "Ctrl-C" in first, first
            yield probed
            if ends_itself:
                process.wait(60)
        finally:
            process.terminate()
            probed.summary = process.stderr.read()
    probed.status = process.returncode


class Server:
    """A workload that takes its cases from its input."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def ask(self, case, count=0):
        print(case, count, file=self.process.stdin, flush=True)
        return "".join(iter(lambda: (self.process.stdout.readline() or "ready").replace("ready", "").strip(), ""))
