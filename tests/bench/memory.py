"""What the sources memory, processes and pressure cost."""
import statistics
import time
from contextlib import ExitStack

from rig import BUILD, CPUS, MB, Group, Profd, spread
from services import start_services
from steady import lifecycle, sideband_us_a_second
from waiting import WARM_UP_SECONDS, measure_cost, table

THREE_SOURCES = "memory,processes,pressure"
STORM_MIB = 500
SERVICES = 300


def three_sources(options, scratch):
    with Group() as workload:
        start_services(scratch, workload)
        for measure, sources, target in (("The source cpu beside four busy services", "cpu", ""),
                                         (f"  with {THREE_SOURCES}", f"cpu,{THREE_SOURCES}", "0.1% more")):
            with Profd(scratch, "--cgroup", workload.path, "--sources", sources) as daemon:
                time.sleep(WARM_UP_SECONDS)
                share, parts, _ = measure_cost(options, workload, daemon)
            yield measure, share, target
            yield "  of which", parts, ""


def fault_storm(options, scratch):
    """Each watched turn lies between two without a daemon. Its fastest run counts, since noise only adds."""
    def fault_ns(group):
        return min(float(group.run(BUILD / "workloads/leaks", "storm", STORM_MIB, 1)) for _ in range(4))

    bare, added = [], []
    with Group() as workload:
        before = fault_ns(workload)
        for _ in range(4 * options.rounds):
            with Profd(scratch, "--cgroup", workload.path, "--sources", THREE_SOURCES) as daemon:
                fault_ns(workload)
                watched = fault_ns(workload)
                assert "temp_buffer" in daemon.ctl("query", "touched")
            after = fault_ns(workload)
            bare.append((before + after) / 2)
            added.append(100 * (watched / bare[-1] - 1))
            before = after
    yield f"Added to a page fault of {statistics.median(bare):,.0f} ns", spread(added, 1, "%"), "3%"


def default_storm(options, scratch):
    storm = lifecycle(scratch), "storm", 100000, 500, "/bin/true"
    sideband = 100 * sideband_us_a_second(scratch, storm) / 1e6 / CPUS
    with Group() as workload:
        workload.start(*storm)
        with Profd(scratch, "--cgroup", workload.path) as daemon:
            time.sleep(WARM_UP_SECONDS)
            share, parts, status = measure_cost(options, workload, daemon)
    yield "The default sources with 500 execs a second", share, "1%"
    yield "  of which", parts, ""
    yield "  and the kernel's process records", f"{sideband:.2f}%", ""
    yield "  memory", f"{status['cost']['memory_bytes'] / MB:.1f} MB", "40 MB"


def many_services(options, scratch):
    """Each is a unit with a process of 10 MiB, which has sizes and a resident state in every window."""
    with Group() as workload, ExitStack() as units:
        for index in range(SERVICES):
            unit = units.enter_context(Group(workload.path / f"shop{index}.service"))
            unit.start(BUILD / "workloads/leaks", "freed", 10, 3600)
        with Profd(scratch, "--cgroup", workload.path) as daemon:
            time.sleep(WARM_UP_SECONDS)
            share, parts, status = measure_cost(options, workload, daemon)
            found = table(daemon, "report", "memory", "--limit", 2 * SERVICES)["rows"]
    yield f"The default sources with {sum(row['kind'] == 'service' for row in found)} services", share, "1%"
    yield "  of which", parts, ""
    yield "  memory", f"{status['cost']['memory_bytes'] / MB:.1f} MB", "40 MB"
