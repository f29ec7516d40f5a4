"""Files that look like another format, that have more than the usual fields, or that profd has to refuse by name."""
import gzip
import json
import re
import struct
import subprocess

import pytest

from foreign import BPFTRACE, HEAPPROFILE, SPEEDSCOPE
from harness import WORKLOADS, needs_root, run, slow
from perfdata import KERNEL_CONTEXT, USER_CONTEXT, PerfData


def types_of(store):
    return {row["type"]: row["unit"] for row in store.table("list", "types", store.selector)}


NAMED_REFUSALS = {
    "JFR": b"FLR\0\0\2\0\1" + bytes(60),
    "CPU profile of gperftools": struct.pack("<12Q", 0, 3, 0, 10000, 0, 5, 2, 0x401010, 0x402020, 0, 1, 0),
    "heap profile of gperftools": "heap profile: 2: 64 [3: 96] @ heapprofile\n2: 64 [3: 96] @ 0x40 0x50\n",
    "Firefox": json.dumps({"meta": {"interval": 1}, "shared": {"stringArray": []}, "libs": [], "threads": []}),
    "heap snapshot": json.dumps({"snapshot": {"meta": {}}, "nodes": [1, 2]}),
    "jemalloc": "heap_v2/524288\n  t*: 1: 64 [0: 0]\n@ 0x40 0x50\n  t*: 1: 64 [0: 0]\n",
}


@pytest.mark.parametrize("name", NAMED_REFUSALS)
def test_a_format_that_is_not_read_is_refused_by_its_name(checked, name):
    content = NAMED_REFUSALS[name]
    assert name in checked.load_text(content, status=1)
    assert name in checked.load_text(gzip.compress(content.encode() if isinstance(content, str) else content), status=1)


@pytest.mark.parametrize("text", [
    "worker 12 error: disk full\nworker 13 warning: slow\n",
    "sshd 812 12.500000: accepted a connection\nsshd 812 13.250000: closed it\n",
    "2: 2048 [6: 6144] @ 0x401010 0x402020\n1: 1024 [1: 1024] @ 0x403030 0x402020\n",
    "    0x7f00aa\n    0x7f00bb\n    -                cat (123)\n        3\n"], ids=["log", "timed log", "heap", "bcc"])
def test_lines_that_only_resemble_a_format_are_refused(checked, text):
    assert "not those of any format" in checked.load_text(text, status=1)


def test_two_columns_of_folded_stacks_are_not_guessed_at(checked):
    text = "main;parse 30 50\nmain;draw 10 0\n"
    assert "folded-diff" in checked.load_text(text, status=1)
    checked.load_text(text, "--from", "folded-diff")
    assert checked.folded() == {"main;parse": 50}
    assert checked.folded("samples_before") == {"main;parse": 30, "main;draw": 10}
    checked.load_text(text, "--from", "folded")
    assert checked.folded() == {"main;parse 30": 50}
    checked.load_text("main;worker 1 5\nmain;worker 2 6\nmain;idle 7\n")
    assert checked.folded() == {"main;worker 1": 5, "main;worker 2": 6, "main;idle": 7}


def test_lbr_gives_the_callers_of_the_branch_stack_and_claims_no_root(checked, scratch):
    data = PerfData(has_lbr=True)
    data.map(7, 0x400000, "/app")
    calls = [(0x400220, 0x400000), (0x400330, 0x400200)]
    data.lbr_sample(7, 10, [USER_CONTEXT, 0x400010, 0x400999], calls)
    data.lbr_sample(7, 20, [KERNEL_CONTEXT, 0xffffffff81000010], calls)
    assert "frame pointers" not in checked.load(data.save(scratch))
    stacks = {re.sub(r"[^;]*_\[k]", "kernel", stack): value for stack, value in checked.folded().items()}
    assert stacks == {"[truncated];app+0x330;app+0x220;app+0x10": 1000,
                      "[truncated];app+0x330;app+0x220;app+0x0;kernel": 1000}


def test_an_lbr_stack_that_reaches_the_entry_point_is_whole(checked, scratch, compile_workload):
    program = compile_workload("split.c", "-static")
    address = {name: int(value, 16) for value, name in re.findall(r"^(\w+) T (\w+)$", run("nm", program).stdout, re.M)}
    data = PerfData(has_lbr=True)
    for page in {address[name] & ~0xfff for name in ("_start", "main")}:
        data.side(1, struct.pack("<IIQQQ", 7, 7, page, 0x2000, page - 0x400000) + b"/bin/split\0", 7, 1)
    data.lbr_sample(7, 10, [USER_CONTEXT, address["main"] + 4], [(address["_start"] + 20, address["main"])])
    checked.load(data.save(scratch), "--elf", program)
    assert checked.folded() == {"_start;main": 1000}


@needs_root
@pytest.mark.parametrize("chains", [["-g"], []], ids=["call chains", "single frames"])
def test_more_fields_of_perf_script_change_nothing(plain, compile_workload, scratch, chains):
    perf = "perf", "--buildid-dir", scratch / "perf"
    run(*perf, "record", "-e", "cpu-clock:u", *chains, "--data", "--weight", "--intr-regs", "--code-page-size", "-k",
        "monotonic", "-F", 499, "-o", scratch / "perf.data", "--", compile_workload("split.c"), 0.05)

    def imported(*fields):
        assert "left out" not in plain.load_text(run(*perf, "script", "-i", scratch / "perf.data", *fields).stdout)
        return types_of(plain), plain.folded("", "--by", "comm")
    usual = imported()
    assert any(stack.endswith(";parse") for stack in usual[1])
    for fields in ("+misc", "+misc,-time", "+tod", "+insn", "+insn,+insnlen", "+addr", "+iregs", "+code_page_size",
                   "+misc,+tod,+addr,+data_src,+weight,+iregs,+insn"):
        assert imported("-F", fields) == usual, fields


@pytest.fixture(scope="module")
def go_profiles(tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")
    run("/usr/bin/go", "run", WORKLOADS / "profiled.go", directory, env={
        "HOME": str(directory), "GOCACHE": str(WORKLOADS.parent.parent / "build/go-cache"), "CGO_ENABLED": "0"})
    return directory


@pytest.mark.parametrize("name", ["heap", "goroutine", "mutex"])
@slow
def test_gos_text_profiles_are_refused_by_name(plain, go_profiles, name):
    assert f"{name} profile in Go's text form" in plain.load(go_profiles / f"{name}.txt", status=1)


def test_gos_profile_of_a_change_has_what_grew_and_what_shrank(checked, go_profiles):
    assert "change over time" in checked.load(go_profiles / "delta.pb.gz")

    def own(kind):
        return {stack.rpartition(";")[2]: value for stack, value in checked.folded(kind).items() if "main." in stack}
    assert checked.query(checked.selector).data["type"] == "inuse_space_increase"
    assert own("inuse_space_increase")["main.grow"] == own("alloc_space")["main.grow"] == 3 * 2**20
    assert own("inuse_space_decrease")["main.shrink"] == 5 * 2**20 and "inuse_space" not in types_of(checked)


@pytest.fixture
def pprof(messages):
    def make(kind, unit, *values, function_id=1, label=""):
        profile = messages("pprof").Profile(string_table=["", kind, unit, "work", label])
        profile.sample_type.add(type=1, unit=2)
        profile.function.add(id=function_id, name=3)
        profile.location.add(id=1).line.add(function_id=function_id)
        for value in values:
            profile.sample.add(location_id=[1], value=[value], label=[{"key": 4, "num": value}] if label else [])
        return profile.SerializeToString()
    return make


@pytest.mark.parametrize("unit, value", [("microseconds", 2000000), ("milliseconds", 2000), ("seconds", 2)])
def test_any_unit_of_time_is_shown_as_time(checked, pprof, unit, value):
    checked.load_text(pprof("wall", unit, value))
    assert checked.folded("wall_ns") == {"work": 2 * 10**9}
    assert "2.00 s" in checked.ctl("query", checked.selector).stdout


def test_the_change_of_unit_makes_up_no_samples(plain, pprof):
    plain.load_text(pprof("wall", "microseconds", 1234, 4321, label="apart"))
    assert plain.query(plain.selector).samples == 2


def test_a_comparison_of_pprofs_is_refused(plain, pprof):
    assert "use profctl diff" in plain.load_text(pprof("cpu", "nanoseconds", -5, label="pprof::base"), status=1)


def test_functions_without_ids_cost_only_their_names(checked, pprof):
    assert "no id" in checked.load_text(pprof("cpu", "nanoseconds", 1000, function_id=0))
    assert checked.folded() == {"[unknown]": 1000}


def test_a_heap_profile_of_v8_gives_its_bytes_and_its_samples(checked):
    checked.load_text(HEAPPROFILE)
    assert checked.folded("inuse_space", "--lines") == {"load a.js:3": 512, "load a.js:3;fill": 8192}
    assert checked.query(checked.selector).samples == 3


def test_nodes_own_heap_profile_adds_up(plain, scratch):
    run("node", "--heap-prof", "--heap-prof-name=a.heapprofile", "-e",
        "globalThis.kept = []; (function fill() { for (let i = 0; i < 2e4; i++) kept.push(new Array(100)) })()",
        cwd=scratch)
    plain.load(scratch / "a.heapprofile")
    stacks = plain.folded()
    sizes = re.findall(r'"selfSize":(\d+)', (scratch / "a.heapprofile").read_text())
    assert sum(stacks.values()) == sum(map(int, sizes))
    assert max(stacks, key=stacks.get).endswith(";fill")


def test_speedscopes_profiles_stay_apart_by_their_label(checked):
    checked.load_text(SPEEDSCOPE)
    assert checked.folded("time", "--by", "profile") == {
        "a;main": 20 * 10**6, "a;main;café": 20 * 10**6, "b;main": 6500000, "b;main;café": 2500000}


@pytest.mark.parametrize("old, new, message", [
    ("0.02,", "", "3 samples and 2 weights"), ("0.02", "-0.02", "negative"), ("0.02", "null", "wrong kind"),
    ('"frame": 1', '"frame": 7', "names frame 7"), ('"at": 4.5', '"at": 1.5', "comes before"),
    ('.json"\n}', '.json"', "cut off")])
def test_a_speedscope_file_that_does_not_add_up_is_refused(checked, old, new, message):
    assert message in checked.load_text(SPEEDSCOPE.replace(old, new), status=1)


def test_a_trace_that_only_mentions_speedscope_is_still_a_trace(plain):
    event = {"ph": "X", "name": "load", "ts": 1, "dur": 2, "args": {"shared": 1, "profiles": "speedscope.app"}}
    plain.load_text(json.dumps({"traceEvents": [event]}))
    assert "load" in plain.ctl("spans", plain.selector).stdout


def test_bpftraces_maps_become_types_with_their_keys_and_the_kernel_innermost(checked):
    more = ("\n@bytes[web,\n\t401234 main+4 (/bin/web)\n,\n\tffffffff81000010 vfs_read+16\n]: 4096\n"
            "@sizes[\n    main+4\n]:\n[4, 8)   1 |@@@@|\n\n@start[4242]: 1893013216735\n")
    said = checked.load_text(BPFTRACE + more)
    assert types_of(checked) == {"samples": "count", "bytes": "count"}
    assert checked.folded("bytes", "--by", "key") == {"web;main;vfs_read_[k]": 4096}
    assert checked.folded("samples", "--by", "key")["swapper/0;[unknown]"] == 2
    assert "@start has no stacks" in said and "histograms" in said


@slow
def test_past_the_limit_on_stacks_an_import_ends_without_reading_on(plain):
    """The input has no end."""
    endless = 'BEGIN { for (n = 0; ; n++) printf "a%d;b%d;c%d 1\\n", n % 200, n / 200 % 200, n / 40000 }'
    with subprocess.Popen(["awk", endless], stdout=subprocess.PIPE) as lines:
        try:
            said = plain.load("-", stdin=lines.stdout, status=1, timeout=60)
        finally:
            lines.kill()
    assert "more than 2000000 different stacks" in said and not list(plain.path.glob("*.db*"))
