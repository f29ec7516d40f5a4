"""The CPU that one sample costs, beside the peers."""
import json
import signal
import statistics
import subprocess
import time

from rig import BUILD, Group, Meter, Profd, redis, spread

HZ = 999


def bare(pid, seconds, scratch):
    with Group() as tool:
        tool.start(BUILD / "bench/meter", "tick", pid, HZ)
        time.sleep(seconds)
    return 0


def profd(*flags):
    def measure(pid, seconds, scratch):
        with Profd(scratch, "--pid", pid, "--frequency", HZ, "--cpu-budget", "off", *flags) as tool:
            time.sleep(seconds)
            folded = tool.ctl("query", "--format", "folded", "--since", "1h")
            tool.stop()
            assert "processCommand" in folded
            return tool.cpu_us()
    return measure


def perf(mode):
    def measure(pid, seconds, scratch):
        data = scratch / "perf.data"
        with Group() as tool:
            tool.run("perf", "--buildid-dir", scratch / "perf", "record", "-e", "cpu-clock", "-F", HZ, "--call-graph",
                     mode, "-p", pid, "-o", data, "--", "sleep", seconds)
            tool.run("perf", "--buildid-dir", scratch / "perf", "script", "--no-inline", "-i", data,
                     stdout=subprocess.DEVNULL)
            data.unlink()
            return tool.cpu_us()
    return measure


def bpftrace(pid, seconds, scratch):
    with Group() as tool:
        process = tool.start("bpftrace", "-e", f"profile:hz:{HZ} /pid == {pid}/ {{ @[kstack, ustack] = count(); }}")
        time.sleep(seconds)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0, "bpftrace failed"
        return tool.cpu_us()


TOOLS = {"bare": bare, "profd": profd(), "perf, DWARF": perf("dwarf"),
         "profd, unwind = copy": profd("--unwind", "copy"), "perf, frame pointers": perf("fp"),
         "bpftrace, frame pointers": bpftrace}


def sample_cost(options, scratch):
    """Each tool runs from its start to its output, in each round. A round's results are compared with each other."""
    ticks, own = {name: [] for name in TOOLS}, {name: [] for name in TOOLS}
    with Group() as workload, redis(scratch, workload) as pid, Meter(workload) as meter:
        for _ in range(options.rounds):
            for name, measure in TOOLS.items():
                meter.take()
                cpu_us = measure(pid, 5 if name == "bare" else options.seconds, scratch)
                count, tick_us = meter.take()
                ticks[name].append(tick_us / count)
                own[name].append(cpu_us / count)

    above = {name: [tick - base for tick, base in zip(ticks[name], ticks["bare"])] for name in TOOLS}
    total = {name: [kernel + rest for kernel, rest in zip(above[name], own[name])] for name in TOOLS}
    ratios = [ours / theirs for ours, theirs in zip(total["profd"], total["perf, DWARF"])]
    yield "CPU a sample, as a share of perf's DWARF mode", spread(ratios, 3), "0.25; aim 0.1"
    for name in list(TOOLS)[1:]:
        yield f"  {name}", f"{spread(total[name], 1, ' µs')}, {statistics.median(above[name]):.1f} in the tick", ""


def walker_delay(options, scratch):
    """A new daemon, which knows no file yet, meets a busy process. Its truncated samples tell how long that took."""
    delays = []
    for _ in range(options.rounds):
        for case in (("large", 1, 1000000), ("deep_and_large", 1, 1000), ("signalled", 1, 1)):
            with Group() as workload, Profd(scratch, "--cgroup", workload.path, "--frequency", 99) as daemon:
                workload.run(BUILD / "workloads/frames", *case)
                answer = json.loads(daemon.ctl("query", "--format", "json"))
            delays.append((1 - answer["whole"]) * answer["total_ns"] / 1e6)
    yield "Until a stack beyond a copy is whole", spread(delays, 0, " ms"), "200 ms"
