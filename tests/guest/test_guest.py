"""Whole-system runs, and whatever changes a machine. Each guest boots once; the tests read what its script saved."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Profile, needs_root, run

pytestmark = needs_root
HERE = Path(__file__).parent
KERNELS = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}


class Guest:
    def __init__(self, directory, mode, script, kernel):
        self.directory = directory
        run("make", "-C", ROOT, "install", f"DESTDIR={directory}/stage")
        for name in ("split", "frames"):
            shutil.copy(BUILD / "workloads" / name, directory / "stage/usr/local/bin")
        shutil.copy(HERE / script, directory)
        result = subprocess.run([HERE / "guest.sh", mode, directory, script], capture_output=True, text=True,
                                errors="replace", env={**os.environ, "GUEST_KERNEL": kernel})
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        self.output = result.stdout

    def text(self, name):
        return (self.directory / name).read_text()

    def json(self, name):
        return json.loads(self.text(f"{name}.json"))

    def profile(self, name):
        return Profile(self.json(name))

    def check_workload(self, name):
        profile = self.profile(name)
        assert profile.seconds == pytest.approx(float(self.text(f"{name}.seconds")), rel=0.2)
        assert profile.share("main") > 0.85, profile
        return profile


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    return Guest(tmp_path_factory.mktemp("service"), "systemd", "service.sh", KERNELS["6.1"])


@pytest.fixture(scope="module", params=KERNELS)
def machine(request, tmp_path_factory):
    return Guest(tmp_path_factory.mktemp("machine"), "plain", "machine.sh", KERNELS[request.param])


@pytest.fixture(scope="module")
def suspended(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("suspend"), "plain", "suspend.sh", KERNELS["6.1"])
    for name, content in json.loads(guest.output).items():
        (guest.directory / name).write_text(json.dumps(content))
    return guest


def test_the_unit_profiles_the_whole_system_and_names_the_busy_service(service):
    assert re.search(r'GROUP\n.*% +unit="busy.service"\n', service.text("by-unit.txt"))
    busy = service.profile("busy")
    assert list(busy.groups()) == [("busy",)]
    assert busy.share("main", "read_request", "parse") == pytest.approx(0.5, abs=0.15)
    assert busy.count("do_syscall_64_[k]") + service.profile("all").count("do_syscall_64_[k]") > 0
    assert next(iter(service.profile("all").groups())) == ("busy.service",)


def test_the_unit_lacks_nothing_and_serves_its_group(service):
    assert service.json("status")["problems"] == []
    assert service.text("socket.txt") == "root:profd 660\n"


def test_the_unit_survives_sigkill_stops_cleanly_and_logs_to_the_journal(service):
    assert service.profile("after-kill").samples >= service.profile("busy").samples
    assert service.text("result.txt") == "Result=success\n"
    entries = [json.loads(line) for line in service.text("journal.json").splitlines()]
    assert [(entry["PRIORITY"], entry["MESSAGE"][:25]) for entry in entries] == \
        [("6", "sampling the whole system")] * 2 + [("6", "stopping on SIGTERM")]


def test_a_cpu_is_sampled_whenever_it_is_online(machine):
    counts = [machine.json(f"{name}.status")["sources"][0]["cpus"] for name in ("offline", "came", "went", "returned")]
    assert counts == [1, 2, 1, 2]
    machine.check_workload("came")
    machine.check_workload("returned")


def test_the_walker_loads_and_makes_a_large_frame_whole(machine):
    assert machine.profile("large").share("main", "large", "leaf") > 0.5
    assert machine.json("end.status")["walker"]["samples"] > 50


def test_cgroup_v1_gives_labels_and_a_scope_on_it_names_the_fix(machine):
    assert ("/old.service",) in machine.check_workload("v1").groups()
    assert re.search("cgroup v1.*--pid", machine.text("v1-scope.txt"))


def gap_seconds(guest):
    return [(gap["end_ns"] - gap["start_ns"]) / 1e9 for gap in guest.json("everything")["gaps"]]


def test_clock_steps_lose_and_double_nothing_and_a_step_forwards_is_a_gap(machine):
    machine.check_workload("backwards")
    machine.check_workload("forwards")
    assert 0 <= machine.profile("everything").samples - machine.json("end.status")["samples"] < 100
    assert any(7000 < length < 7300 for length in gap_seconds(machine)), gap_seconds(machine)


def test_a_suspend_is_a_gap_and_every_cpu_is_sampled_after_it(suspended):
    suspended.check_workload("split")
    suspended.check_workload("resumed")
    assert any(3 < length < 9 for length in gap_seconds(suspended)), gap_seconds(suspended)


def test_a_module_loaded_later_has_names(machine):
    assert machine.profile("module").count("do_test_[k]") > 10


def test_with_hidden_kernel_addresses_the_rest_works_and_status_names_the_fix(machine):
    machine.check_workload("unnamed")
    assert {frame for stack, _ in machine.profile("hidden").stacks for frame in stack
            if frame.endswith("_[k]")} == {"[kernel]_[k]"}
    assert "kernel.kptr_restrict" in machine.text("hidden.txt")
