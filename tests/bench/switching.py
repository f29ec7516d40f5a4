"""What the scheduler's hooks cost the programs that they watch, beside the peers."""
import json
import math
import signal
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager

from rig import BUILD, CPUS, MB, Group, Profd, redis_server, spread, wait_until

PING_PONG_MS = 1000
TURN_SECONDS = 0.2
WARM_UP_SECONDS = 10


def samples_switches(daemon):
    return any("are sampled" in source["remark"] for source in daemon.status()["sources"])


def profd(*flags, by_pid=False):
    @contextmanager
    def watch(scratch, group, pid):
        with Profd(scratch, *(("--pid", pid) if by_pid else ("--cgroup", group.path)), *flags) as daemon:
            yield
            assert "pong" in daemon.ctl("report", "wakeups") and samples_switches(daemon) == (not flags)
    return watch


@contextmanager
def peer(*command):
    with Group() as tool:
        process = tool.start(*command, stderr=subprocess.PIPE, text=True)
        time.sleep(1)
        yield
        process.send_signal(signal.SIGINT)
        complaint = process.communicate()[1]
        if process.returncode not in (0, -signal.SIGINT):
            raise RuntimeError(complaint)


def offcputime(scratch, group, pid):
    return peer("/usr/sbin/offcputime", "-p", pid)


def runqlat(scratch, group, pid):
    return peer("/usr/sbin/runqlat", "-p", pid)


def perf(scratch, group, pid):
    """It needs tracefs, which is mounted for it alone."""
    return peer("unshare", "-m", "sh", "-c", "mount -t tracefs none /sys/kernel/tracing; exec perf record -N -B "
                f"-e sched:sched_switch -g -p {pid} -o {scratch}/perf.data")


WATCHERS = {
    "the default settings": (profd(), "0.1 µs"),
    "the same in a scope of pids": (profd(by_pid=True), ""),
    "every switch, with cpu-budget off": (profd("--cpu-budget", "off"), ""),
    "libbpf-tools' offcputime": (offcputime, ""),
    "libbpf-tools' runqlat": (runqlat, ""),
    "perf record -e sched:sched_switch -g": (perf, ""),
}


def switch_cost(options, scratch):
    """
    Each watched run lies between two that are not watched. The machine's speed drifts by more than the hooks cost, so a
    switch is timed in units of a pipe that a thread writes to itself, turn and turn about, and scaled by their median.
    """
    added, bare, units_us = {name: [] for name in WATCHERS}, [], []
    with Group() as workload:
        process = workload.start(BUILD / "workloads/waits", "pingpongs", PING_PONG_MS, stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, text=True)

        def switch_units():
            print(file=process.stdin, flush=True)
            _, switch_ns, unit_ns = map(float, process.stdout.readline().split())
            units_us.append(unit_ns / 1e3)
            return switch_ns / unit_ns

        for _ in range(2 * options.rounds):
            for name, (watch, _) in WATCHERS.items():
                before = switch_units()
                with watch(scratch, workload, process.pid):
                    switch_units()
                    switch_units()  # by now profd has seen that the switches are many
                    watched = switch_units()
                bare.append((before + switch_units()) / 2)
                added[name].append(watched - bare[-1])

    def in_us(values):
        return spread([value * statistics.median(units_us) for value in values], 2, " µs")
    yield "A switch in a pipe ping-pong", in_us(bare), ""
    for name, (_, target) in WATCHERS.items():
        ratio = 1 + statistics.median(added[name]) / statistics.median(bare)
        yield f"  added by {name}", f"{in_us(added[name])}, {ratio:.2f} times", target


class Redis:
    """A server and its benchmark, talking over loopback TCP."""

    def __init__(self, scratch, group):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.processes = [group.start(redis_server(scratch), "--bind", "127.0.0.1", "--port", port, "--save", "")]
        self.connection = socket.socket()
        wait_until(lambda: self.connection.connect_ex(("127.0.0.1", port)) == 0)
        self.processes.append(group.start("redis-benchmark", "-p", port, "-q", "-l", "-P", 16, "-n", 100000000,
                                          "-r", 10000, "-t", "set"))

    def move_to(self, group):
        for process in self.processes:
            (group.path / "cgroup.procs").write_text(str(process.pid))

    def count(self):
        self.connection.sendall(b"INFO stats\r\n")
        answer = self.connection.recv(1 << 16)
        return int(answer.split(b"total_commands_processed:")[1].split()[0]), time.monotonic()

    def commands_a_second(self):
        before, began = self.count()
        time.sleep(TURN_SECONDS)
        after, ended = self.count()
        return (after - before) / (ended - began)


def loss_in_turns(redis, watching, seconds):
    """The percentage lost within `watching`, against the turns before and after, with twice its standard error."""
    pairs, before, deadline = [], redis.commands_a_second(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        with watching():
            watched = redis.commands_a_second()
        after = redis.commands_a_second()
        pairs.append(((before + after) / 2, watched))
        before = after
    usual = statistics.mean(bare for bare, _ in pairs)
    losses = [100 * (bare - watched) / usual for bare, watched in pairs]
    return statistics.mean(losses), 2 * statistics.stdev(losses) / math.sqrt(len(losses)), len(losses)


def redis_throughput(options, scratch):
    """
    Only brief turns get under the machine's drift, and a new daemon spends seconds on reading files. So the loss is the
    sum of two: from no daemon to one that has redis outside its scope, and from there to inside.
    """
    seconds = options.rounds * options.seconds
    with Group() as scope, Group() as outside:
        redis = Redis(scratch, outside)

        @contextmanager
        def running():
            with Profd(scratch, "--cgroup", scope.path) as daemon:
                time.sleep(0.6)
                yield daemon

        @contextmanager
        def inside():
            redis.move_to(scope)
            yield
            redis.move_to(outside)

        parts = [loss_in_turns(redis, running, 2 * seconds)]
        with running() as daemon:
            with inside():
                time.sleep(WARM_UP_SECONDS)
                first = daemon.status()
                time.sleep(WARM_UP_SECONDS)
                last = daemon.status()
                report = json.loads(daemon.ctl("report", "wakeups", "--format", "json"))
            parts.append(loss_in_turns(redis, inside, seconds))
            assert len(json.loads(daemon.ctl("query", "wakeups", "--since", "1h", "--format", "json"))["gaps"]) == 1
        redis.connection.close()

    yield ("Throughput that redis loses to the default sources",
           f"{sum(part[0] for part in parts):.2f}% ± {math.hypot(*(part[1] for part in parts)):.2f}", "0.5%")
    for name, (loss, error, turns) in zip(("outside the scope", "more inside it"), parts):
        yield f"  {name}", f"{loss:.2f}% ± {error:.2f}, in {turns} turns", ""
    own_ns, passed_ns = last["cost"]["cpu_ns"] - first["cost"]["cpu_ns"], last["uptime_ns"] - first["uptime_ns"]
    yield ("  profd's own count of its CPU", f"{100 * own_ns / passed_ns / CPUS:.2f}% of the machine, at "
           f"{sum(row['wakeups_per_s'] for row in report['rows']):,.0f} wakeups a second", "")
    yield "  its anonymous and kernel memory", f"{last['cost']['memory_bytes'] / MB:.1f} MB", "40 MB"
