"""The power source on fixture trees, as the kernel's documentation lays them out. Unit tests check the arithmetic."""
import os
import shutil
import subprocess
import time

import pytest

from harness import NOBODY, SANITIZED, TIMED, Daemon, Store, as_user, needs_root, run, second_try, wait_until

RAPL = "class/powercap/intel-rapl:"
CPU = "devices/system/cpu/cpu"
LAPTOP = {
    f"{RAPL}0/name": "package-0", f"{RAPL}0/energy_uj": 262143000000, f"{RAPL}0/max_energy_range_uj": 262143328850,
    f"{RAPL}0:0/name": "core", f"{RAPL}0:0/energy_uj": 1000, f"{RAPL}0:0/max_energy_range_uj": 262143328850,
    f"{RAPL}1/name": "psys", f"{RAPL}1/energy_uj": 5000,
    "class/powercap/intel-rapl-mmio:0/name": "package-0", "class/powercap/intel-rapl-mmio:0/energy_uj": 7,
    **{f"{CPU}{cpu}/{name}": value for cpu in range(4) for name, value in {
        "topology/physical_package_id": 0, "topology/core_id": cpu % 2, "cpufreq/scaling_cur_freq": 800000 * (cpu + 1),
        "cpuidle/state0/name": "C6", "cpuidle/state0/time": 0, "cpuidle/state0/usage": 0,
        "thermal_throttle/core_throttle_count": 10, "thermal_throttle/package_throttle_count": 20,
        "thermal_throttle/package_throttle_total_time_ms": 0}.items()},
    "class/thermal/thermal_zone0/type": "x86_pkg_temp", "class/thermal/thermal_zone0/temp": 71000,
    "class/thermal/thermal_zone1/type": "iwlwifi_1", "class/thermal/thermal_zone1/temp": "",
    "class/thermal/thermal_zone2/type": "acpitz", "class/thermal/thermal_zone2/temp": -273200,
    "class/hwmon/hwmon0/name": "k10temp", "class/hwmon/hwmon0/temp1_input": "45125" + "\0" * 4000,
    "class/hwmon/hwmon1/name": "nvme", "class/hwmon/hwmon1/temp1_input": 33000,
    "class/power_supply/AC/type": "Mains",
    "class/power_supply/BAT0/type": "Battery", "class/power_supply/BAT0/status": "Discharging",
    "class/power_supply/BAT0/power_now": 7500000, "class/power_supply/BAT0/capacity": 81,
    "class/power_supply/BAT1/type": "Battery", "class/power_supply/BAT1/status": "Discharging",
    "class/power_supply/BAT1/current_now": -250000, "class/power_supply/BAT1/voltage_now": 12000000,
    "class/power_supply/BAT2/type": "Battery", "class/power_supply/BAT2/status": "Charging",
    "class/power_supply/BAT2/power_now": 30000000,
    "class/power_supply/mouse/type": "Battery", "class/power_supply/mouse/scope": "Device",
    "class/power_supply/mouse/capacity": 5,
}


def write_tree(root, files):
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "new").write_text(f"{value}\n")
        (root / "new").rename(root / name)


def by_name(table):
    return {(row["counter"], *row["labels"].values()): row for row in table["rows"] if row["counter"] != "cpu_idle"}


def gained(row):
    return row["mean"] * row["measured_ns"] / 1e9


@pytest.fixture
def laptop(scratch, start_daemon, shell):
    """A daemon that has read the tree once. Its windows are long, so that only queries have it read again."""
    write_tree(scratch / "sys", LAPTOP)
    daemon = start_daemon("--pid", shell.pid, "--sources", "power", "--sysfs", scratch / "sys", "--window", "10m",
                          build=SANITIZED)
    wait_until(lambda: by_name(daemon.table("counters")))
    return daemon


def test_every_kind_of_file_becomes_a_counter_and_energy_survives_a_wrap(laptop, scratch):
    time.sleep(0.3)
    write_tree(scratch / "sys", {
        f"{RAPL}0/energy_uj": 4671150, f"{RAPL}0:0/energy_uj": 2001000, f"{RAPL}1/energy_uj": 9005000,
        **{f"{CPU}{cpu}/{name}": value for cpu in range(4) for name, value in {
            "cpuidle/state0/time": 20000 * cpu, "cpuidle/state0/usage": 25, "thermal_throttle/core_throttle_count": 13,
            "thermal_throttle/package_throttle_count": 27,
            "thermal_throttle/package_throttle_total_time_ms": 50}.items()}})
    time.sleep(0.2)
    rows = by_name(laptop.table("counters"))
    totals = {("rapl_power", "package-0"): 5, ("rapl_power", "package-0/core"): 2, ("rapl_power", "psys"): 9,
              ("idle_state", "C6"): 0.03, ("idle_state_entries", "C6"): 100, ("throttle_events", "core"): 6,
              ("throttle_events", "package"): 7, ("throttled", "package"): 0.05}
    levels = {**{("cpu_frequency", str(cpu)): 8e8 * (cpu + 1) for cpu in range(4)},
              ("temperature", "x86_pkg_temp", "thermal_zone0"): 71, ("temperature", "k10temp", "hwmon0"): 45.125,
              ("battery_power", "BAT0"): 7.5, ("battery_power", "BAT1"): 3, ("battery_charge", "BAT0"): 0.81}
    assert set(rows) == {*totals, *levels}
    assert {key: gained(rows[key]) for key in totals} == pytest.approx(totals)
    assert {key: rows[key]["mean"] for key in levels} == pytest.approx(levels)

    total = laptop.table("report", "power")["rows"][0]
    assert (total["battery_watts"], total["max_celsius"], total["impact"], total["cpus"]) == (10.5, 71, None, None)
    assert 0 < total["package_watts"] <= rows["rapl_power", "package-0"]["mean"]
    assert "rapl_power, idle_state" in laptop.ctl("status").stdout


def test_a_file_that_goes_missing_or_is_reset_leaves_a_hole_and_no_zero(laptop, scratch):
    shutil.rmtree(scratch / "sys/class/thermal/thermal_zone0")
    write_tree(scratch / "sys", {f"{RAPL}1/energy_uj": 0, "class/power_supply/BAT0/power_now": "garbage"})
    time.sleep(0.5)
    rows = by_name(laptop.table("counters"))
    whole_ns = rows["battery_charge", "BAT0"]["measured_ns"]
    for key, least in {("temperature", "x86_pkg_temp", "thermal_zone0"): 71, ("battery_power", "BAT0"): 7.5,
                       ("rapl_power", "psys"): 0}.items():
        assert rows[key]["measured_ns"] < whole_ns - 4e8 and rows[key]["min"] == rows[key]["max"] == least


@needs_root
def test_without_the_hardware_the_columns_say_so(scratch, start_daemon, shell, waits):
    (scratch / "sys").mkdir()
    daemon = start_daemon("--pid", shell.pid, "--sysfs", scratch / "sys")
    shell.run(f"{waits} timer 100 1")
    columns = "package_watts", "battery_watts", "max_celsius", "throttle_events_per_s", "throttled_share"
    total = daemon.table("report", "power")["rows"][0]
    assert [total[name] for name in columns] == [None] * 5 and total["impact"] > 0
    text = daemon.ctl("report", "power")
    assert text.stdout.splitlines()[4].split()[-5:] == ["n/a"] * 5 and "n/a was not measured" in text.stderr
    assert daemon.ctl("report", "power", "--format", "csv").stdout.splitlines()[1].endswith(",,,,,")
    assert "shows no energy" in daemon.ctl("status").stdout and daemon.status()["problems"] == []


@needs_root
def test_a_default_source_that_cannot_start_is_a_problem_and_a_named_one_a_failure(scratch, start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--sysfs", scratch / "nowhere")
    status = daemon.status()
    assert [source["name"] for source in status["sources"]] == [
        "cpu", "wakeups", "offcpu", "memory", "processes", "pressure", "gpu"]
    assert "source power: cannot read" in status["problems"][0]
    assert "--sysfs" in daemon.ctl("record", "--sources", "power", "--", "true", status=1).stderr


def test_polling_needs_no_root(scratch, public_build):
    (scratch / "own").mkdir()
    (scratch / "own").chmod(0o777)
    run(public_build / "profctl", "--db", scratch / "own/power.db", "record", "--sources", "power", "--", "sleep", 0.6,
        **(as_user(NOBODY) if os.geteuid() == 0 else {}))
    points = Store(scratch / "own/power.db").table("counters", 'cpu_idle{cpu="0"}', "--points")["rows"]
    assert len(points) >= 2 and all(0 <= point["value"] <= 1 for point in points)
    assert all(one["start_ns"] + one["duration_ns"] == other["start_ns"] for one, other in zip(points, points[1:]))


@second_try(TIMED)
def test_a_busy_cpu_is_not_idle(scratch, shell):
    daemon = Daemon(scratch, "--pid", shell.pid, "--sources", "power", "--window", "1s")
    cpu = min(os.sched_getaffinity(0))
    with subprocess.Popen(["taskset", "-c", str(cpu), "sh", "-c", "while :; do :; done"]) as process:
        began = int(time.time())
        time.sleep(3.2)
        rows = daemon.table("report", "tasks", "--since", began + 2)["rows"]
        process.kill()
    daemon.stop()
    assert next(row for row in rows if row["cpu"] == cpu)["idle_share"] < 0.03
