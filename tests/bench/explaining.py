"""Whether explain names planted incidents, stays silent in calm ranges, and how fast it is."""
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from fleet import INCIDENTS, NEED_GUEST
from rig import BUILD, ROOT, run, spread

FLEET = Path(__file__).with_name("fleet.py")
INCIDENT_SECONDS = 20
BASE_SECONDS = 130
CALM_FLEETS, CALM_RANGES = 4, 100
DAY_START_S = 1798156800

GUEST_SCRIPT = """#!/bin/bash
set -e
mount -t cgroup2 none /sys/fs/cgroup
echo +cpu +memory > /sys/fs/cgroup/cgroup.subtree_control
ip link set lo up
{command}
"""


def fleet_command(folder, seed, calm_seconds, planted):
    return [str(word) for word in (sys.executable, "-B", FLEET, folder, seed, calm_seconds, INCIDENT_SECONDS,
                                   *(f"{name}:{size}" for name, size in planted))]


def run_fleets(commands):
    """Side by side. Each has its own CPU where there are enough, since one's incidents are another's neighbours."""
    cpus = sorted(os.sched_getaffinity(0))
    running = [subprocess.Popen(["taskset", "-c", str(cpus[index % len(cpus)]), *command])
               for index, command in enumerate(commands) if not Path(command[3], "truth.json").exists()]
    if any([process.wait() for process in running]):
        raise RuntimeError("a fleet has failed")


def run_fleet_in_guest(folder, seed, planted):
    if (folder / "truth.json").exists():
        return
    folder.mkdir(exist_ok=True)
    command = " ".join(fleet_command("/out", seed, BASE_SECONDS, planted))
    (folder / "fleet.sh").write_text(GUEST_SCRIPT.format(command=command))
    run(ROOT / "tests/guest/guest.sh", "plain", folder, "fleet.sh", env={**os.environ, "GUEST_TIMEOUT": "900"})


def findings(folder, start, end):
    return json.loads(run(BUILD / "profctl", "--db", folder / "store", "explain", "--since", f"{start:.3f}", "--until",
                          f"{end:.3f}", "--json"))["findings"]


def kept_folder(options, scratch):
    """With --history, the stores stay, and later runs only judge them again."""
    folder = (options.history or scratch) / f"fleets-{options.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def explain_incidents(options, scratch):
    folder, generator = kept_folder(options, scratch), random.Random(options.seed)
    planted = [(name, size) for name, (_, sizes, *_) in INCIDENTS.items() for size in sizes]
    generator.shuffle(planted)
    on_host = [incident for incident in planted if incident[0] not in NEED_GUEST]
    run_fleets([fleet_command(folder / f"host{half}", generator.randrange(10**6), BASE_SECONDS, on_host[half::2])
                for half in range(2)])
    run_fleet_in_guest(folder / "guest", generator.randrange(10**6), [each for each in planted if each not in on_host])

    misses = []
    for part in ("host0", "host1", "guest"):
        for truth in json.loads((folder / part / "truth.json").read_text())["incidents"]:
            first, *_ = findings(folder / part, truth["start"], truth["end"]) or [{}]
            if any(first.get(key) != truth[key] for key in ("service_name", "kind", "function")):
                misses.append((f"  missed: {truth['name']} of size {truth['size']}",
                               first.get("summary", "nothing"), ""))
    right = len(planted) - len(misses)
    yield "Incidents that the first finding names", f"{right} of {len(planted)}, {right / len(planted):.0%}", "90%"
    yield from misses


def explain_calm(options, scratch):
    folder, generator = kept_folder(options, scratch), random.Random(-options.seed - 1)
    each = CALM_RANGES // CALM_FLEETS
    parts = [folder / f"calm{index}" for index in range(CALM_FLEETS)]
    run_fleets([fleet_command(part, generator.randrange(10**6), (each + 2) * INCIDENT_SECONDS, []) for part in parts])
    found = []
    for part in parts:
        first = (json.loads((part / "truth.json").read_text())["calm_start"] // INCIDENT_SECONDS + 1) * INCIDENT_SECONDS
        for index in range(each):
            start = first + index * INCIDENT_SECONDS
            found += findings(part, start + 0.1, start + INCIDENT_SECONDS - 0.1)[:1]
    yield f"Calm ranges of {INCIDENT_SECONDS} s with a finding", f"{len(found)} of {CALM_RANGES}", "2"
    yield from (("  found", finding["summary"], "") for finding in found)


def large_day(options, scratch):
    store = (options.history or scratch) / "large-day"
    if not store.exists():
        store.mkdir(parents=True)
        run(BUILD / "tests/generate_history", store, f"start_s={DAY_START_S}", "seconds=86400", "cpus=64",
            "stacks=300000", "fleet=1")
    return store


def explain_speed(options, scratch):
    store = large_day(options, scratch)
    day = "--since", DAY_START_S, "--until", DAY_START_S + 86400
    for measure, arguments in (("explain of a day with 64 CPUs and 300 services", day),
                               ("  of one time in it", [DAY_START_S + 12 * 3600 + 720])):
        times = []
        for _ in range(options.rounds + 2):
            start = time.monotonic()
            answer = json.loads(run(BUILD / "profctl", "--db", store, "explain", *arguments, "--json"))
            times.append(1000 * (time.monotonic() - start))
        yield measure, f"{spread(times, 0, ' ms')}, {len(answer['findings'])} findings", "1,000 ms"
