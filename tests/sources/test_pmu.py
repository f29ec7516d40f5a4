"""The pmu source, live. Software events serve on every machine, and tests/guest has a stand-in for the hardware."""
import json
import os
import re
from pathlib import Path

import pytest

from harness import SAMPLED, SANITIZED, TIMED, Store, needs_root, second_try, wait_until
from test_power import write_tree

pytestmark = needs_root

UNITS = Path("/sys/bus/event_source/devices")
HAS_PMU = (UNITS / "cpu").exists() or any(UNITS.glob("*/cpus"))
MANY, FEW, NAPS = 30000, 10000, 40


class Recording:
    def __init__(self, store, *arguments):
        self.result = store.add("record", "--frequency", 999, *arguments)
        self.store, self.name = store, store.name

    def query(self, kind, *flags):
        return self.store.query(f'{kind}{{recording="{self.name}"}}', *flags)

    def report(self, *flags):
        return self.store.table("report", "pmu", f'{{recording="{self.name}"}}', *flags)

    def rows(self, kind, *flags):
        return [row for row in self.report(*flags)["rows"] if row["kind"] == kind]


@pytest.fixture(scope="module")
def faults(compile_workload):
    return compile_workload("faults.c")


def record_pair(store, faults):
    """Two processes side by side, of which the second has another name and only computes."""
    other = faults.with_name("bystander")
    if not other.exists():
        os.link(faults, other)
    recording = Recording(store, "--event", "page-faults", "--event", "context-switches", "--event",
                          "cpu-clock", "--", "sh", "-c", f"{other} 0 0 0 & {faults} {MANY} {FEW} {NAPS}; wait")
    told = sorted(map(json.loads, re.findall(r"\{.*\}", recording.result.stdout)), key=lambda one: one["faults"])
    recording.truth = dict(zip(["bystander", "faults"], told))
    return recording


@pytest.fixture
def software(store, faults):
    return record_pair(store, faults)


@second_try(SAMPLED)
def test_page_faults_land_on_the_functions_that_cause_them(software):
    profile = software.query("pmu_page_faults")
    assert profile.value("main", "touch_many") == pytest.approx(MANY, rel=0.2), profile
    assert profile.value("main", "touch_few") == pytest.approx(FEW, rel=0.5), profile
    assert profile.value("compute") < 500
    assert profile.samples < (MANY + FEW) / 4


@second_try(SAMPLED)
def test_events_that_are_sampled_together_stay_apart(software):
    switches = software.query("pmu_context_switches")
    assert switches.value("main", "nap") == pytest.approx(NAPS, rel=0.5), switches
    assert switches.value("main", "touch_many") >= MANY / 100 * 0.7
    clock = software.query("pmu_cpu_clock")
    assert clock.value("main", "compute") / 1e9 == pytest.approx(0.6, rel=0.25), clock


@second_try(TIMED)
def test_counts_for_each_process_agree_with_the_kernels(store, faults):
    """A time slice whose start the kernel hides from the hook is reported as lost, and goes to no other process.

    Only a recording that reports such a loss, and falls short, is made again.
    """
    for attempt in range(10):
        software = record_pair(store, faults)
        rows = {row["comm"]: row for row in software.rows("service", "--by", "comm")}
        assert all(rows[name]["cpu_ns"] / 1e9 < truth["seconds"] * 1.25
                   for name, truth in software.truth.items() if name in rows)
        losses = software.report()["lost_by_reason"]
        assert set(losses) <= {"unseen"}
        if not losses or all(name in rows and rows[name]["page_faults"] > truth["faults"] - 150
                             and rows[name]["cpu_ns"] / 1e9 > 0.75 * truth["seconds"]
                             for name, truth in software.truth.items()):
            break
    for name, truth in software.truth.items():
        assert rows[name]["page_faults"] == pytest.approx(truth["faults"], abs=150)
        assert rows[name]["cpu_ns"] / 1e9 == pytest.approx(truth["seconds"], rel=0.25)
    assert set(rows) <= {"faults", "bystander", "sh", "profctl", "profd"}
    assert sum(row["page_faults"] for row in software.rows("service")) == \
        pytest.approx(sum(row["page_faults"] for row in rows.values()), abs=5)


def test_processes_that_end_within_one_time_slice_are_counted_under_their_names(store, named):
    program = named("brief")
    recording = Recording(store, "--sources", "pmu", "--", "sh", "-c",
                          f"for i in $(seq 40); do {program} 0; done")
    rows = {row["comm"]: row for row in recording.rows("service", "--by", "comm")}
    assert rows["brief"]["page_faults"] > 40 * 30
    assert "unknown" not in {row["service_name"] for row in recording.rows("service")}


@pytest.mark.skipif(HAS_PMU, reason="this machine has a PMU")
def test_without_a_pmu_figures_are_unknown_and_a_hardware_event_says_why(software, store):
    assert {(row["cycles"], row["ipc"]) for row in software.rows("service")} == {(None, None)}
    result = store.ctl("record", "--event", "cycles", "--", "true", status=None)
    assert result.returncode and "cycles needs a PMU" in result.stderr and "page-faults" in result.stderr


@pytest.mark.skipif(not HAS_PMU, reason="this machine has no PMU")
@second_try(SAMPLED)
def test_cycles_land_on_the_function_that_computes(store, faults):
    recording = Recording(store, "--event", "cycles", "--", faults, 0, 0, 0)
    profile = recording.query("pmu_cycles")
    assert profile.value("main", "compute") > 0.8 * profile.total, profile
    row = recording.rows("service")[0]
    assert row["cycles"] == pytest.approx(profile.total, rel=0.4) and 0.1 < row["ipc"] < 10


@second_try(TIMED)
def test_a_service_counts_each_process_once_across_its_flushes(start_daemon, shell, faults):
    daemon = start_daemon("--pid", shell.pid, "--sources", "pmu", "--window", "1s", build=SANITIZED)
    truth = json.loads(shell.run(f"{faults} {MANY} {FEW} 0"))
    rows = daemon.table("report", "pmu", '{comm="faults"}')["rows"]
    assert [row["page_faults"] for row in rows if row["kind"] == "service"] == [pytest.approx(truth["faults"], abs=150)]


@pytest.mark.skipif((UNITS / "ibs_op").exists(), reason="this machine has IBS")
def test_ibs_on_a_machine_without_it_says_what_it_takes(scratch):
    result = Store(scratch / "store").ctl("record", "--sources", "ibs", "--", "true", status=None)
    assert result.returncode and "no IBS" in result.stderr and "AMD" in result.stderr


@pytest.mark.parametrize("events, complaint", [
    (["page-falts"], "profctl list events"),
    (["page-faults:z"], "page-faults:z"),
    (["nounit/event=1/"], "no unit nounit"),
    (["software/config=2"], "second slash"),
    (["page-faults", "PAGE-FAULTS"], "give only one"),
    ([f"page-faults:period={period}" for period in range(1, 14)], "at most 12"),
])
def test_bad_events_stop_a_recording_before_its_command(scratch, events, complaint):
    flags = [word for event in events for word in ("--event", event)]
    result = Store(scratch / "store", SANITIZED).ctl("record", *flags, "--", "touch", scratch / "ran", status=None)
    assert result.returncode and complaint in result.stderr and "Sanitizer" not in result.stderr
    assert not (scratch / "ran").exists()


def test_events_are_listed_and_searched(store):
    def listed(*words, **variables):
        result = Store(store.path, SANITIZED).ctl("list", "events", *words, "--format", "json",
                                                  env={**os.environ, **variables})
        return {row["event"]: row["kind"] for row in json.loads(result.stdout)}
    assert listed().items() >= {"cycles": "hardware", "page-faults": "software"}.items()
    assert "major-faults" in listed("major") and "cycles" not in listed("major")
    assert listed("l3_miss", LIBPFM_FORCE_PMU="skl")["skl::MEM_LOAD_RETIRED:L3_MISS"] == "hardware"


def test_uncore_events_are_scaled_and_summed_over_their_units(scratch, start_daemon, shell):
    """Each unit is really the software clock, which counts 1e9 a second and reads nothing of any task."""
    cpu = min(os.sched_getaffinity(0))
    write_tree(scratch / "sys/bus/event_source/devices", {
        **{f"uncore_imc_{number}/{name}": value for number in range(2) for name, value in {
            "type": 1, "cpumask": cpu, "format/event": "config:0-7", "events/clockticks": "event=0",
            "events/cas_count_read": "event=0", "events/cas_count_read.scale": "6.103515625e-5",
            "events/cas_count_read.unit": "MiB", "events/cas_count_write": "event=0",
            "events/cas_count_write.scale": "3.0517578125e-5", "events/cas_count_write.unit": "MiB"}.items()}})
    daemon = start_daemon("--pid", shell.pid, "--sources", "pmu", "--sysfs", scratch / "sys", "--event",
                          "uncore_imc/clockticks/", "--window", "1s", build=SANITIZED)
    rows = wait_until(lambda: [row for row in daemon.table("report", "pmu")["rows"] if row["kind"] == "uncore"])
    assert {row["event"]: row.get("per_s") or row["bytes_per_s"] for row in rows} == pytest.approx(
        {"uncore_imc/clockticks/": 2e9, "memory-reads": 2 * 64e9, "memory-writes": 2 * 32e9}, rel=0.05)
