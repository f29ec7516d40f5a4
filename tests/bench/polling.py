"""What a poll of a GPU costs, on the fake Adreno of tests/fakes."""
import json
import sys
import time

from rig import ROOT, Group, Profd, run, spread

sys.path.append(str(ROOT / "tests/support"))
from gpus import Gpus, build_fakes  # noqa: E402

HZ = 1000
# With the nine that the common metrics need, and which are chosen too, 50 are read and stored by name.
COMMON = [("CP", 0, 2), ("TP", 9, 6), ("TP", 9, 7), ("UCHE", 8, 4), ("UCHE", 8, 9),
          *(("VBIF", 13, number) for number in (34, 35, 46, 47))]
COUNTERS = COMMON + [(name, group, number) for name, group, count in
                     [("SP", 10, 24), ("RB", 11, 8), ("PC", 2, 8), ("VFD", 3, 1)] for number in range(count)]


class ShimmedProfd(Profd):
    def __init__(self, scratch, gpus, scope):
        super().__init__(scratch, "--sources", "gpu", "--sysfs", gpus.sysfs, "--cgroup", scope.path)
        self.prefix = gpus.prefix

    def start(self, *command, **options):
        return super().start(*self.prefix, *command, **options)


def recorded_us(daemon, seconds):
    """The CPU of a whole recording, with its client and its storing; that of its polling thread; and its polls."""
    name, before_us = f"r{time.monotonic_ns()}", daemon.cpu_us()
    threads = f"for task in /proc/{daemon.daemon.pid}/task/*; do echo $(cat $task/comm $task/schedstat); done"
    output = daemon.ctl("record", "--name", name, "--sources", "gpu", "--gpu-frequency", HZ,
                        *(word for group, _, number in COUNTERS for word in ("--gpu-counter", f"{group}:{number}")),
                        "--", "sh", "-c", f"sleep {seconds}; {threads}")
    polling_us = max(int(line.split()[1]) for line in output.splitlines() if line.startswith("profd-gpu ")) / 1e3
    spent_us = daemon.cpu_us() - before_us
    points = daemon.ctl("counters", f'gpu_counter{{recording="{name}",event="CP:2"}}', "--points", "--format", "json")
    return spent_us, polling_us, len(json.loads(points)["rows"])


def gpu_poll(options, scratch):
    """
    The control only wakes as often and makes the same READ. What a recording costs to start and to end is taken out
    with a brief one.
    """
    gpus = Gpus(scratch / "gpus", build_fakes(scratch / "built"))
    gpus.add_adreno()
    gpus.plan({"frozen": 1})
    run("gcc", "-O2", ROOT / "tests/bench/poller.c", "-o", scratch / "poller")
    wholes, pollings, controls = [], [], []
    for _ in range(options.rounds):
        with Group() as scope, ShimmedProfd(scratch, gpus, scope) as daemon:
            recorded_us(daemon, 0.2)
            brief_us, brief_polling_us, brief_polls = recorded_us(daemon, 0.2)
            long_us, long_polling_us, long_polls = recorded_us(daemon, 0.2 + options.seconds)
        wholes.append((long_us - brief_us) / (long_polls - brief_polls))
        pollings.append((long_polling_us - brief_polling_us) / (long_polls - brief_polls))
        controls.append(float(run(*gpus.prefix, scratch / "poller", HZ * options.seconds,
                                  *(word for _, *pair in COUNTERS for word in pair))))
    own, own_polling = ([part - control for part, control in zip(parts, controls)] for parts in (wholes, pollings))
    yield f"A poll of {len(COUNTERS)} GPU counters at 1 kHz, stored", spread(own, 1, " µs"), "20 µs"
    yield "  of which in the polling thread", spread(own_polling, 1, " µs"), ""
    yield "  left out: the wakeup and the driver's call", spread(controls, 1, " µs"), ""
