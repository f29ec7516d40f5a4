"""record --span and the marks of profd.h. The right answers are in the workloads' sources."""
import os
import re
import shutil

import pytest

from harness import NOBODY, TIMED, WORKLOADS, needs_root, run, second_try, wait_until
from probing import Server, record, recording

pytestmark = needs_root
MS = 10**6


@pytest.fixture(scope="module")
def probed(compile_workload):
    return compile_workload("probed.c", "-fcf-protection=none")


@pytest.fixture(scope="module")
def throwing(compile_workload):
    return compile_workload("throwing.cc", "-std=c++17", compiler="g++")


def spans_of(program, *functions):
    return [word for function in functions for word in ("--span", f"{program}:{function}")]


def definitions():
    """The events of profd that tracefs has, seen from a mount of the test's own."""
    listed = run("unshare", "-m", "sh", "-c", "mount -t tracefs none /mnt && cat /mnt/uprobe_events").stdout
    return set(re.findall(r"^p:profd/(\w+)", listed, re.MULTILINE))


@pytest.mark.parametrize("flags", [("-fcf-protection=none",), ("-O0", "-no-pie", "-fcf-protection")], ids=["O2", "O0"])
@second_try(TIMED)
def test_calls_are_counted_and_timed_through_recursion_threads_and_every_way_out(store, compile_workload, flags):
    program = compile_workload("probed.c", *flags)
    result = record(store, *spans_of(program, "leaf", "descend", "branch", "unused"), "--", program, "calls", 3000)
    spans = result.spans()
    rows = {row["name"]: row for row in spans["rows"]}
    assert {name: row["count"] for name, row in rows.items()} == {"leaf": 12000, "descend": 60, "branch": 10}
    assert (spans["lost"], spans["starts_without_end"], spans["ends_without_start"]) == (0, 2, 0)
    assert rows["branch"]["max_ns"] >= 5 * MS

    each = [row for row in result.spans("--each")["rows"] if row["name"] == "descend"]
    assert len({row["tid"] for row in each}) == 3
    for tid in {row["tid"] for row in each}:
        own = sorted((row["start_ns"], row["duration_ns"]) for row in each if row["tid"] == tid)
        assert len(own) == 20
        for index, (start, duration) in enumerate(own):
            assert duration >= (4 - index % 4) * 2 * MS
            assert index % 4 == 0 or start + duration < sum(own[index - 1])
    assert rows["descend"]["outermost_ns"] < rows["descend"]["sum_ns"]

    calls = result.profile("calls", "--by", "name")
    assert calls.totals() == {("leaf",): 12000, ("descend",): 60, ("branch",): 12}
    assert calls.value("main") + calls.value("descend_often") == calls.total, calls
    assert calls.value("seldom", "leaf") == pytest.approx(3000, rel=0.1)
    assert calls.value("descend_often", *["descend"] * 4) == 15
    assert re.search(r"probes were hit \d+ times, which cost the programs about [\d.]+ .?s", result.summary)
    assert "unused was never called" in result.summary and "leaf was never" not in result.summary


def test_a_recording_ends_before_its_probes_are_taken_out(store):
    """That takes the kernel a grace period or more, in which the other sources have stopped."""
    result = record(store, "--sources", "heap,cpu,offcpu", "--", "sleep", 0.2)
    assert result.profile("wall").data["gaps"] == []


def test_probes_follow_descendants_through_fork_and_exec(checked, probed):
    result = record(checked, "--sources", "spans", *spans_of(probed, "leaf"), "--", "sh", "-c", f"{probed} family 2; :")
    spans = result.spans()
    assert sorted(row["count"] for row in spans["rows"]) == [10] * 9 + [200, 200, 1200]
    assert spans["lost"] == 0


def test_a_process_outside_the_scope_is_untouched_and_one_inside_is_restored(store, probed):
    before = definitions()
    with Server(probed) as inside, Server(probed) as outside:
        with recording(store, "--pid", inside.pid, *spans_of("probed", "leaf")) as result:
            own = definitions() - before
            assert inside.ask("tell", 5) == "probed"
            assert outside.ask("tell") == outside.ask("tell", 7) == "clean"
            assert run(probed, "tell", 0).stdout == "clean\n"
        assert inside.ask("tell") == "clean"
    assert result.counts() == {"leaf": 5}
    assert own and not own & definitions()


def test_a_killed_profd_leaves_no_probe_and_the_next_removes_its_definition(store, daemon, probed):
    before = definitions()
    with Server(probed) as server:
        with recording(daemon, "--pid", server.pid, *spans_of(probed, "leaf")):
            assert server.ask("tell", 1) == "probed"
            left = definitions() - before
            daemon.kill()
        wait_until(lambda: server.ask("tell") == "clean")
    record(store, *spans_of(probed, "leaf"), "--", "true")
    assert left and not left & definitions()


def test_a_process_has_probes_for_as_long_as_it_is_in_the_cgroup(checked, probed, cgroup):
    for name in ("in", "out"):
        (cgroup / name).mkdir()
    with Server(probed) as member, Server(probed) as visitor:
        (cgroup / "in/cgroup.procs").write_text(str(member.pid))
        with recording(checked, "--cgroup", cgroup / "in", "--sources", "spans", *spans_of(probed, "leaf")) as result:
            assert visitor.ask("tell", 1000) == "clean"
            (cgroup / "in/cgroup.procs").write_text(str(visitor.pid))
            wait_until(lambda: visitor.ask("tell") == "probed")
            visitor.ask("often", 20)
            (cgroup / "out/cgroup.procs").write_text(str(visitor.pid))
            wait_until(lambda: visitor.ask("tell") == "clean")
            visitor.ask("often", 1000)
            member.ask("often", 3)
    assert result.counts() == {"leaf": 23}
    assert "without probes" in result.summary and result.spans()["lost_by_reason"]["unseen"] > 0


def test_a_setuid_program_gets_its_probes_back(store, probed, scratch):
    program = shutil.copy(probed, scratch)
    os.chown(program, NOBODY, NOBODY)
    os.chmod(program, 0o4755)
    if os.statvfs(scratch).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary directory is mounted nosuid")
    with Server("sh", "-c", f"echo ready; read line; exec {program}") as server:
        with recording(store, "--pid", server.pid, *spans_of(program, "leaf")) as result:
            server.ask("go")
            wait_until(lambda: server.ask("tell") == "probed")
            server.ask("often", 9)
    assert result.counts() == {"leaf": 9} and "without probes" in result.summary


def test_a_go_program_is_unharmed_while_its_stacks_move(store, scratch):
    program = scratch / "growing"
    run("/usr/bin/go", "build", "-o", program, WORKLOADS / "growing.go", env={"HOME": str(scratch), "CGO_ENABLED": "0"})
    result = record(store, *spans_of(program, "main.climb"), "--", program)
    assert result.output == f"{8 * sum(range(301))}\n"
    spans = result.spans()
    assert (spans["rows"][0]["count"], spans["starts_without_end"], spans["ends_without_start"]) == (2400, 0, 0)
    assert result.profile("calls").total == 2400


def test_exceptions_pass_through_probed_functions_and_end_scoped_marks(store, throwing):
    result = record(store, *spans_of(throwing, "robot::check", "robot::relay"), "--", throwing)
    assert result.output == run(throwing).stdout == "26 3825 100\n"
    assert result.counts() == {"robot::check": 75, "robot::relay": 75, "relay": 100}
    spans = result.spans()
    assert (spans["starts_without_end"], spans["ends_without_start"]) == (50, 0)
    assert all(row["outermost_ns"] == row["sum_ns"] for row in spans["rows"])


@second_try(TIMED)
def test_cpu_stacks_through_a_probed_function_keep_their_callers(store, probed):
    result = record(store, "--frequency", 999, *spans_of(probed, "grind", "mill"), "--", probed, "mill", 500)
    profile = result.profile("cpu")
    assert profile.count("grind") > 50
    assert profile.whole("main", "run", "mill", "grind") == profile.count("grind"), profile
    assert profile.whole("main", "run", "mill") > 0.9 * profile.samples, profile


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ("-fcf-protection=none",)),
    ("clang", ("-w", "-fuse-ld=lld", "-ffunction-sections", "-Wl,--gc-sections", "-s")),
], ids=["gcc", "clang-lld-stripped"])
def test_marks_are_timed_and_nest(store, compile_workload, compiler, flags):
    result = record(store, "--sources", "spans", "--", compile_workload("probed.c", *flags, compiler=compiler),
                    "marks", 10)
    rows = {row["name"]: row for row in result.spans()["rows"]}
    assert {name: (row["kind"], row["count"]) for name, row in rows.items()} == \
        {"plan route": ("mark", 30), "wait": ("mark", 10)}
    assert rows["plan route"]["min_ns"] > rows["wait"]["min_ns"] >= 2 * MS
    assert rows["wait"]["sum_ns"] < rows["plan route"]["outermost_ns"] < rows["plan route"]["sum_ns"] / 2


def test_marks_behind_a_script_are_found_in_a_named_file(store, probed):
    command = ["--sources", "spans", "--", "sh", "-c", f"{probed} marks 1; :"]
    assert "nothing to time" in record(store, *command, status=1).summary
    assert record(store, "--probe", probed, *command).counts() == {"plan route": 3, "wait": 1}


def test_what_a_stalled_profd_loses_is_counted_and_live_bytes_are_doubted(daemon, probed):
    """The ring holds at most 2**20 hits."""
    marks, churns = 530000, 140000
    with Server(probed) as server:
        with recording(daemon, "--pid", server.pid, "--sources", "spans,heap") as result:
            server.ask("every-kind")
            daemon.pause()
            server.ask("bare-marks", marks)
            server.ask("churn", churns)
            daemon.resume()
    spans = result.spans()
    lost = spans["lost_by_reason"]["ring_full"]
    assert lost > 0 and 2 * spans["rows"][0]["count"] + spans["starts_without_end"] + lost == 2 * marks
    assert result.heaps()["lost"] > churns
    assert {frames[0] for frames, _ in result.profile("inuse_space").stacks} == {"[maybe freed]"}
    assert "releases may have been missed" in result.summary


@pytest.mark.parametrize("flags, status, message", [
    (["--span", "leaf"], 2, "is not FILE:FUNCTION"),
    (["--span", "robot::leaf"], 2, "is not FILE:FUNCTION"),
    (["--span", "no-such-file:leaf"], 1, "there is no program or library no-such-file"),
    (["--span", "/etc/passwd:leaf"], 1, "is no ELF file"),
    (["--span", "{probed}:churn"], 1, "is not among the file's functions; it has churn_"),
    (["--span", "{probed}:forward"], 1, "never returns by itself"),
    (["--span", "libc.so.6:strlen"], 1, "is an ifunc"),
    (["--span", "{cut}:leaf"], 1, "cannot probe"),
    (["--probe", "{probed}"], 2, "only for the sources spans, ros2 and heap"),
])
def test_what_cannot_be_probed_is_refused_with_the_reason_and_nothing_runs(checked, probed, scratch, flags, status,
                                                                           message):
    (scratch / "cut").write_bytes(probed.read_bytes()[:5000])
    flags = [flag.format(probed=probed, cut=scratch / "cut") for flag in flags]
    result = record(checked, *flags, "--", "echo", "ran", status=status)
    assert message in result.summary and not result.output
    assert not list(checked.path.glob("**/*.db"))
