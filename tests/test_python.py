"""Unmodified CPython gives the functions, lines and callers that the workload is known to have."""
import shutil
from pathlib import Path

import pytest

from harness import BUILD, SANITIZED, WORKLOADS, Store, needs_root, run, selector

pytestmark = needs_root
DEBIAN = Path("/usr/bin/python3")
ROUTES = WORKLOADS / "routes.py"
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


def test_deep_recursion_is_whole_and_past_the_limit_is_marked(store):
    deep = store.record(DEBIAN, ROUTES, "deep", 0.5)
    assert deep.whole("routes.deep", *["routes.descend"] * 301, "routes.spin") > 0.98 * deep.count("routes.spin") > 300
    endless = store.record(DEBIAN, ROUTES, "endless", 0.5)
    assert endless.whole("routes.spin") == 0 and endless.count("routes.descend", "routes.spin") > 300


def test_waits_and_wakeups_under_the_sanitizers(scratch):
    store = Store(scratch / "store", SANITIZED)
    store.record(DEBIAN, ROUTES, "nap", 1.5, sources="cpu,offcpu,wakeups")
    for kind in "offcpu", "wakeups":
        profile = store.query(store.select(kind))
        assert profile.value(*MAIN, "routes.nap") > 0.5 * profile.total, profile


def test_the_history_has_brief_runs_from_their_first_sample_and_blocked_threads(start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--sources", "cpu,offcpu", "--window", "500ms", "--unwind", "copy")
    shell.run(f"{DEBIAN} {ROUTES} pure 0.3")
    shell.run(f"for i in $(seq 20); do {DEBIAN} -S {ROUTES} größe 0.001; done")
    assert daemon.query("cpu").whole(*MAIN, "routes.größe") == pytest.approx(20 * 0.01 * 499, rel=0.25)
    shell.run(f"sleep 2 | {DEBIAN} {ROUTES} parked 0.001")
    blocked = daemon.query(selector("offcpu", comm="python3"))
    assert blocked.value(*MAIN, "routes.parked") > 1.5e9, blocked


def test_the_heap(store):
    store.add("record", "--sources", "heap", "--", DEBIAN, ROUTES, "allocate", 1)
    profile = store.query(store.select("alloc_space"))
    assert profile.value(*MAIN, "routes.allocate") > 0.5 * profile.total, profile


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
