"""Whether the default settings explain waiting, and what that costs on a busy machine."""
import json
import shutil
import statistics
import time
from pathlib import Path

from rig import BUILD, CPUS, MB, Group, Meter, Profd, spread
from services import start_services

WARM_UP_SECONDS = 30
INCIDENTS = {
    "lock": ("lock", "look_up_price", "reloader in reload_prices"),
    "fsync": ("disk", "write_journal", "/journal-* on "),
    "upstream": ("network", "call_payments", "payments at 127.0.0.1:"),
    "starved": ("runqueue", "render_page", "backup"),
}


def table(daemon, *arguments):
    return json.loads(daemon.ctl(*arguments, "--format", "json"))


def ping_pong(group):
    return group.start(BUILD / "workloads/waits", "pingpong", 3600000)


def threads_of(group):
    """For each thread: its wakeups, its other switches, and its nanoseconds on a CPU and waiting for one."""
    found = {}
    for tid in (group.path / "cgroup.threads").read_text().split():
        status = dict(line.split(":\t") for line in Path(f"/proc/{tid}/status").read_text().splitlines())
        run_ns, queued_ns, _ = map(int, Path(f"/proc/{tid}/schedstat").read_text().split())
        found[tid] = (int(status["voluntary_ctxt_switches"]), int(status["nonvoluntary_ctxt_switches"]), run_ns,
                      queued_ns)
    return found


def gains(before, after):
    return [sum(after[tid][i] - before[tid][i] for tid in before.keys() & after.keys()) for i in range(4)]


def measure_cost(options, workload, daemon):
    """Percentages of the machine in each round; what they are made of; and the last status."""
    parts = []
    with Meter(workload) as meter:
        for _ in range(options.rounds):
            bpf_ns = daemon.status()["cost"]["bpf_cpu_ns"]
            meter.take()
            before_us, began = daemon.cpu_us(), time.monotonic()
            time.sleep(options.seconds)
            machine_us, ticks = (time.monotonic() - began) * 1e6 * CPUS, meter.take()[0]
            daemon_us, status = daemon.cpu_us() - before_us, daemon.status()
            bpf_us = (status["cost"]["bpf_cpu_ns"] - bpf_ns) / 1e3
            parts.append([100 * part / machine_us for part in (ticks * options.tick_us, bpf_us, daemon_us)])
    medians = zip(("interrupts", "BPF", "daemon"), (statistics.median(column) for column in zip(*parts)))
    shares = spread([sum(each) for each in parts], 2, "%")
    return shares, ", ".join(f"{name} {part:.2f}" for name, part in medians), status


def mixed_load(options, scratch):
    with Group() as workload:
        start_services(scratch, workload)
        with Profd(scratch, "--cgroup", workload.path) as daemon:
            time.sleep(WARM_UP_SECONDS)
            before, began = threads_of(workload), time.time()
            share, parts, status = measure_cost(options, workload, daemon)
            wakeups, preemptions, *_ = gains(before, threads_of(workload))
            rate = (wakeups + preemptions) / (time.time() - began)
            report = table(daemon, "report", "waits", "--since", int(began))
    yield "The default sources beside four busy services", f"{share}, at {rate:,.0f} switches a second", "0.5%"
    yield "  of which", parts, ""
    yield "  memory; gaps", f"{status['cost']['memory_bytes'] / MB:.1f} MB; {len(report['gaps'])}", "40 MB; 0"


def many_threads(options, scratch):
    with Group() as workload:
        workload.start(BUILD / "workloads/incidents", "crowd", 3600, 10000)
        time.sleep(2)
        with Profd(scratch, "--cgroup", workload.path) as daemon:
            time.sleep(WARM_UP_SECONDS)
            share, parts, status = measure_cost(options, workload, daemon)
            waits = table(daemon, "query", "offcpu", "--since", "10s", "--frames", "app")
    named = sum(stack["value_ns"] for stack in waits["stacks"] if "await_rare_job" in stack["frames"])
    yield "10,000 threads that each wake once a minute", share, "1%"
    yield "  of which", parts, ""
    yield "  memory", f"{status['cost']['memory_bytes'] / MB:.1f} MB", "40 MB"
    yield "  threads with their function", f"{named / waits['collected_ns']:,.0f}", ""


def find_incident(options, scratch, case, is_busy):
    """The report leaves out the ping-pong, whose own waits are real too."""
    shutil.copy(BUILD / "workloads/incidents", scratch / "shop")
    with Group() as workload, Profd(scratch, "--cgroup", workload.path) as daemon:
        if is_busy:
            ping_pong(workload)
            time.sleep(2)
        lost_ns = int(workload.run(scratch / "shop", case, options.seconds // 2, cwd=scratch).split()[-1])
        row = table(daemon, "report", "waits", '{service_name!="waits"}')["rows"][0]
    reason, function, cause = INCIDENTS[case]
    is_first = (row["service_name"], row["reason"], row["function"]) == ("shop", reason, function)
    if not is_first or cause not in row["cause"].split(", ")[0]:
        return f"wrong: {row}"
    return f"first, {100 * (row['wait_ns'] / lost_ns - 1):+.1f}%"


def incidents(options, scratch):
    for case in INCIDENTS:
        calm, busy = (find_incident(options, scratch, case, is_busy) for is_busy in (False, True))
        yield f"Incident {case}: alone; beside a ping-pong", f"{calm}; {busy}", "first, within 20%"


def thread_totals(options, scratch):
    """The workload is frozen at both ends, so that profd and /proc see the same stretch."""
    def errors(daemon, wanted, truths):
        wakeups = table(daemon, "query", "wakeups" + wanted)["total_count"]
        states = {stack["frames"][0]: stack["value_ns"]
                  for stack in table(daemon, "query", "thread_time" + wanted)["stacks"]}
        found = wakeups, states["[running]"], states["[runnable]"]
        return ", ".join(f"{100 * (value / truth - 1):+.2f}%" for value, truth in zip(found, truths))

    def freeze(group, is_frozen):
        (group.path / "cgroup.freeze").write_text(str(int(is_frozen)))
        time.sleep(0.2)

    seconds = options.seconds // 4
    for is_busy in False, True:
        with Group() as workload, Profd(scratch, "--cgroup", workload.path) as daemon:
            if is_busy:
                ping_pong(workload)
                time.sleep(2)
            truths = map(int, workload.run(BUILD / "workloads/incidents", "brief", seconds, 5).split())
            yield (f"Tasks of 5 ms{', sampled' * is_busy}: wakeups, run, queue",
                   errors(daemon, '{comm="incidents"}', truths), "1%")

    with Group() as workload:
        ping_pong(workload)
        workload.start(BUILD / "workloads/waits", "timer", 100, 3600)
        time.sleep(1)
        freeze(workload, True)
        with Profd(scratch, "--cgroup", workload.path) as daemon:
            time.sleep(0.5)
            before = threads_of(workload)
            freeze(workload, False)
            time.sleep(seconds)
            freeze(workload, True)
            after = threads_of(workload)
            for tid in before:
                name = Path(f"/proc/{tid}/comm").read_text().strip()
                wakeups, _, run_ns, queued_ns = gains({tid: before[tid]}, after)
                if name != "waits":
                    truths = wakeups, run_ns, queued_ns
                    yield f"  the same for {name}", errors(daemon, f'{{thread="{name}"}}', truths), "1%"
            yield "  gaps", str(len(table(daemon, "query", "wakeups", "--since", f"{seconds}s")["gaps"])), "0"
