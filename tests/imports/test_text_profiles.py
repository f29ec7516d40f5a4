"""What holds for every imported format: however a file was saved, cut or damaged; the limits; and round trips."""
import collections
import gzip
import random
import re
import subprocess

import pytest

from foreign import BPFTRACE, CALLGRIND, DTRACE, FILES, FOLDED, INSTRUMENTS, PERF_SCRIPT, SAMPLE
from harness import NOBODY, Store, as_user, needs_root, run, slow


def stacks_of(store):
    return store.folded("", "--by", "comm,thread", "--lines")


def zstd(content, *flags):
    return run("zstd", "-q", *flags, input=content, text=False).stdout


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True))


SAVINGS = {
    "clean": str,
    "CR LF and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian without a mark": lambda text: text.encode("utf-16-be"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "no last newline": lambda text: text.rstrip("\n"),
    "a banner": lambda text: "Last login: Fri Dec 25 03:12:00 2026\n[sudo] password for root:\n\n" + text,
    "spaces for tabs": lambda text: text.expandtabs(8),
    "gzip in two streams": lambda text: gzip.compress(text.encode()[:9]) + gzip.compress(text.encode()[9:]) + bytes(9),
    "zstd around gzip and UTF-16": lambda text: zstd(gzip.compress(text.encode("utf-16"))),
}
OF_LINES = {
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d+(%|:| [mµ]?s))", ",", text),
    "a container's log": prefixed("2026-12-25T03:12:00.123456789Z "),
    "syslog": prefixed("Dec 25 03:12:00 host web[12]: "),
    "a serial monitor, with colours": prefixed("03:12:00.123 -> \x1b[0;32mI (27534) main: \x1b[0m"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_same_however_it_was_saved(plain, name):
    text, expected = FILES[name]
    for how, save in (SAVINGS | (OF_LINES if name not in ("chrome", "speedscope") else {})).items():
        said = plain.load_text(save(text))
        assert stacks_of(plain) == expected, how
        assert "cut off" not in said and (how == "a banner" or "left out" not in said), (how, said)


def test_a_name_keeps_a_last_letter_of_latin_1(plain):
    plain.load_text("events: Ir\nfn=café\n1 5\n".encode("latin-1"))
    assert stacks_of(plain) == {"[no comm];[no thread];[estimated];café :1": 5}


def test_utf_16_keeps_characters_that_lie_across_blocks(plain):
    name = "\U0001f525" * 99 + "x"
    plain.load_text((f"main;{name}y 1\n" * 5000).encode("utf-16"))
    assert stacks_of(plain) == {f"[no comm];[no thread];main;{name}y": 5000}


@pytest.mark.parametrize("name", FILES)
def test_a_file_comes_through_a_pipe_with_its_format_named(checked, name):
    text, expected = FILES[name]
    checked.load("-", "--from", name, input=text)
    assert stacks_of(checked) == expected


@needs_root
def test_an_ordinary_user_imports_and_queries(public_build, scratch):
    (scratch / "own").mkdir(0o777)
    (scratch / "own").chmod(0o777)
    store = Store(scratch / "own/a.db", public_build)
    store.load("-", input=FOLDED, **as_user(NOBODY))
    assert "main;libfoo.so+0x1a20 4" in store.ctl("query", "--format", "folded", **as_user(NOBODY)).stdout


@pytest.mark.parametrize("text, end, kept", [
    (PERF_SCRIPT, "main+0x4 (/usr/b", 1000000), (DTRACE, "web`main\n", 7), (SAMPLE, "3 read", 6),
    (CALLGRIND, "fi=(3)", 70), (INSTRUMENTS, "49.50 ms    3.3%\t49", 1450000000),
    (BPFTRACE + "@[\n  a+1\n", "a+1", 7)],
    ids=["perf-script", "dtrace", "sample", "callgrind", "instruments", "bpftrace"])
def test_a_file_that_is_cut_off_gives_what_is_whole_and_says_so(checked, text, end, kept):
    said = checked.load_text(text[:text.index(end) + len(end)])
    assert "cut off" in said and sum(checked.folded().values()) == kept


@pytest.mark.parametrize("pack", [gzip.compress, zstd], ids=["gzip", "zstd"])
def test_a_compressed_stream_that_is_cut_off_gives_only_whole_lines(checked, pack):
    chance = random.Random(1)
    packed = pack("".join(f"main;f{chance.getrandbits(12)} 1000\n" for _ in range(40000)).encode())
    assert "compressed stream is cut off" in checked.load_text(packed[:len(packed) * 2 // 3])
    values = checked.folded().values()
    assert all(value % 1000 == 0 for value in values) and 10**7 < sum(values) < 3 * 10**7


def packed_often(content):
    for _ in range(5):
        content = gzip.compress(content)
    return content


def damaged_gzip():
    packed = bytearray(gzip.compress(FOLDED.encode() * 9))
    packed[-6] ^= 1
    return bytes(packed)


REFUSALS = {
    "prose": (lambda: "Dear all,\nno profile today.\n", "line 1 starts with 'Dear all,'"),
    "binary": (lambda: bytes(range(256)), "bytes from offset 0"),
    "xz": (lambda: b"\xfd7zXZ\0\0", "packed with xz"),
    "other JSON": (lambda: '{"name": "web"}', "neither traceEvents nor"),
    "damaged JSON": (lambda: '[{"ph": "X", "ts": 1, "dur": 1}, {"ph" 3}]', "JSON is damaged near byte"),
    "deep JSON": (lambda: '{"a":' + "[" * 20000, "nested more than 10000 deep"),
    "two formats": (lambda: SAMPLE + INSTRUMENTS, "instruments, by line 14, or sample, by line 4; choose with --from"),
    "negative": (lambda: "a;b 1\na;c -2\n", "line 2: its value is negative"),
    "thousands": (lambda: "a;b 1,234\n", "line 1: '1,234' may have a decimal comma"),
    "too large": (lambda: "a;b 1\na;c 99999999999999999999\n", "line 2: its value is 2^63"),
    "sum": (lambda: f"a;b {2**62}\n" * 3, "add up to 2^63"),
    "long line": (lambda: FOLDED + "a" * (5 << 20), "line 5 is longer than 4 MiB"),
    "layers": (lambda: packed_often(FOLDED.encode()), "packed more than 4 times"),
    "expansion": (lambda: zstd(b"a;b 1\n" + (b"#" * 2**20 + b"\n") * 70), "more than 5000 times"),
    "checksum": (damaged_gzip, "gzip stream is damaged near byte"),
    "unknown name": (lambda: CALLGRIND.replace("fn=(2)\n", "fn=(9)\n"), "line 19: no earlier line says what (9)"),
    "negative cost": (lambda: CALLGRIND.replace("5 50", "5 -50"), "line 20: '-50' is no cost"),
    "bad row": (lambda: INSTRUMENTS.replace("250.00 ms", "n/a"), "line 4: '1.50 s"),
    "no times": (lambda: "main\tX\t1\t2048\t4\nIDLE\tR\t0\t900\t5\t-1\n", "vTaskList have no times"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_cannot_be_imported_is_refused_with_its_cause_and_leaves_the_store_alone(plain, name):
    make, message = REFUSALS[name]
    plain.load_text(FOLDED)
    before = {path: path.read_bytes() for path in plain.path.glob("*.db")}
    assert message in plain.load_text(make(), status=1)
    assert {path: path.read_bytes() for path in plain.path.glob("*.db")} == before


def test_a_stack_past_the_limit_keeps_its_value_and_its_innermost_frames(checked):
    assert "more than 2302 frames" in checked.load_text(";".join(f"f{i}" for i in range(5000)) + " 7\n")
    assert checked.folded() == {";".join(["[truncated]", *(f"f{i}" for i in range(5000 - 2302, 5000))]): 7}


def exported(store, scratch, ending, kind=""):
    path = scratch / f"exported{ending}"
    store.ctl("query", store.select(kind), "-o", path)
    return path


@pytest.mark.parametrize("name", [*FILES, "pprof"])
def test_damage_anywhere_is_an_error_or_a_note_and_never_a_crash(checked, scratch, name):
    checked.load_text(PERF_SCRIPT)
    whole = gzip.decompress(exported(checked, scratch, ".pb.gz").read_bytes()) if name == "pprof" \
        else FILES[name][0].encode()
    chance = random.Random(name)
    for _ in range(10):
        content = bytearray(whole)
        for _ in range(3):
            at = chance.randrange(len(content))
            content[at:at + chance.randrange(4)] = chance.choice([b"", b"9" * 19, b"\n", b"(", b" ", b"\xff", b"\1"])
        said = checked.load_text(bytes(content), "--from", name, status=None)
        assert "imported r" in said or "cannot import" in said
        assert not re.search("signal|Sanitizer|runtime error", said)


def test_a_pprof_file_that_is_cut_off_is_refused(checked, scratch):
    checked.load_text(PERF_SCRIPT)
    packed = exported(checked, scratch, ".pb.gz").read_bytes()
    assert re.search(r"byte \d+.* only whole", checked.load_text(gzip.decompress(packed)[:-3], status=1))
    assert re.search(r"byte \d+.* only whole", checked.load_text(packed[:-12], status=1))


def random_stacks(seed):
    chance = random.Random(seed)
    names = ["main", "a b", "é", "operator()", "f<int, 2>", "read_[k]", "[unknown]", "libx.so+0x1a0", "x+0x01", "12",
             "(anonymous)", *(f"f{i}" for i in range(chance.choice([3, 40])))]
    stacks = collections.Counter()
    for _ in range(chance.randrange(20, 200)):
        frames = chance.choices(names, k=chance.randrange(1, 12))
        stacks[";".join(["[truncated]"] * (chance.random() < 0.1) + frames)] += chance.randrange(1, 10**(seed % 12 + 1))
    return stacks


@pytest.mark.parametrize("seed", [0, 5, 11, 14])
def test_export_and_import_keep_the_stacks_or_for_callgrind_the_own_and_the_calls_costs(plain, scratch, seed):
    stacks = random_stacks(seed)
    own, edges = collections.Counter(), collections.Counter()
    for stack, value in stacks.items():
        frames = stack.split(";")
        own[frames[-1]] += value
        for pair in zip(frames, frames[1:]):
            edges[pair] += value
    plain.load_text("".join(f"{stack} {value}\n" for stack, value in stacks.items()))
    for ending in (".pb.gz", ".folded", ".speedscope"):
        plain.load(exported(plain, scratch, ending))
        assert plain.folded() == stacks, ending
    assert plain.edges() == edges
    for _ in range(2):
        plain.load(exported(plain, scratch, ".callgrind"))
        profile = plain.query(plain.selector)
        assert {row["function"]: row["self_count"] for row in profile.data["functions"] if row["self_count"]} == own
        assert plain.edges() == edges


@pytest.mark.parametrize("kind", ["cpu", "wakeups", "offcpu"])
def test_a_pprof_file_of_ours_keeps_its_type_its_samples_its_lines_and_its_labels(plain, scratch, kind):
    text = PERF_SCRIPT if kind == "cpu" else CALLGRIND.replace("Ir", kind + "(ns)" * (kind == "offcpu"))
    plain.load_text(text)
    first = plain.name
    before = plain.query(plain.selector, "--by", "pid,comm", "--lines")
    plain.load(exported(plain, scratch, ".pb.gz"))
    after = plain.query(plain.selector, "--by", "pid,comm", "--lines")
    assert (after.data["type"], after.data["stacks"]) == (kind, before.data["stacks"])
    assert plain.query(plain.select(imported_recording=first)).total == before.total


def test_files_without_times_are_compared_by_run_and_show_no_rate(plain):
    plain.load_text("main;a 10000\nmain;b 10001\n")
    base = plain.selector
    assert plain.ctl("query", base).stdout.startswith("samples: 20001\n20001 samples")
    plain.load_text("main;a 10050\nmain;b 15001\n")
    rows = plain.table("diff", plain.selector, "--base", base)["functions"]
    assert {row["function"]: (row["change_count_per_run"], row["verdict"]) for row in rows} == \
        {"a": (50, "noise"), "b": (5000, "up")}
    plain.load_text(INSTRUMENTS)
    assert "does not say how long" in plain.ctl("report", "tasks", plain.selector, status=2).stderr
    assert plain.table("list", "recordings", plain.selector)[0]["duration_ns"] is None


def test_weights_are_not_taken_for_samples(plain):
    plain.load_text("a;b 2004008\na;c 6012024\n")
    assert plain.query(plain.selector).samples == 4
    plain.load_text("a;b 20040080001\na;c 6012024\n")
    assert plain.query(plain.selector).samples == 2


@slow
def test_a_file_too_large_for_one_window_is_still_one_run(plain):
    chance = random.Random(3)
    plain.load_text("".join(";".join(chance.choices("abcdefgh", k=200)) + " 1\n" for _ in range(14000)))
    answer = plain.table("diff", plain.selector, "--base", plain.selector, "--limit", 1)
    assert answer["total"]["base_count_per_run"] == 14000 and answer["base"]["collected_ns"] == 10**9


@pytest.mark.parametrize("heading, kind, comm, value", [
    ("java 19983 cycles:", "cycles_samples", "java", 1),
    ("pool 3 19983 cycles:u:", "cycles_u_samples", "pool 3", 1),
    ("java 19983       1001 cycles:", "pmu_cycles", "java", 1001),
    ("a: b 12/13 [003] 7.5: sched:sched_switch: prev_comm=a 12 next: 3", "sched_sched_switch_samples", "a: b", 1),
    (":-1    -1 [000] 7.5:     250000 task-clock:", "cpu", ":-1", 250000),
    ("cc1 12 7.5:", "samples", "cc1", 1)])
def test_each_form_of_perf_scripts_heading(checked, heading, kind, comm, value):
    checked.load_text(f"{heading}\n\t401234 main+0x4 (/usr/bin/x)\n\n" * 2)
    assert checked.folded(kind, "--by", "comm") == {f"{comm};main": 2 * value}


@needs_root
def test_perf_scripts_text_gives_what_its_perf_data_does(plain, compile_workload, scratch):
    perf = ("perf", "--buildid-dir", scratch / "perf")
    run(*perf, "record", "-e", "cpu-clock", "--call-graph", "dwarf", "-F", 999, "-o", scratch / "perf.data", "--",
        compile_workload("split.c"), 0.2)
    plain.load(scratch / "perf.data")
    theirs = plain.query(plain.selector)
    with subprocess.Popen([*perf, "script", "-i", scratch / "perf.data"], stdout=subprocess.PIPE) as script:
        assert "left out" not in plain.load("-", stdin=script.stdout)
    ours = plain.query(plain.selector)
    assert (ours.samples, ours.total) == (theirs.samples, theirs.total)
    assert ours.count("read_request", "parse") == theirs.count("read_request", "parse") > 20
    assert '"ph"' in plain.ctl("timeline", plain.selector).stdout
