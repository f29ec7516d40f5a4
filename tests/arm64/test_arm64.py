"""The right answers are in the workloads' sources, as they are for x86-64."""
import re

import pytest

import language_workloads
from guest.test_guest import (  # noqa: F401
    test_a_devices_wakeups_belong_to_its_interrupt,
    test_a_timer_on_an_idle_machine_wakes_it_from_idle_and_every_wakeup_is_counted,
    test_threads_and_idle_time_make_up_the_whole_machine,
    test_threads_that_share_a_cpu_never_wake_it_from_idle,
    test_waits_add_up_and_a_thread_that_stays_blocked_appears,
    test_wakers_and_armed_timers_have_their_stacks,
)
from guest.test_incidents import (  # noqa: F401
    test_a_cpu_limit_is_not_taken_for_a_neighbour,
    test_a_lock_names_its_holder,
    test_a_slow_upstream_names_its_address_and_its_service,
    test_a_ticker_beside_the_ping_pong_has_all_its_wakeups,
    test_switches_are_sampled_only_beside_the_ping_pong_and_nothing_is_amiss,
)
from guest.test_memory import (  # noqa: F401
    test_a_size_is_that_of_proc,
    test_a_victim_in_huge_pages_has_its_size_and_its_function,
    test_an_oom_kill_has_its_victim_and_its_limit_and_no_other_kill_is_one,
)
from stacks.test_go import INLINED, MAIN
from stacks.test_java import wrong_callers

MOSTLY = 0.9
BUILDS = ["plain", "signed", "untabled", "untabled-signed"]


def test_the_cpu_signs_return_addresses_and_nothing_is_amiss(stacks):
    assert "paca" in stacks.text("features.txt").split()
    assert stacks.json("status")["problems"] == []


def test_time_and_its_split(stacks):
    profile = stacks.profile("split")
    assert profile.value("main") / 1e9 == pytest.approx(3, rel=0.1)
    assert not any(frame.startswith("$") for stack, _ in profile.stacks for frame in stack)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("path", [["leaves", "frameless"], ["deep", *["recurse"] * 1000, "leaf"], ["realigned", "leaf"],
                                  ["ends_in_call", "never_returns", "leaf"]], ids=lambda path: path[0])
def test_leaves_and_other_frames_have_their_callers(stacks, build, path):
    profile = stacks.profile(f"{build}.{path[0]}")
    if (build, path[0]) == ("untabled-signed", "ends_in_call"):  # no table, no frame pointer, and no return to go by
        assert profile.count("[truncated]", "never_returns", "leaf") == profile.count("leaf") > 100, profile
    else:
        assert profile.whole("main", *path) == profile.count(path[-1]) > 100, profile


@pytest.mark.parametrize("case", [*(f"{build}.signalled" for build in BUILDS), "alternate"])
def test_a_signal_handler_continues_into_the_interrupted_code(stacks, case):
    profile = stacks.profile(case)
    assert profile.whole("main", "signalled", "interrupted", "raise") > MOSTLY * profile.count("handler", "leaf") > 100


@pytest.mark.parametrize("case, path", [
    ("plain.plt", ["plt", "getpgrp@plt"]), ("signed.plt", ["plt", "getpgrp@plt"]), ("large", ["large", "leaf"]),
    ("generated", ["generated", "[anon]"]), ("system_calls", ["system_calls", "getppid"]), ("lazy", ["library_calls"]),
    ("vdso", ["vdso", "clock_gettime"]), ("vforks", ["vforks", "vfork_once", "vfork"]),
    ("threads", ["threads", "start_thread_once", "pthread_create"])])
def test_special_frames(stacks, case, path):
    profile = stacks.profile(case)
    assert profile.whole("main", *path) > MOSTLY * profile.count(path[-1]) > 10, profile
    assert profile.data["whole"] > 0.97, profile


def test_kernel_frames_and_the_walker(stacks):
    assert stacks.profile("system_calls").count("el0_svc_[k]") > 20
    assert stacks.json("status")["walker"]["samples"] > 200


def test_python(runtimes):
    assert runtimes.profile("python").whole("routes.main", "routes.packing", "routes.pack") > 100
    assert runtimes.json("status")["problems"] == []


def test_go_is_whole_on_a_goroutines_stack_and_in_c_and_truncated_past_other_switches(runtimes):
    profile = runtimes.profile("go")
    preempted = profile.count("main.leaf", "__kernel_rt_sigreturn")
    assert profile.whole(*MAIN, *INLINED) >= profile.count("main.leaf") - preempted > 200, profile
    switches = runtimes.profile("go_switches")
    assert switches.count("[truncated]", "runtime.systemstack") > 0, switches
    into_c = ("main.toC", "main._Cfunc_c_outer", "runtime.cgocall", "runtime.asmcgocall")
    assert switches.whole(*MAIN, *into_c) > 50, switches
    assert switches.count("main.main") == switches.whole(*MAIN) > 0


def test_java(runtimes):
    profile = runtimes.profile("java")
    assert profile.data["whole"] > 0.95 and wrong_callers(profile) == {}, profile
    assert profile.whole("call_stub", "Routes.main", "Routes.mixed", "Routes.pure", "Routes.heavy") > 50
    assert profile.whole("Routes.mixed", *["Routes.descend"] * 40) > 0.9 * profile.count("Routes.descend") > 20


@pytest.mark.parametrize("language", language_workloads.SCRIPTS)
def test_perl_php_and_ruby(scripts, language):
    profile, routes = scripts.profile(language), language_workloads.SCRIPTS[language]
    assert language_workloads.wrong_callers(profile.stacks, routes.callers()) == {}, profile
    assert min(profile.whole(*routes.mixed, *path, routes.spin) for path in routes.spun) > 10, profile


def test_the_units(probes):
    assert probes.text("failed.txt") == "", probes.text("units.txt")
    assert len(re.findall("PASSED", probes.text("units.txt"))) > 10


def counts(probes, name):
    return {row["name"]: row["count"] for row in probes.json(f"{name}.spans")["rows"]}


@pytest.mark.parametrize("program", ["probed", "probed-signed"])
def test_calls_are_counted_through_recursion_with_their_callers(probes, program):
    assert counts(probes, program) == {"leaf": 1200, "descend": 60, "branch": 10}
    calls = probes.profile(program)
    assert calls.value("main") + calls.value("descend_often") == calls.total, calls
    descend, = (row for row in probes.json(f"{program}.spans")["rows"] if row["name"] == "descend")
    assert descend["outermost_ns"] < 0.6 * descend["sum_ns"]


def test_exceptions_and_marks(probes):
    assert probes.text("thrown.out") == "26 3825 100\n"
    assert counts(probes, "thrown") == {"robot::check": 75, "robot::relay": 75, "relay": 100}
    assert all(row["outermost_ns"] == row["sum_ns"] for row in probes.json("thrown.spans")["rows"])
    assert counts(probes, "marks") == {"plan route": 30, "wait": 10}


def test_the_heap(probes):
    assert probes.profile("heap").value("every_kind") == 2035
    assert probes.profile("new").value("make_objects") == 4360


def test_ros2_callbacks(probes):
    assert counts(probes, "ros2") == {"/reset": 3, "/arm/scan": 1000, "timer 5ms": 20}
