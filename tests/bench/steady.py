"""What the daemon costs when it is left on: CPU, memory, and whether clients can make it lose samples."""
import json
import os
import socket
import statistics
import struct
import time

from rig import BUILD, CPUS, MB, ROOT, Group, Meter, Profd, keep_busy, redis, run, spread

WARM_UP_SECONDS = 60


def lifecycle(scratch):
    run("gcc", "-O2", "-pthread", ROOT / "tests/workloads/lifecycle.c", "-o", scratch / "lifecycle")
    return scratch / "lifecycle"


def sideband_us_a_second(scratch, storm):
    """The kernel writes its records of exec and mmap in the process's own time. A close profile shows how much."""
    flags = "--sources", "cpu", "--frequency", 4999, "--cpu-budget", "off"
    with Group() as workload, Profd(scratch, "--cgroup", workload.path, *flags) as daemon:
        workload.start(*storm)
        time.sleep(10)
        profile = json.loads(daemon.ctl("query", "--format", "json", "--focus", "^_*perf_event_"))
        return profile["total_ns"] / 1e3 / 10


def machine_share(options, scratch, storm, sources="cpu"):
    """Percentages of the machine, for each round; and the last status."""
    sideband_us = sideband_us_a_second(scratch, storm) if storm else 0
    shares, parts = [], []
    with Group() as workload, redis(scratch, workload, workload), Meter(workload) as meter:
        keep_busy(scratch, workload)
        if storm:
            workload.start(*storm)
        with Profd(scratch, "--cgroup", workload.path, "--sources", sources) as daemon:
            time.sleep(WARM_UP_SECONDS)
            for _ in range(options.rounds):
                meter.take()
                before_us, began = daemon.cpu_us(), time.monotonic()
                time.sleep(options.seconds)
                machine_us, (count, tick_us) = (time.monotonic() - began) * 1e6 * CPUS, meter.take()
                parts.append([100 * part / machine_us for part in (
                    count * options.tick_us, tick_us, daemon.cpu_us() - before_us, sideband_us * options.seconds)])
                shares.append(sum(parts[-1]))
            status = daemon.status()
    assert status["lost"] == status["budget"]["skipped"] == 0, status
    names = ("interrupts", "BPF", "daemon and workers", "the kernel's process records")
    medians = [statistics.median(column) for column in zip(*parts)]
    return spread(shares, 3, "%"), ", ".join(f"{name} {part:.3f}" for name, part in zip(names, medians) if part), status


def steady_cost(options, scratch):
    share, parts, status = machine_share(options, scratch, None)
    yield "Steady cost at 19 Hz, all CPUs busy", share, "0.1%"
    yield "  of which", parts, ""
    yield f"Anonymous and kernel memory, {CPUS} CPUs", f"{status['cost']['memory_bytes'] / MB:.1f} MB", "40 MB"
    yield "  the largest worker", f"{status['cost']['worker_peak_bytes'] / MB:.1f} MB", ""


def storm_cost(options, scratch):
    share, parts, _ = machine_share(options, scratch, (lifecycle(scratch), "storm", 100000, 500, "/bin/true"))
    yield "The same with 500 execs a second", share, "1%"
    yield "  of which", parts, ""


def churn(options, scratch):
    """Every 50 ms or so, a new process runs a new copy of a program, which loads two new copies of a library."""
    run("gcc", "-O2", "-shared", "-fPIC", ROOT / "tests/workloads/library.c", "-o", scratch / "library.so")
    script = (f"cd {scratch}; for pair in {lifecycle(scratch).name}:program library.so:a.so library.so:b.so; do "
              "{ cat ${pair%:*}; echo $SRANDOM; } >new; chmod +x new; mv new ${pair#*:}; done; "
              "./program reload 0.02 ./a.so ./b.so")
    sizes = []
    with Group() as workload, Profd(scratch, "--cgroup", workload.path, "--sources", "cpu", "--cpu-budget",
                                    "off") as daemon:
        workload.repeat(script)
        for _ in range(4):
            time.sleep(options.churn_minutes * 60 / 4)
            sizes.append(f"{daemon.status()['cost']['memory_bytes'] / MB:.1f}")
        descriptors = len(os.listdir(f"/proc/{daemon.daemon.pid}/fd"))
    yield (f"Memory in each quarter of {options.churn_minutes:g} minutes of churn",
           f"{', '.join(sizes)} MB; {descriptors} descriptors", "flat")


def stuck_clients(options, scratch):
    """Clients that ask for the whole history and never read it, and others that ask without a pause."""
    format_json = b"\x12\x04json"
    request = b"\x12" + bytes([len(format_json)]) + format_json
    with Group() as workload, redis(scratch, workload, workload), Group() as askers:
        with Profd(scratch, "--cgroup", workload.path, "--frequency", 999, "--cpu-budget", "off") as daemon:
            for _ in range(4):
                askers.repeat(f"{BUILD}/profctl --socket {daemon.socket} query --format pprof --focus '(.*)*x'")
            stuck = []
            for _ in range(40):
                time.sleep(options.seconds / 40)
                stuck.append(socket.socket(socket.AF_UNIX))
                stuck[-1].connect(str(daemon.socket))
                stuck[-1].send(struct.pack(">I", len(request)) + request)
            status = daemon.status()
            answered = sum(len(client.recv(1 << 16, socket.MSG_PEEK)) > 1000 for client in stuck)
    assert answered == len(stuck)
    yield "Samples lost beside 40 stuck clients and 4 busy ones", f"{status['lost']} of {status['samples']:,}", "0"
