"""profctl import, on perf.data: files made here, real captures, and what perf records of our workloads."""
import collections
import json
import os
import random
import shutil
import subprocess

import pytest

from harness import CAPTURES, NOBODY, Store, as_user, needs_captures, needs_root, run, selector
from perfdata import PerfData

SECOND = 10**9
EXPECTED = json.loads((CAPTURES / "perfdata/expected.json").read_text()) if CAPTURES.exists() else {"absent": None}


def types_of(store):
    return [row["type"] for row in store.table("list", "types")]


def recordings_of(store):
    return [row["name"] for row in store.table("list", "recordings")]


def small():
    data = PerfData()
    data.name(7, "shell")
    data.map(7, 0x1000, "/nowhere/shell")
    for number in range(20):
        data.sample(7, SECOND + number * 1000, 0x1010, 0x1020)
    return data


@needs_captures
@pytest.mark.parametrize("name", EXPECTED)
def test_each_event_of_a_real_capture_has_its_samples_and_its_total(checked, name):
    checked.load(CAPTURES / "perfdata" / name)
    profiles = [checked.query(checked.select(kind)) for kind in types_of(checked) if not kind.endswith("_latency")]
    assert sorted((profile.samples, profile.total) for profile in profiles) == sorted(
        (event["samples"], event["period_sum"]) for event in EXPECTED[name]["events"] if event["samples"])


@needs_captures
def test_real_captures_keep_their_build_ids_and_weights(scratch):
    store = Store(scratch / "store")
    path = CAPTURES / "perfdata/quipper/perf.data.callgraph-3.8"
    store.load(path)
    listed = dict(line.split()[::-1] for line in path.with_name(f"{path.name}.buildids").read_text().splitlines())
    mappings = [line.split() for line in store.pprof(scratch, store.selector, "-raw").split("Mappings")[1].splitlines()]
    found = {words[2]: words[3] for words in mappings if len(words) > 3 and words[2] in listed}
    assert len(found) >= 10 and found.items() <= listed.items()

    store.load(CAPTURES / "perfdata/quipper/perf.data.weight_struct")
    latency = store.query(store.select(next(kind for kind in types_of(store) if kind.endswith("pinned_latency"))))
    assert latency.unit == "cycles" and latency.samples == 14 and latency.total == 1725


def test_records_count_in_the_order_of_their_times_through_fork_exec_and_remapping(checked, scratch):
    data = PerfData()
    data.sample(8, 60, 0x1010, period=1)
    data.sample(8, 40, 0x1010, period=2)
    data.sample(7, 90, 0x1010, period=4)
    data.sample(7, 20, 0x1010, period=8)
    data.sample(8, 51, 0x1010, period=16)
    data.map(7, 0x1000, "/nowhere/plugin", 80)
    data.map(8, 0x1000, "/nowhere/child", 55)
    data.name(8, "child", 50, is_exec=True)
    data.fork(7, 8, 30)
    data.map(7, 0x1000, "/nowhere/parent", 10)
    data.name(7, "parent", 5)
    checked.load(data.save(scratch))
    assert checked.query(checked.selector, "--by", "comm,pid").values() == {
        ("child", "8", ("child+0x10",)): 1, ("parent", "8", ("parent+0x10",)): 2, ("parent", "7", ("plugin+0x10",)): 4,
        ("parent", "7", ("parent+0x10",)): 8, ("child", "8", ("[unknown]",)): 16}


def test_like_events_are_kept_apart_and_losses_are_told(checked, scratch):
    data = PerfData((1, 0), (1, 1), (0, 0), (0, 0))
    for event in range(4):
        data.sample(7, SECOND, 0x1010, period=10**event, event=event)
    data.lose(5, SECOND)
    assert "5 lost" in checked.load(data.save(scratch))
    assert {kind: checked.query(checked.select(kind)).total for kind in types_of(checked)} == {
        "cpu": 1, "pmu_task_clock": 10, "pmu_cycles": 100, "pmu_cycles_2": 1000}


def test_a_long_silence_and_an_absurd_time_cost_nothing(checked, scratch):
    data = small()
    data.sample(7, 30 * 86400 * SECOND, 0x1010)
    data.sample(7, 2**63 + 5, 0x1010)
    checked.load(data.save(scratch))
    profile = checked.query(checked.selector)
    assert profile.samples == 22 and round((profile.data["end_ns"] - profile.data["start_ns"]) / SECOND / 86400) == 30


@pytest.mark.parametrize("content, message", [
    (b"", "it is empty"), (b"hello, world\n", "not those of any format"), (b"2ELIFREP" + bytes(200), "big-endian"),
    (b"PERFILE2" + bytes(200), "header is cut off or damaged"), (PerfData().bytes, "has no samples"),
    (PerfData(*[(1, 0)] * 257).bytes, "more than 256 events")], ids=range(6))
def test_what_cannot_be_imported_is_refused_by_name_and_leaves_nothing(checked, scratch, content, message):
    (scratch / "bad.data").write_bytes(content)
    said = checked.load(scratch / "bad.data", status=1)
    assert message in said and "bad.data" in said
    checked.load(small().save(scratch))
    assert recordings_of(checked) == [checked.name]


def test_wrong_flags_are_named(checked, scratch):
    path = small().save(scratch)
    assert "no format 'gprof'; choose perf" in checked.load(path, "--from", "gprof", status=None)
    assert "/nowhere/a.out" in checked.load(path, "--elf", "/nowhere/a.out", status=None)
    assert "is a folder" in checked.load(scratch, status=None)
    checked.load(path, "--label", "run=one")
    assert checked.query(checked.select(run="one")).samples == 20
    assert "already" in checked.ctl("import", "--name", checked.name, path, status=1).stderr
    assert recordings_of(checked) == [checked.name]


def test_a_file_that_is_cut_off_keeps_what_came_before_and_says_so(checked, scratch):
    data = small()
    data.bytes = data.bytes[:-9]
    assert "cut off or damaged at byte" in checked.load(data.save(scratch))
    assert checked.query(checked.selector).samples == 19


def test_an_ordinary_user_imports_into_a_store_of_their_own(public_build, scratch):
    (scratch / "home").mkdir()
    (scratch / "home").chmod(0o777)
    user = as_user(NOBODY) if os.geteuid() == 0 else {}
    store = Store(scratch / "home/store", public_build)
    assert "20 samples" in store.load(small().save(scratch), **user)


@needs_root
def test_a_service_imports_for_root_alone(daemon, public_build, scratch):
    path = small().save(scratch)
    daemon.ctl("import", "--name", "old", path)
    assert daemon.query(selector(recording="old")).samples == 20
    daemon.socket.chmod(0o666)
    assert "root" in run(public_build / "profctl", *daemon.target, "import", path, status=1, **as_user(NOBODY)).stderr
    assert recordings_of(daemon) == ["old"]


def perf(directory, *arguments, **options):
    return run("perf", "--buildid-dir", directory / "cache", *arguments, **options)


def perf_record(directory, program, *flags, seconds=0.3):
    path = directory / "perf.data"
    perf(directory, "record", "-e", "cpu-clock", "-F", 999, "-o", path, *flags, "--", program, seconds)
    return path


@pytest.fixture
def program(compile_workload, scratch):
    """Static, so that there is no C library whose DWARF would have to be read."""
    return shutil.copy(compile_workload("split.c", "-g", "-static"), scratch)


def leaves_by_perf(directory, path):
    lines = perf(directory, "script", "-i", path, "-G", "-F", "ip,sym").stdout.splitlines()
    return collections.Counter(line.split()[1] for line in lines)


@needs_root
@pytest.mark.parametrize("flags", [[], ["-z"], ["--buildid-mmap"], ["-B", "-N"]], ids=str)
def test_stack_copies_are_unwound_and_agree_with_perf(checked, program, scratch, flags):
    path = perf_record(scratch, program, "--call-graph", "dwarf", *flags)
    checked.load(path)
    profile, leaves = checked.query(checked.selector), leaves_by_perf(scratch, path)
    assert profile.samples == sum(leaves.values())
    for *callers, leaf in (("read_request", "parse"), ("write_response", "compress"), ("write_response", "checksum")):
        # perf has no inlined functions here, and gives their samples to the function that holds them.
        endings = (["main", *callers, leaf], [*callers, leaf, "thread_seconds"])
        assert sum(count for frames, count in profile.stacks
                   if frames[0] == "_start" and frames[-3:] in endings) == leaves[leaf] > 10, profile


@needs_root
@pytest.mark.parametrize("form", ["perf record -q -e cpu-clock --call-graph dwarf -o - -- {program} 0.2 2>/dev/null",
                                  "cat {path}"])
def test_both_forms_come_through_a_pipe(checked, program, scratch, form):
    path = perf_record(scratch, program, "--call-graph", "dwarf")
    with subprocess.Popen(form.format(program=program, path=path), shell=True, stdout=subprocess.PIPE,
                          env={"HOME": str(scratch), "PATH": "/usr/bin"}) as writer:
        checked.load("-", stdin=writer.stdout)
    assert checked.query(checked.selector).share("main", "read_request", "parse") > 0.25


@needs_root
def test_call_chains_have_their_callers_and_the_kernel_its_names(checked, compile_workload, scratch):
    program = compile_workload("split.c", "-O0", "-fno-omit-frame-pointer", "-static")
    assert "frame pointers" in checked.load(perf_record(scratch, program, "-g"))
    profile = checked.query(checked.selector)
    assert profile.count("main", "write_response", "compress") > 0.15 * profile.samples

    perf(scratch, "record", "-e", "cpu-clock", "-g", "-o", scratch / "dd.data", "--", "busybox", "dd", "if=/dev/zero",
         "of=/dev/null", "bs=1M", "count=4000")
    checked.load(scratch / "dd.data")
    profile = checked.query(checked.selector)
    assert profile.count("vfs_read_[k]") > profile.samples / 2, profile


@needs_root
@pytest.mark.parametrize("flags", [[], ["-B", "-N"]], ids=["by build id", "by inode"])
def test_a_binary_that_has_changed_gives_no_names_and_a_copy_of_the_old_one_does(
        checked, program, compile_workload, scratch, flags):
    path = perf_record(scratch, program, "--call-graph", "dwarf", *flags)
    (scratch / "old").mkdir()
    kept = shutil.copy(program, scratch / "old")
    shutil.copy(compile_workload("split.c", "-O0", "-static"), program)
    assert f"no names for {program}" in checked.load(path)
    profile = checked.query(checked.selector)
    assert sum(count for frames, count in profile.stacks if frames[-1].startswith("split+0x")) > profile.samples / 2
    checked.load(path, "--elf", kept)
    assert checked.query(checked.selector).share("main", "read_request", "parse") > 0.25


@needs_root
@pytest.mark.parametrize("flags", [["--call-graph", "dwarf,512"], ["-g", "-z"]], ids=["copies", "compressed"])
def test_damage_anywhere_is_an_error_or_a_note_and_never_a_crash(checked, program, scratch, flags):
    whole = perf_record(scratch, program, "-e", "page-faults:u", "--all-user", *flags, seconds=0.02).read_bytes()
    chance = random.Random(6)
    for _ in range(25):
        damaged = bytearray(whole[:chance.choice([len(whole), chance.randrange(len(whole))])])
        for _ in range(chance.choice([1, 30])):
            damaged[chance.randrange(min(len(damaged), chance.choice([600, 10**9])))] = chance.choice([0, 1, 128, 255])
        (scratch / "damaged.data").write_bytes(damaged)
        said = checked.load(scratch / "damaged.data", status=None)
        assert said.startswith("profctl: ") and "worker" not in said and "Sanitizer" not in said, said
