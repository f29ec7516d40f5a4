"""What the scheduler's hooks cost the programs that they watch, beside the peers."""
import signal
import statistics
import subprocess
import time
from contextlib import contextmanager

from rig import BUILD, Group, Profd, spread

PING_PONG_MS = 400


def profd(sources, budget="off"):
    @contextmanager
    def watch(scratch, pid):
        with Profd(scratch, "--pid", pid, "--sources", sources, "--cpu-budget", budget) as daemon:
            yield
            answer = daemon.ctl("report", "wakeups")
            assert "\n0 lost" in answer and "pong" in answer, answer
    return watch


@contextmanager
def peer(*command, **options):
    with Group() as tool:
        process = tool.start(*command, stderr=subprocess.PIPE, text=True, **options)
        time.sleep(1)
        yield
        process.send_signal(signal.SIGINT)
        complaint = process.communicate()[1]
        if process.returncode not in (0, -signal.SIGINT):
            raise RuntimeError(complaint)


def offcputime(scratch, pid):
    return peer("/usr/sbin/offcputime", "-p", pid)


def perf(scratch, pid):
    return peer("perf", "--buildid-dir", scratch / "perf", "record", "-N", "-e", "sched:sched_switch", "-g", "-p", pid,
                "-o", scratch / "perf.data")


WATCHERS = {"wakeups": (profd("wakeups"), "0.6 µs"), "wakeups and offcpu": (profd("wakeups,offcpu"), "1.2 µs"),
            "libbpf-tools' offcputime": (offcputime, ""), "perf record -e sched:sched_switch -g": (perf, "")}


def switch_cost(options, scratch):
    """Each watched run of the ping-pong lies between two that are not watched."""
    added, ratios, bare = {name: [] for name in WATCHERS}, {name: [] for name in WATCHERS}, []
    with Group() as workload:
        process = workload.start(BUILD / "workloads/waits", "pingpongs", PING_PONG_MS, stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, text=True)

        def switch_us():
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline().split()[1]) / 1e3

        for _ in range(5 * options.rounds):
            for name, (watch, _) in WATCHERS.items():
                before = switch_us()
                with watch(scratch, process.pid):
                    switch_us()
                    watched = switch_us()
                bare.append((before + switch_us()) / 2)
                added[name].append(watched - bare[-1])
                ratios[name].append(watched / bare[-1])
    yield "A switch in a pipe ping-pong", spread(bare, 2, " µs"), ""
    for name, (_, target) in WATCHERS.items():
        yield f"  added by {name}", f"{spread(added[name], 2, ' µs')}, {statistics.median(ratios[name]):.2f} times", target
