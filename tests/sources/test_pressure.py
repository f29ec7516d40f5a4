"""The source pressure: on the kernel's own files, and on a tree that follows its documentation."""
import os
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMED, needs_root, second_try, wait_until

pytestmark = needs_root


def rows_of(daemon, kind, *flags):
    return [row for row in daemon.table("report", "pressure", *flags)["rows"] if row["kind"] == kind]


def stalled_s(path):
    return int(path.read_text().splitlines()[0].rpartition("=")[2]) / 1e6


@second_try(TIMED)
def test_a_services_stalls_are_the_kernels_own_and_a_missing_file_is_unknown(start_daemon, cgroup, named):
    if not (cgroup / "cpu.pressure").exists():
        pytest.skip("this kernel has no PSI")
    daemon = start_daemon("--cgroup", cgroup, "--window", "1s", frequency=19)
    for name in "crowded", "idle":
        (cgroup / f"{name}.service").mkdir()
    script = f"echo 0 >{cgroup}/crowded.service/cgroup.procs; {named('spin')} 1 & {named('spin')} 1; wait"
    subprocess.run(["taskset", "-c", str(min(os.sched_getaffinity(0))), "sh", "-c", script], check=True)
    time.sleep(0.1)

    report = daemon.table("report", "pressure")
    machine, service = report["rows"][:2]
    assert (machine["kind"], service["service_name"]) == ("machine", "crowded") and len(rows_of(daemon, "service")) == 1
    assert service["cpu_share"] * report["collected_ns"] / 1e9 == pytest.approx(
        stalled_s(cgroup / "crowded.service/cpu.pressure"), rel=0.05)
    assert machine["cpu_share"] > 0.1 and machine["steal_share"] >= 0
    assert (service["io_read_bytes_per_s"] is None) == (not (cgroup / "crowded.service/io.stat").exists())
    assert 'profd_pressure_cpu_ratio ' in daemon.ctl("status", "--format", "prometheus").stdout


def write(path, text):
    """In one step, since profd may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{path}.new").write_text(text)
    Path(f"{path}.new").replace(path)


def show_devices(sysfs, step):
    write(sysfs / "block/nvme0n1/stat", f"1 0 {8 + 2048 * step} 0 1 0 {4096 * step} 0 0 {100 * step} 0 0 0 0 0 0 0\n")
    for name, amount in ("eth0", 1000), ("veth1a2b", 7):
        write(sysfs / f"class/net/{name}/statistics/rx_bytes", f"{5 + amount * step}\n")
        write(sysfs / f"class/net/{name}/statistics/tx_bytes", f"{3 * amount * step}\n")


def test_disks_and_interfaces_have_what_their_files_gained(start_daemon, shell, scratch):
    sysfs = scratch / "sys"
    show_devices(sysfs, 0)
    write(sysfs / "block/sdb/stat", "0 0 0 0 0 0 0 0 0 0 0\n")
    write(sysfs / "block/sdc/stat", "garbage\n")
    daemon = start_daemon("--pid", shell.pid, "--sysfs", sysfs, "--sources", "pressure")
    wait_until(lambda: rows_of(daemon, "disk"))
    show_devices(sysfs, 1)
    time.sleep(0.3)

    totals = {(row["counter"], row["labels"].get("device")): row["mean"] * row["measured_ns"] / 1e9
              for row in daemon.table("counters", '{device!=""}')["rows"]}
    assert totals == pytest.approx({("disk_read", "nvme0n1"): 2**20, ("disk_written", "nvme0n1"): 2**21,
                                    ("disk_busy", "nvme0n1"): 0.1, ("network_received", "eth0"): 1000,
                                    ("network_sent", "eth0"): 3000})
    (disk,), (interface,) = rows_of(daemon, "disk"), rows_of(daemon, "network")
    assert disk["written_bytes_per_s"] > disk["read_bytes_per_s"] > 0 and interface["device"] == "eth0"
    assert rows_of(daemon, "service") == []
