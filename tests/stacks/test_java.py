"""An unmodified JVM gives the callers that the workload is known to have."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, SAMPLED, SANITIZED, WORKLOADS, Store, needs_root, run, second_try, selector, wait_until

pytestmark = needs_root
JAVAS = sorted({path.resolve() for pattern in ("usr/lib/jvm/*/bin/java", f"{BUILD}/runtimes/java*/bin/java"[1:])
                for path in Path("/").glob(pattern)})
CALLERS = {"squareLeaf": {"$Square.area"}, "circleLeaf": {"$Circle.area"}, "ringLeaf": {"$Ring.area"},
           "spin": {".light", ".heavy", ".descend"}, "light": {".pure"}, "heavy": {".pure"}, "area": {".shapes"},
           "descend": {".descend", ".mixed"},
           **dict.fromkeys(["pure", "shapes", "pack", "sort"], {".mixed"}), "mixed": {".main"}}


def version_of(java):
    return re.search(r'version "(\d+)', run(java, "-version").stderr)[1]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("java")
    run("javac", "--release", 11, "-d", directory, WORKLOADS / "Routes.java")
    return directory


def line_of(method, statement):
    lines = [line.strip() for line in (WORKLOADS / "Routes.java").read_text().splitlines()]
    return f"Routes.{method} Routes.java:{lines.index(statement) + 1}"


def wrong_callers(profile):
    """The samples in which one of the workload's methods has a caller that it cannot have."""
    def is_wrong(caller, callee):
        known = callee.startswith("Routes") and CALLERS.get(callee.rpartition(".")[2])
        return known and caller != "[truncated]" and caller.removeprefix("Routes") not in known
    return {tuple(frames[-6:]): count for frames, count in profile.stacks if any(map(is_wrong, frames, frames[1:]))}


@pytest.mark.parametrize("java", JAVAS, ids=version_of)
@second_try(SAMPLED)
def test_compiled_inlined_and_native_frames(store, classes, java):
    profile = store.record(java, "-cp", classes, "Routes", "mixed", 2.5)
    assert profile.data["whole"] > 0.95 and wrong_callers(profile) == {}, profile
    main = ("call_stub", "Routes.main", "Routes.mixed")
    light, heavy = (profile.whole(*main, "Routes.pure", f"Routes.{name}") for name in ("light", "heavy"))
    assert heavy / light == pytest.approx(3, rel=0.4)
    # The innermost call may be inlined, and is then not always told.
    assert profile.whole(*main, *["Routes.descend"] * 40) > 0.9 * profile.count("Routes.descend") > 20
    assert profile.count(*["Routes.descend"] * 42) == 0
    assert profile.whole(*main, *["Routes.descend"] * 41, "Routes.spin") == \
        profile.whole("Routes.descend", "Routes.spin")
    assert profile.whole(*main, "Routes.shapes") > 50
    assert profile.whole("java.util.zip.Deflater.deflateBytesBytes",
                         "Java_java_util_zip_Deflater_deflateBytesBytes") > 20
    assert store.query(store.selector, "--lines").count(line_of("pure", "heavy();")) >= \
        profile.count("Routes.pure", "Routes.heavy", "Routes.spin")


@pytest.mark.parametrize("flag", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer"])
@second_try(SAMPLED)
def test_other_ways_to_run_code(store, classes, flag):
    profile = store.record("java", flag, "-cp", classes, "Routes", "mixed", 1.5)
    assert profile.data["whole"] > 0.9 and wrong_callers(profile) == {}, profile
    assert profile.whole("Routes.main", "Routes.mixed", "Routes.pure", "Routes.heavy", "Routes.spin") > 50
    assert store.query(store.selector, "--lines").count(line_of("pure", "heavy();"),
                                                        line_of("heavy", "sink = spin(600_000);")) > 50


@second_try(SAMPLED)
def test_a_stack_of_more_than_64_kib_is_whole(store, classes):
    """An interpreted frame takes about 100 bytes."""
    profile = store.record("java", "-Xint", "-cp", classes, "Routes", "deep", 2, frequency=199)
    assert profile.whole("Routes.main", *["Routes.descend"] * 1501, "Routes.spin") > \
        0.7 * profile.count("Routes.spin") > 100


@pytest.mark.parametrize("flag", ["-Xmixed", "-Xint", "-XX:TieredStopAtLevel=1"])
@second_try(SAMPLED)
def test_a_virtual_thread_has_its_frozen_callers_and_its_carrier(store, scratch, flag):
    java = max(JAVAS, key=lambda each: int(version_of(each)))
    if int(version_of(java)) < 21:
        pytest.skip("no Java from 21 on is installed; make runtimes RUNTIMES=java21 fetches one")
    run(java.with_name("javac"), "-d", scratch, WORKLOADS / "Virtual.java")
    profile = store.record(java, flag, "-Djdk.virtualThreadScheduler.parallelism=1", "-cp", scratch, "Virtual", 2)
    stacks = [(frames, count) for frames, count in profile.stacks if "Virtual.descend" in frames]
    whole = [(frames, count) for frames, count in stacks if frames[0] != "[truncated]"]
    assert sum(count for _, count in whole) > 0.6 * profile.samples, profile
    for frames, _ in whole:
        depth = 11 if "Virtual.orders" in frames else 21
        assert "java.util.concurrent.ForkJoinWorkerThread.run" in frames and "java.lang.VirtualThread.run" in frames
        assert frames.count("Virtual.descend") == depth or "Virtual.work" not in frames, frames


@second_try(SAMPLED)
def test_a_jvm_that_runs_already_and_its_waits_under_the_sanitizers(scratch, classes):
    store = Store(scratch / "store", SANITIZED)
    with subprocess.Popen(["java", "-cp", classes, "Routes", "nap", "60"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            store.add("record", "--sources", "offcpu", "--pid", process.pid, "--duration", "1s")
        finally:
            process.kill()
    profile, woken = (store.query(store.select(kind)) for kind in ("offcpu", "runqueue"))
    nap = "Routes.main", "Routes.nap", "java.lang.Thread.sleep"
    assert profile.value(*nap) + woken.value(*nap) == pytest.approx(1e9, rel=0.1), profile
    assert profile.value(*nap) > woken.value(*nap)
    assert profile.value("java.lang.ref.Finalizer$FinalizerThread.run") == pytest.approx(1e9, rel=0.1)


def children_of(pid):
    try:
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []


def test_its_memory_is_parsed_by_a_confined_worker_that_is_replaced_if_it_dies(start_daemon, classes):
    def workers():
        return [worker for inquirer in children_of(daemon.process.pid) for worker in children_of(inquirer)]

    def named():
        return daemon.query(selector(comm="java")).whole("Routes.main", "Routes.pure")

    with subprocess.Popen(["java", "-cp", classes, "Routes", "pure", "120"], stdout=subprocess.DEVNULL) as process:
        try:
            daemon = start_daemon("--pid", process.pid, "--sources", "cpu")
            wait_until(named, 60)
            first = workers()
            assert first
            for worker in first:
                wait_until(lambda: "Seccomp:\t2" in Path(f"/proc/{worker}/status").read_text())
                status = Path(f"/proc/{worker}/status").read_text()
                assert "Uid:\t0\t" not in status and "CapEff:\t0000000000000000" in status
                os.kill(worker, signal.SIGKILL)
            wait_until(lambda: set(workers()) - set(first), 60)
            before = named()
            wait_until(lambda: named() > before, 60)
        finally:
            process.kill()


def test_an_unknown_jvm_gives_one_line_and_no_garbage(store, classes, scratch):
    """Its copy of libjvm.so calls a member by another name, in the table alone."""
    home = Path(shutil.which("java")).resolve().parents[1]
    shutil.copytree(home, scratch / "jdk", ignore=shutil.ignore_patterns("jmods", "*.zip", "docs", "legal", "man"),
                    ignore_dangling_symlinks=True)
    library = scratch / "jdk/lib/server/libjvm.so"
    library.write_bytes(library.read_bytes().replace(b"_log2_segment_size\0", b"_log9_segment_size\0"))
    profile = store.record(scratch / "jdk/bin/java", "-cp", classes, "Routes", "pure", 1)
    assert store.result.stderr.count("whose structures profd does not know") == 1
    assert profile.count("[truncated]", "[jvm]") == profile.count("[jvm]") > 800, profile
    assert any("PreserveFramePointer" in note for note in profile.data["notes"])
