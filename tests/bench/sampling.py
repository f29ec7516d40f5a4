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


def profd(pid, seconds, scratch):
    with Profd(scratch, "--pid", pid, "--sources", "cpu", "--frequency", HZ, "--cpu-budget", "off") as tool:
        time.sleep(seconds)
        folded = tool.ctl("query", "--format", "folded", "--since", "1h")
        tool.stop()
        assert "processCommand" in folded
        return tool.cpu_us()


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


TOOLS = {"profd": profd, "perf, DWARF": perf("dwarf"), "perf, frame pointers": perf("fp"),
         "bpftrace, frame pointers": bpftrace}


def sample_cost(options, scratch):
    """Each tool runs from its start to its output, in each round. A round's results are compared with each other."""
    total, in_tick, further = ({name: [] for name in TOOLS} for _ in range(3))
    with Group() as workload, redis(scratch, workload) as pid, Meter(workload) as meter:
        def watch(measure, seconds):
            meter.take()
            return (measure(pid, seconds, scratch), *meter.take())

        for _ in range(options.rounds):
            _, count, tick_us = watch(bare, 5)
            bare_us = tick_us / count
            for name, measure in TOOLS.items():
                (brief_us, brief_count, _), (cpu_us, count, tick_us) = (watch(measure, seconds)
                                                                        for seconds in (1, options.seconds))
                in_tick[name].append(tick_us / count - bare_us)
                total[name].append(in_tick[name][-1] + cpu_us / count)
                further[name].append(in_tick[name][-1] + (cpu_us - brief_us) / (count - brief_count))

    for title, costs in (("CPU a sample", total), ("Without start-up", further)):
        ratios = [ours / theirs for ours, theirs in zip(costs["profd"], costs["perf, DWARF"])]
        yield f"{title}, as a share of perf's DWARF mode", spread(ratios, 3), "0.25; aim 0.1"
        for name in TOOLS:
            tick_us = statistics.median(in_tick[name])
            yield f"  {name}", f"{spread(costs[name], 1, ' µs')}, {tick_us:.1f} in the tick", ""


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
