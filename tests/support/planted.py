"""A written history in which each kind of incident happens once, among steady, periodic and random loads."""
import random
from collections import namedtuple

from segments import BRIEF, ENDED, STARTED, Segment, process

T = 1798168320  # 2026-12-25 03:12:00 UTC
MIB = 2**20
SOURCES = "cpu,wakeups,offcpu,memory,processes,gpu"
CALM_SECONDS, SPACING, LENGTH = 300, 120, 30

Planted = namedtuple("Planted", "name service kind function start")
INCIDENTS = [Planted(*truth, T + CALM_SECONDS + SPACING * index) for index, truth in enumerate([
    ("burst", "search", "cpu", "compress_archive"), ("deploy", "shop", "deploy", "price_cart"),
    ("lock", "cart", "lock", "look_up_price"), ("fsync", "ledger", "disk", "write_journal"),
    ("upstream", "checkout", "network", "call_payments"), ("neighbour", "backup", "cpu", "deflate"),
    ("throttling", "images", "throttled", "resize"), ("leak", "sessions", "oom_kill", "remember_session"),
    ("crash", "mail", "exit", "load_config"), ("forks", "builder", "start", "spawn_helper"),
    ("timers", "feed", "wakeups", "poll_queue"), ("gpu", "trainer", "gpu", "train_step")])]
END = INCIDENTS[-1].start + SPACING
SERVICES = ["orders", "payments", *(incident.service for incident in INCIDENTS if incident.name != "neighbour")]


def labels_of(service, **more):
    return {"service_name": service, "unit": f"{service}.service", "comm": service, **more}


class Window:
    """What one window of 10 s has. CPU time is in samples of 10 ms, waits are in ms, and sizes in MiB."""

    def __init__(self, draw, at):
        self.cpu = {name: {("main", "serve", "render#12"): draw.randrange(30, 50),
                           ("main", "serve", "price_cart#40"): draw.randrange(5, 9)} for name in SERVICES}
        if at % 60 == 0:
            self.cpu["orders"]["main", "write_report"] = 400
        self.series = [("wakeups", labels_of(name, cause="timer"), {("main", "serve"): draw.randrange(400, 600)})
                       for name in SERVICES]
        for name in SERVICES:
            self.wait(name, "runqueue", "render", draw.randrange(10, 30))
        self.sizes = dict.fromkeys(SERVICES, 40)
        self.counters, self.processes = [], []
        self.gpu_share = 0.05

    def wait(self, service, reason, function, ms, **labels):
        kind = "runqueue" if reason in ("runqueue", "throttled") else "offcpu"
        self.series.append((kind, labels_of(service, reason=reason, **labels), {("main", "serve", function): ms}))

    def note(self, service, row, **labels):
        self.processes.append(("process", {**labels_of(service), "command": service, **labels}, row))

    def plant(self, incident, step):
        name, service, _, function, _ = incident
        samples = {"burst": 900, "neighbour": 1600, "large backup": 16000, "crash": 50, "forks": 200,
                   "gpu": 40}.get(name)
        if samples:
            self.cpu.setdefault(service, {})["main", f"{function}#7"] = samples
        if name == "deploy":
            self.cpu[service]["main", "serve", "price_cart#40"] = 500
            if step == 0:
                self.note(service, process(STARTED, 70, 1), event="deploy")
        elif name == "lock":
            self.wait(service, "lock", function, 8000, blocker="reloader", waited_for="reload_prices")
        elif name == "fsync":
            self.wait(service, "disk", function, 7000, waited_for="wal/* on vda")
        elif name == "upstream":
            self.wait(service, "network", function, 9000, blocker="payments", waited_for="127.0.0.1:443")
        elif name == "neighbour":
            self.wait("orders", "runqueue", "render", 4300, blocker=service)
            if step == 0:
                self.note(service, process(STARTED, 71, 4), comm="tar", command="tar", parent="cron")
        elif name == "throttling":
            self.wait(service, "throttled", function, 6000)
        elif name == "leak":
            self.leak(service, function, step)
        elif name == "crash":
            self.note(service, process(BRIEF, 72, 1, 8, 9, 500, 2), exit="SIGSEGV", event="restart")
        elif name == "one crash" and step == 1:
            self.note(service, process(BRIEF, 72, 1, 1), exit="SIGSEGV")
        elif name == "forks":
            self.note(service, process(BRIEF, 73, 0, 9, 3000, 2000, 1), comm="true", command="true", exit="0")
        elif name == "timers":
            self.series.append(("wakeups", labels_of(service, cause="timer"), {("main", function): 50000}))
        elif name == "gpu":
            self.gpu_share = 0.98

    def leak(self, service, function, step):
        leaked, labels = 100 * (step + 1), labels_of(service, pid="74")
        is_last = step == LENGTH // 10 - 1
        self.series.append(("touched", labels, {("main", function): 100}))
        self.series.append(("resident_at_exit", {**labels, "exit": "oom"}, {("main", function): leaked}) if is_last else
                           ("resident", labels, {("main", function): leaked}))
        if is_last:
            self.note(service, process(ENDED, 74, -500, 508, cpu_ms=5000, peak_mib=340), exit="oom", pid="74",
                      limit=f"340.0 MiB of {service}.service")
        else:
            self.sizes[service] += leaked

    def write(self, segment, at):
        window = segment.window(at, at + 10, *((labels_of(name), stacks) for name, stacks in self.cpu.items()))
        segment.scheduler(window, SOURCES, *self.series)
        segment.counters(
            window, ("gpu_busy", "ratio", {"device": "0000:a1:00.0"}, [(10, self.gpu_share)]),
            ("gpu_process_busy", "ratio", labels_of("trainer", device="0000:a1:00.0", engine="shader"),
             [(10, self.gpu_share)]),
            *(("memory_anonymous", "bytes", {"service_name": name}, [(10, size * MIB)])
              for name, size in self.sizes.items()))
        segment.tracks(window, SOURCES, *self.processes)


def write_planted(path, incidents=INCIDENTS, start=T, end=END, shift=0):
    """`shift` moves it all to another time, by so many seconds."""
    draw = random.Random(shift)
    with Segment(path) as segment:
        for at in range(start, end, 10):
            window = Window(draw, at)
            for incident in incidents:
                if 0 <= at - incident.start < LENGTH:
                    window.plant(incident, (at - incident.start) // 10)
            window.write(segment, at + shift)
    return path


def around(incident):
    return "--since", incident.start - 10, "--until", incident.start + LENGTH + 10
