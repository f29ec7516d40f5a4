"""Whole-system runs, and whatever changes a machine."""
import json
import re

import pytest

from harness import EMULATED, ROOT, needs_root, second_try

pytestmark = needs_root
on_one_kernel = pytest.mark.parametrize("machine", ["6.1"], indirect=True)


@second_try(EMULATED)
def test_the_unit_profiles_the_whole_system_and_names_the_busy_service(service):
    assert re.search(r'GROUP\n.*% +unit="busy.service"\n', service.text("by-unit.txt"))
    busy = service.profile("busy")
    assert list(busy.groups()) == [("busy",)]
    assert busy.share("main", "read_request", "parse") == pytest.approx(0.5, abs=0.15)
    assert busy.count("do_syscall_64_[k]") + service.profile("all").count("do_syscall_64_[k]") > 0
    units = service.profile("all").groups()
    assert max(units.keys() - {("profd.service",)}, key=units.get) == ("busy.service",)


def test_the_unit_lacks_nothing_and_serves_its_group(service):
    assert service.json("status")["problems"] == []
    assert re.search(r'profd_cpu_seconds_total{service_name="busy"} [1-9]', service.text("metrics.txt"))
    assert service.text("socket.txt") == "root:profd 660\n"


def test_doctor_can_check_everything_within_the_unit(service):
    results = {row["check"]: row["result"] for row in service.json("doctor") if row["check"] != "symbols"}
    assert results == dict.fromkeys(["service", "kernel", "privileges", "store"], "ok"), service.text("doctor.json")


def test_the_unit_times_a_function_in_any_process_of_the_system(service):
    assert [(row["comm"], row["count"]) for row in service.json("spans")["rows"]] == [("probed", 25)]


def test_the_package_starts_a_confined_service_that_others_cannot_use(service):
    assert service.text("enabled.txt").split() == ["enabled"] * 2 + ["active"] * 2
    process = dict(line.split(":\t") for line in service.text("process.txt").splitlines())
    assert (process["Seccomp"], process["NoNewPrivs"], bin(int(process["CapEff"], 16)).count("1")) == ("2", "1", 10)
    assert service.text("limits.txt").split() == [str(16 << 30), "800000", "100000", "WatchdogUSec=2min"]
    assert "group profd" in service.text("outsider.txt") and "only root" in service.text("member-record.txt")


def test_the_manual_gives_the_units_exposure_and_a_reason_for_each_part(service):
    manual = (ROOT / "docs/security.md").read_text()
    report = service.text("security.txt")
    assert "scores it " + re.search(r"Overall exposure level for profd.service: (\S+)", report)[1] in manual
    exposed = re.findall(r"^[-✗] (\w+=)", report, re.MULTILINE)
    assert len(exposed) > 10 and [name for name in exposed if f"`{name}" not in manual] == []


def test_systemctl_reloads_the_unit_and_reports_a_bad_config(service):
    assert service.json("status")["gateway"]["address"] == "127.0.0.1:80"
    status = service.json("bad-reload")
    assert status["pid"] == service.json("status")["pid"] and status["reloads"] == {"applied": 1, "failed": 1}
    assert "unknown key 'frequncy'" in status["problems"][0]


def test_the_unit_survives_sigkill_stops_cleanly_and_logs_to_the_journal(service):
    assert service.profile("after-kill").samples >= service.profile("busy").samples
    entries = [json.loads(line) for line in service.text("journal.json").splitlines()]
    logged = [(entry["PRIORITY"], entry["MESSAGE"][:19]) for entry in entries if entry["_TRANSPORT"] == "stdout"]
    assert {line for line in logged if line[0] != "6"} == {("3", "/etc/profd/profd.co"), ("3", "the config was not ")}
    assert [text for priority, text in logged if priority == "6"] == \
        ["sampling its scope ", "serving HTTP on 127", "sampling the whole ", "reloaded the config",
         *["sampling its scope ", "stopping on SIGTERM"] * 2]
    assert [entry["UNIT_RESULT"] for entry in entries if "UNIT_RESULT" in entry] == ["signal"]


def test_an_upgrade_restarts_the_service_and_keeps_the_config_the_history_and_recordings(service):
    status = service.json("upgraded")
    assert status["pid"] != service.json("restarted")["pid"]
    assert (status["scope"]["cgroups"], status["problems"]) == (["/empty"], [])
    assert service.profile("busy-upgraded").samples == service.profile("after-kill").samples > 0
    assert service.json("spans-upgraded")["rows"] == service.json("spans")["rows"]


def test_removing_the_package_keeps_only_config_and_data_and_purging_keeps_nothing(service):
    # Debian remembers until the purge which units were enabled.
    kept = [path for path in service.text("removed.txt").split() if not re.match("/(etc|var/lib)/systemd/", path)]
    assert sorted(kept) == ["/etc/profd", "/etc/profd/profd.conf", "/var/lib/profd"]
    assert service.text("purged.txt") == ""


@second_try(EMULATED)
def test_a_cpu_is_sampled_whenever_it_is_online(machine):
    counts = [machine.json(f"{name}.status")["sources"][0]["cpus"] for name in ("offline", "came", "went", "returned")]
    assert counts == [1, 2, 1, 2]
    machine.check_workload("came")
    machine.check_workload("returned")


@second_try(EMULATED)
def test_the_walker_loads_and_makes_a_large_frame_whole(machine):
    assert machine.profile("large").share("main", "large", "leaf") > 0.5
    assert machine.json("walker.status")["walker"]["samples"] > 50


def test_the_kernel_lets_python_frames_be_read(machine):
    profile = machine.profile("python")
    assert profile.whole("routes.main", "routes.packing", "routes.pack") > 20, profile
    assert not [problem for problem in machine.json("walker.status")["problems"] if "refuses" in problem]


def test_probes_follow_descendants_and_see_the_heap_without_a_mounted_tracefs(machine):
    spans = machine.json("spans")
    assert sorted(row["count"] for row in spans["rows"]) == [10] * 9 + [200, 200, 1200], machine.text("probed.txt")
    assert spans["lost"] == 0
    assert machine.profile("heap").value("every_kind") == 2035


@on_one_kernel
@second_try(EMULATED)
def test_cgroup_v1_gives_labels_and_a_scope_on_it_names_the_fix(machine):
    assert ("/old.service",) in machine.check_workload("v1").groups()
    assert re.search("cgroup v1.*--pid", machine.text("v1-scope.txt"))


def gap_seconds(guest):
    return [(gap["end_ns"] - gap["start_ns"]) / 1e9 for gap in guest.json("everything")["gaps"]]


@on_one_kernel
@second_try(EMULATED)
def test_clock_steps_lose_and_double_nothing_and_a_step_forwards_is_a_gap(machine):
    machine.check_workload("backwards")
    machine.check_workload("forwards")
    assert 0 <= machine.profile("everything").samples - machine.json("end.status")["samples"] < 100
    assert any(7000 < length < 7300 for length in gap_seconds(machine)), gap_seconds(machine)


@second_try(EMULATED)
def test_a_suspend_is_a_gap_and_every_cpu_is_sampled_after_it(suspended):
    suspended.check_workload("split")
    suspended.check_workload("resumed")
    assert any(3 < length < 9 for length in gap_seconds(suspended)), gap_seconds(suspended)


def test_a_module_loaded_later_has_names(machine):
    assert machine.profile("module").count("do_test_[k]") > 10


@on_one_kernel
@second_try(EMULATED)
def test_with_hidden_kernel_addresses_the_rest_works_and_status_names_the_fix(machine):
    machine.check_workload("unnamed")
    assert {frame for stack, _ in machine.profile("hidden").stacks for frame in stack
            if frame.endswith("_[k]")} == {"[kernel]_[k]"}
    assert "kernel.kptr_restrict" in machine.text("hidden.txt")


@second_try(EMULATED)
def test_a_timer_on_an_idle_machine_wakes_it_from_idle_and_every_wakeup_is_counted(waiter):
    ticker = waiter.profile("ticker")
    pid = max(ticker.totals(), key=ticker.totals().get)[0]
    counts = {labels[1:]: count for labels, count in ticker.totals().items() if labels[0] == pid}
    assert sum(counts.values()) == pytest.approx(int(waiter.text("ticker.count")), abs=1)
    assert counts["timer", "hrtimer_wakeup", "true"] > 0.85 * sum(counts.values())
    assert ticker.value("tick", "sleep_until") > 0.95 * ticker.total
    # Of the whole machine. A waker can be overtaken by its thread, which then runs and blocks once more unannounced.
    assert ticker.data["lost_by_reason"].get("unseen", 0) <= 2
    assert waiter.json("ticker-report")["rows"][0]["timer_per_s"] == pytest.approx(100, abs=5)


@second_try(EMULATED)
def test_threads_that_share_a_cpu_never_wake_it_from_idle(waiter):
    pong = waiter.profile("pong")
    assert pong.total == pytest.approx(int(waiter.text("pingpong.count").split()[0]), abs=1)
    assert pong.totals()["false",] > 0.99 * pong.total > 500


def test_wakers_and_armed_timers_have_their_stacks(waiter):
    wakers, timers = waiter.profile("wakers"), waiter.profile("timers")
    assert wakers.value("produce", "send_by_pipe") > 40 and wakers.value("produce", "send_by_futex") > 40
    assert timers.value("arm_periodic") > 100 and timers.value("arm_once") > 0  # about 9 are sampled
    assert not any(re.search("bpf|trace|kprobe", frame) for stack, _ in wakers.stacks + timers.stacks
                   for frame in stack)


@second_try(EMULATED)
def test_a_devices_wakeups_belong_to_its_interrupt(waiter):
    reader = waiter.profile("reader")
    (cause, waker), count = max(reader.totals().items(), key=lambda item: item[1])
    # Of the 100 reads, only those wait that the host has not answered by then, which may be few.
    assert cause == "irq" and waker.startswith("virtio"), reader.totals()
    # The kernel's count also has the exit, and the waits for the loader's file before exec has renamed the process.
    switches = int(waiter.text("reader.count"))
    assert switches - 10 <= reader.total <= switches, reader.totals()
    assert reader.value(f"[irq {waker}]", "__handle_irq_event_percpu_[k]", "vring_interrupt_[k]") > 0.8 * count
    assert not any("idle" in frame for stack, _ in reader.stacks for frame in stack)
    receiver = waiter.profile("receiver")
    assert receiver.totals()["softirq",] > 20 and receiver.value("[softirq NET_RX]") > 10


@second_try(EMULATED)
def test_waits_add_up_and_a_thread_that_stays_blocked_appears(waiter):
    offcpu = waiter.profile("offcpu")
    long_ns, brief_ns = map(int, waiter.text("sleeps.ns").split())
    assert offcpu.value("case_sleeps", "sleep_long") == pytest.approx(long_ns, rel=0.05)
    assert offcpu.value("case_sleeps", "sleep_briefly") == pytest.approx(brief_ns, rel=0.05)
    assert offcpu.value("park", "poll") > 8e9
    assert waiter.json("status")["problems"] == []


@second_try(EMULATED)
def test_threads_and_idle_time_make_up_the_whole_machine(waiter):
    shares = {row["part"]: row["share"] for row in waiter.json("tasks")["rows"]}
    assert shares["threads"] + shares["idle"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("waiter", ["6.1"], indirect=True)
@second_try(EMULATED)
def test_profd_reports_the_idle_exits_of_its_timer_and_when_quiet_adds_next_to_none(waiter):
    rates = {name: int(waiter.text(f"{name}.exits")) / seconds
             for name, seconds in {"before": 20, "loud": 4, "quiet": 30, "after": 20}.items()}
    print("idle exits a second:", rates)
    bare = (rates["before"] + rates["after"]) / 2
    assert rates["loud"] > bare + 30 and waiter.json("loud")["cost"]["idle_ticks"] > 4 * 30
    assert rates["quiet"] - bare < (rates["loud"] - bare) / 10 and waiter.json("quiet")["cost"]["idle_ticks"] == 0
    waiter.check_workload("split")
