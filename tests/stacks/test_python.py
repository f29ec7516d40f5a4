"""Unmodified CPython gives the functions, lines and callers that the workload is known to have."""
import collections
import shutil
from pathlib import Path

import pytest

from harness import BUILD, SAMPLED, SANITIZED, WORKLOADS, Store, needs_root, run, second_try, selector, wait_until

pytestmark = needs_root
DEBIAN = Path("/usr/bin/python3")
ROUTES = WORKLOADS / "routes.py"
CONTEXTS = WORKLOADS / "contexts.py"
GENERATOR = WORKLOADS / "generator.py"
MAIN = ("routes.<module>", "routes.main")


@pytest.fixture(params=["debian", "3.9", "3.10", "3.12", "3.13", "3.14", "3.14t", "shared"])
def python(request):
    """Debian's is static, stripped and built with profiles; pyenv's are shared libraries."""
    found = {"debian": [DEBIAN], "shared": sorted(Path.home().glob(".pyenv/versions/3.1[0-4].*/bin/python3"))[-1:]} \
        .get(request.param, BUILD.glob(f"runtimes/python{request.param}/bin/python3"))
    return next(iter(found), None) or pytest.skip("it is not installed; make runtimes fetches most")


def only_python(profile):
    """Without the native frames, and without classes' names, which are known from 3.11 on."""
    kept = ("routes.", "<string>.", "[")
    profile.stacks = [([frame.replace("Shape.", "") for frame in frames if frame.startswith(kept)] or ["native"], count)
                      for frames, count in profile.stacks]
    return profile


def line_with(text):
    return next(number for number, line in enumerate(ROUTES.read_text().splitlines(), 1) if text in line)


@second_try(SAMPLED)
def test_every_kind_of_call_with_its_lines_and_native_frames(store, python):
    profile = store.record(python, ROUTES, "all_kinds", 1.2)
    assert profile.data["whole"] > 0.99, profile
    in_zlib = [(frames, count) for frames, count in profile.stacks if "deflate" in frames and "routes.main" in frames]
    assert sum(count for _, count in in_zlib) > 10
    assert all([frame for frame in frames[:frames.index("deflate")] if "routes." in frame][-1] == "routes.pack"
               for frames, _ in in_zlib)
    assert sum(count for frames, count in profile.stacks
               if "routes.main" in frames and "_PyEval_EvalFrameDefault" in frames) < 0.02 * profile.samples

    only_python(profile)
    assert profile.share(*MAIN) > 0.8, profile
    routes = [("kinds", name) for name in ("__init__", "area", "produce", "compare", "größe", "大小")]
    routes += [("pure", "light"), ("pure", "heavy")]
    counts = [profile.whole(*MAIN, "routes.all_kinds", *(f"routes.{name}" for name in (*route, "spin")))
              for route in routes]
    assert min(counts) > 40 and sum(counts) == profile.count("routes.spin"), profile
    assert counts[-1] / counts[-2] == pytest.approx(3, rel=0.3)
    lines = only_python(store.query(store.selector, "--lines"))
    assert lines.count(f"routes.heavy routes.py:{line_with('the heavy line')}") >= counts[-1]


def test_every_thread(store):
    profile = only_python(store.record(DEBIAN, ROUTES, "threads", 0.6))
    for name in "light", "heavy", "pack":
        assert profile.whole("routes.in_thread", f"routes.{name}") == profile.count(f"routes.{name}") > 20, profile
    assert profile.count("routes.threads", "routes.in_thread") == 0


def test_code_that_takes_the_address_of_other_code_gets_its_own_name(store):
    profile = only_python(store.record(DEBIAN, ROUTES, "remade", 0.6))
    assert profile.count("<string>.made_a", "routes.light") == profile.count("routes.light") > 200, profile
    assert profile.count("<string>.made_b", "routes.größe") == profile.count("routes.größe") > 200


@second_try(SAMPLED)
def test_deep_recursion_is_whole_and_past_the_limit_is_marked(store):
    deep = store.record(DEBIAN, ROUTES, "deep", 0.5)
    assert deep.whole("routes.deep", *["routes.descend"] * 301, "routes.spin") > 0.98 * deep.count("routes.spin") > 300
    endless = store.record(DEBIAN, ROUTES, "endless", 0.5)
    assert endless.whole("routes.spin") == 0 and endless.count("routes.descend", "routes.spin") > 300


VIEWS = """
import time

def index():
    end = time.thread_time() + {seconds}
    while time.thread_time() < end:
        for _ in range(2000):
            pass
"""


@second_try(SAMPLED)
def test_files_of_one_name_in_different_packages_have_different_functions(store, python, scratch):
    """The folders have no __init__.py. One module has so many globals that their table has wider indices."""
    seconds = {"warm": 0.2, "orders.views": 0.05, "users.views": 0.15, "orders.api.views": 0.1, "users.api.views": 0.05}
    for module, spent in seconds.items():
        path = scratch / f"{module.replace('.', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        padding = "".join(f"name{number} = 0\n" for number in range(400 if module == "users.api.views" else 0))
        path.write_text(VIEWS.format(seconds=spent) + padding)
    (scratch / "serve.py").write_text("".join(f"import {module}\n{module}.index()\n" for module in seconds))
    profile = store.record(python, scratch / "serve.py")
    del seconds["warm"]
    found = {module: profile.value(f"{module}.index") / 1e9 for module in seconds}
    assert found == pytest.approx(seconds, rel=0.35), profile


each_way_of_linking_frames = pytest.mark.parametrize("python", ["3.9", "3.10", "debian", "3.13"], indirect=True)


def routes_to(profile, function):
    """The Python functions of the stacks that have this one, with their marks; and how many samples each has."""
    routes = collections.Counter()
    for frames, count in profile.stacks:
        if function in frames:
            kept = [frame for frame in frames if frame.startswith(("contexts.", "inner.", "[truncated]"))]
            routes[";".join(frame.rpartition(".")[2] for frame in kept)] += count
    return routes


def calls_the_interpreter(profile, function):
    """Samples in which a function that calls no Python seems to."""
    return sum(count for frames, count in profile.stacks
               if function in frames and "_PyEval_EvalFrameDefault" in frames[frames.index(function):])


def require_greenlet(python):
    if python != DEBIAN and run(python, "-c", "import greenlet", status=None).returncode:
        pytest.skip("this Python has no greenlet")


@each_way_of_linking_frames
def test_a_greenlet_has_its_own_frames_and_no_callers_from_another(store, python):
    require_greenlet(python)
    profile = store.record(python, CONTEXTS, "greenlets", 0.32)
    child, parent = routes_to(profile, "contexts.in_child"), routes_to(profile, "contexts.in_parent")
    assert child["child;as_key;in_child;spin"] > max(0.95 * child.total(), 80), profile
    assert parent["<module>;greenlets;take_turns;in_parent;spin"] > max(0.95 * parent.total(), 80), profile
    assert calls_the_interpreter(profile, "contexts.in_child") == 0, profile
    assert not any("_PyEval_EvalFrameDefault" in frames[:frames.index("contexts.child")]
                   for frames, _ in profile.stacks if "contexts.child" in frames), profile


@second_try(SAMPLED)
def test_gevent_s_greenlets_and_its_hub_are_whole(store):
    profile = store.record(DEBIAN, CONTEXTS, "with_gevent", 1)
    assert profile.data["whole"] > 0.97 and profile.whole("contexts.serve", "contexts.spin") > 200, profile
    assert profile.whole("gevent.hub.Hub.run") > 0 and profile.count("contexts.with_gevent", "contexts.serve") == 0


@pytest.mark.parametrize("python", ["3.12", "3.13", "3.14"], indirect=True)
@second_try(SAMPLED)
def test_the_trampolines_of_x_perf_change_nothing(store, python, scratch):
    pid = scratch / "pid"
    profile = store.record("sh", "-c", f'echo $$ >{pid}; exec "$@"', "-", python, "-X", "perf", ROUTES, "pure", 0.8)
    Path(f"/tmp/perf-{int(pid.read_text())}.map").unlink()
    assert profile.data["whole"] > 0.99 and not any("py::" in "".join(frames) for frames, _ in profile.stacks), profile
    assert only_python(profile).share(*MAIN, "routes.pure", "routes.heavy", "routes.spin") > 0.55, profile


def minor_of(python):
    return int(run(python, "-c", "import sys; print(sys.version_info.minor)").stdout)


@each_way_of_linking_frames
def test_a_subinterpreter_s_frames_follow_those_of_the_main_one(store, python):
    """Its function spins for 300 samples. Python 3.9 cannot tell which of the two has called the other."""
    profile = store.record(python, CONTEXTS, "subinterpreter", 0.3)
    if minor_of(python) >= 10:
        inner = routes_to(profile, "inner.in_inner")
        assert inner["<module>;subinterpreter;launch;in_inner"] == inner.total() > 200, profile
        assert calls_the_interpreter(profile, "inner.in_inner") == 0, profile
    else:
        assert profile.count("contexts.launch") < 100 and profile.count("_PyEval_EvalFrameDefault") > 200, profile


def test_a_callback_from_a_subinterpreter_is_not_shown_as_one_from_the_main_one(store):
    profile = store.record(DEBIAN, CONTEXTS, "called_back", 0.3)
    routes = routes_to(profile, "contexts.called_back.<locals>.<lambda>")
    assert routes["[truncated];<lambda>;spin"] > max(0.95 * routes.total(), 200), profile


@pytest.mark.parametrize("python", ["3.12"], indirect=True)
def test_a_destructor_that_runs_as_its_owner_returns_to_c(store, python):
    profile = store.record(python, CONTEXTS, "destructors", 0.3)
    destructor = "contexts.Doomed.__del__"
    assert routes_to(profile, destructor)["<module>;destructors;__del__;spin"] > 200, profile
    assert calls_the_interpreter(profile, destructor) == 0, profile


@second_try(SAMPLED)
def test_frames_that_the_kernel_has_walked_are_matched_too(start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu")

    def has_whole_stacks():
        shell.run(f"{DEBIAN} {CONTEXTS} beyond_a_copy 0.5")
        return daemon.query("cpu").whole("contexts.launch") > 100
    wait_until(has_whole_stacks)
    profile = daemon.query("cpu")
    assert daemon.status()["walker"]["samples"] > 100
    assert profile.whole("inner.in_inner") > 0.8 * profile.whole("contexts.launch"), profile


@second_try(SAMPLED)
def test_a_service_with_too_much_code_costs_no_other_its_names(start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu")

    def has_filled_the_room():
        shell.run(f"{DEBIAN} {GENERATOR} greedy bulky 1")
        return any("32 MiB" in problem for problem in daemon.status()["problems"])
    wait_until(has_filled_the_room, 60)
    shell.run(f"{DEBIAN} {GENERATOR} greedy bulky 0.5; {DEBIAN} {GENERATOR} modest modest 0.4")
    profile = daemon.query(selector("cpu", service_name="modest"))
    assert profile.count("[python]") < 0.02 * profile.samples, profile
    assert profile.count("<string>.made_modestly_0", "generator.spin") > 0.7 * profile.samples > 70, profile


@second_try(SAMPLED)
def test_a_service_that_keeps_making_functions_brings_a_bounded_number_of_names(start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu")
    shell.run(f"{DEBIAN} {GENERATOR} greedy many 1.5")
    profile = daemon.query(selector("cpu", service_name="greedy"))
    names = {frame for frames, _ in profile.stacks for frame in frames if frame.startswith("<string>.made_")}
    assert 100 < len(names) < 500
    shared = ["[python: too many names]"] * 20
    assert profile.whole("generator.many", "generator.run_chain", *shared, "generator.spin") > 0.4 * profile.samples
    assert any("program greedy" in problem for problem in daemon.status()["problems"])


@second_try(SAMPLED)
def test_waits_and_wakeups_under_the_sanitizers(scratch):
    store = Store(scratch / "store", SANITIZED)
    store.record(DEBIAN, ROUTES, "nap", 1.5, sources="cpu,offcpu,wakeups")
    for kind in "offcpu", "wakeups":
        profile = store.query(store.select(kind))
        assert profile.value(*MAIN, "routes.nap") > 0.5 * profile.total, profile


@second_try(SAMPLED)
def test_the_history_has_brief_runs_from_their_first_sample_and_blocked_threads(start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu,offcpu", "--window", "500ms", "--unwind", "copy")
    shell.run(f"{DEBIAN} {ROUTES} pure 0.3")
    shell.run(f"for i in $(seq 20); do {DEBIAN} -S {ROUTES} größe 0.001; done")
    assert daemon.query("cpu").whole(*MAIN, "routes.größe") == pytest.approx(20 * 0.01 * 499, rel=0.25)
    shell.run(f"sleep 2 | {DEBIAN} {ROUTES} parked 0.001")
    blocked = daemon.query(selector("offcpu", comm="python3"))
    assert blocked.value(*MAIN, "routes.parked") > 1.5e9, blocked


@second_try(SAMPLED)
def test_the_heap(store):
    store.add("record", "--sources", "heap", "--", DEBIAN, ROUTES, "allocate", 1)
    profile = store.query(store.select("alloc_space"))
    assert profile.value(*MAIN, "routes.allocate") > 0.5 * profile.total, profile


@second_try(SAMPLED)
def test_an_unknown_version_gives_native_frames_and_one_line(start_daemon, shell, scratch):
    program = Path(shutil.copy(DEBIAN, scratch))
    version = int(run(DEBIAN, "-c", "import sys; print(sys.hexversion)").stdout)
    address = next(int(line.split()[0], 16) for line in run("nm", "-D", program).stdout.splitlines()
                   if line.endswith(" Py_Version"))
    content = bytearray(program.read_bytes())
    at = address - (0x400000 if content[16] == 2 else 0)
    assert content[at:at + 4] == version.to_bytes(4, "little")
    content[at + 2] = 99
    program.write_bytes(content)

    daemon = start_daemon("--pid", shell.pid)
    shell.run(f"PYTHONHOME=/usr {program} {ROUTES} pure 0.5")
    profile = daemon.query("cpu")
    assert profile.share("_PyEval_EvalFrameDefault") > 0.9 and profile.count("routes.spin") == 0
    assert len([problem for problem in daemon.status()["problems"] if "is Python 3.99" in problem]) == 1
