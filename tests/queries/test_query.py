"""Queries and formats, on a store whose contents are known. None of this needs root."""
import csv
import html
import io
import json
import os
import random
import re
import shutil
import sqlite3
import time

import pytest

from harness import NOBODY, SANITIZED, Store, as_user, needs_root, run, slow
from known import HOSTILE, RANGE, WEB, T
from segments import SECOND, WEIGHT, Segment, varints


def folded(store, *arguments):
    lines = store.ctl("query", "--format", "folded", *arguments).stdout.splitlines()
    return {stack: int(value) / WEIGHT for stack, value in (line.rsplit(" ", 1) for line in lines)}


def test_folded_merges_segments_and_marks_frames(known):
    assert folded(known, *RANGE) == {
        "main;serve;parse": 40, "main;lookup;hash": 25, "main;walk;walk;walk": 15, "main;serve;write;vfs_write_[k]": 10,
        "[truncated];libbare.so+0x1a00": 5, "[exec];load_[k]": 5}


def test_every_format_carries_the_quality_figures(known):
    data = known.query(*RANGE).data
    assert (data["samples"], data["whole"], data["lost"], data["lost_by_reason"]) == (100, 0.95, 7, {"ring_full": 7})
    assert data["named"] == pytest.approx(275 / 280)
    assert data["gaps"] == [{"start_ns": (T + 20) * SECOND, "end_ns": (T + 40) * SECOND}]
    line = "100 samples, 95.0% whole stacks, 98.2% of frames named, 7 lost (ring_full 7), 1 gap"
    for name in ("top", "tree", "folded", "csv", "json", "html", "pprof"):
        result = known.ctl("query", *RANGE, "--format", name, errors="replace")
        assert line in (result.stdout if name in ("top", "tree") else result.stderr), name


def test_top_counts_a_recursive_function_once(known):
    lines = known.ctl("query", *RANGE, "--limit", 3, env={"TZ": "Asia/Kolkata"}).stdout.splitlines()
    assert lines[0] == "cpu: 1.00 s in 60.00 s, from 2026-12-25 08:42:00 to 08:43:00 +05:30"
    assert [line.split() for line in lines[4:7]] == [
        "400.0 ms 40.0% 400.0 ms 40.0% parse".split(), "250.0 ms 25.0% 250.0 ms 25.0% hash".split(),
        "150.0 ms 15.0% 150.0 ms 15.0% walk".split()]
    assert lines[7].startswith("... and 9 more functions")


def test_tree_shows_the_heaviest_nodes_under_their_callers(known):
    lines = known.ctl("query", *RANGE, "--format", "tree", "--limit", 4).stdout.splitlines()
    assert [(line[:18].split()[-1], line[31:]) for line in lines[4:8]] == [
        ("90.0%", "main"), ("50.0%", " serve"), ("40.0%", "  parse"), ("25.0%", " lookup")]


def test_csv_columns_carry_their_unit(known):
    rows = list(csv.DictReader(io.StringIO(known.ctl("query", *RANGE, "--format", "csv", "--by", "comm").stdout)))
    assert {"comm": "nginx", "function": "serve", "self_ns": "0", "total_ns": str(50 * WEIGHT), "self_samples": "0",
            "total_samples": "50"} in rows
    assert sum(int(row["self_ns"]) for row in rows) == 100 * WEIGHT


@pytest.mark.parametrize("selector, samples", [
    ("", 100), ("cpu", 100), ("{}", 100), ('cpu{comm="nginx"}', 50), ("{ comm != 'nginx', }", 50),
    ('{thread=~"worker.*"}', 50), ('{thread=~"work"}', 0), ('{thread!~`worker-\\d`}', 50), ('{unit=""}', 50),
    ('{comm=~"nginx|x",unit="web.service"}', 50), ('{comm="nginx",comm="postgres"}', 0), ('{__name__="cpu"}', 100),
    ('{recording="odd"}', 5), ('{recording=~".*"}', 5), ('{recording="none"}', 0), ('{recording=""}', 100)])
def test_selectors(known, selector, samples):
    assert known.query(selector, *RANGE).samples == samples


@pytest.mark.parametrize("since, until, samples", [(0, 10, 50), (10, 20, 10), (3, 4, 50), (9, 11, 60), (20, 40, 0)])
def test_a_range_takes_the_windows_that_it_touches(known, since, until, samples):
    assert known.query("--since", T + since, "--until", T + until).samples == samples


def test_by_focus_ignore_and_lines(known):
    assert folded(known, *RANGE, "--by", "comm,unit", "--focus", "^(hash|vfs_write)$") == {
        "postgres;[no unit];main;lookup;hash": 25, "nginx;web.service;main;serve;write;vfs_write_[k]": 10}
    assert folded(known, *RANGE, "--focus", "serve|lookup", "--ignore", r"_\[k\]", "--lines") == {
        "main;serve;parse app.c:10": 30, "main;serve;parse app.c:11": 10, "main;lookup app.c:9;hash app.c:3": 25}


def test_windows_that_are_ahead_of_the_clock_have_no_gap_before_them(scratch):
    ahead = int(time.time()) + 3600
    with Segment(scratch / "ahead.db") as segment:
        segment.window(ahead, ahead + 10, (WEB, {("early",): 1}))
    assert Store(scratch).query("--since", ahead, "--until", ahead + 10).data["gaps"] == []


def test_the_default_range_is_the_last_five_minutes(scratch):
    now = int(time.time())
    with Segment(scratch / "history-x.db") as segment:
        segment.window(now - 400, now - 390, (WEB, {("old",): 1}))
        segment.window(now - 100, now - 90, (WEB, {("new",): 1}))
    assert folded(Store(scratch)) == {"new": 1}
    assert folded(Store(scratch), "--since", "10m") == folded(Store(scratch / "history-x.db")) == {"old": 1, "new": 1}


@pytest.mark.parametrize("name", ["top", "tree", "folded", "csv", "json", "html", "pprof"])
def test_an_empty_range_is_zero_and_succeeds_with_a_hint(known, name):
    result = known.ctl("query", "--since", T + 25, "--until", T + 30, "--format", name, errors="replace")
    assert "no samples" in result.stderr
    assert not re.search(r"\b(nan|inf)\b", result.stdout + result.stderr, re.IGNORECASE)


def test_hostile_names_stay_text(known):
    odd, shown = '{recording="odd"}', [*HOSTILE[:4], r"\x1b[2Jesc\x0aline"]
    assert {stack[1] for stack, _ in known.query(odd).stacks} == set(shown)
    assert set(folded(known, odd)) == {"main;" + name.replace(";", ":") for name in shown}
    rows = csv.DictReader(io.StringIO(known.ctl("query", odd, "--format", "csv").stdout))
    assert {row["function"] for row in rows} == {"main", "'=HYPERLINK(1)", *shown} - {"=HYPERLINK(1)"}
    assert "\x1b" not in known.ctl("query", odd, "--by", "comm").stdout
    assert "<img" not in known.ctl("query", odd, "--by", "comm", "--format", "html").stdout


def test_pprof_reads_the_export_and_gives_the_same_totals(known, scratch):
    known.ctl("query", *RANGE, "-o", scratch / "out.pb.gz")

    def pprof(*flags):
        return run("/usr/bin/go", "tool", "pprof", "-unit=ns", "-nodefraction=0", *flags, scratch / "out.pb.gz",
                   env={"HOME": str(scratch)}).stdout
    top = pprof("-top")
    theirs = {name: (int(flat), int(total)) for flat, total, name in
              re.findall(r"^ *(\d+)(?:ns)? +\S+ +\S+ +(\d+)ns +\S+ +(\S+)", top, re.MULTILINE)}
    assert theirs == {row["function"].removesuffix("_[k]"): (row["self_ns"], row["total_ns"])
                      for row in known.query(*RANGE).data["functions"]}
    assert f"of {100 * WEIGHT}ns total" in top and "hash (inline)" in top and "95.0% whole" in top
    assert f"accounting for {50 * WEIGHT}ns" in pprof("-top", "-tagfocus=comm=nginx")


PAGE_SCRIPT = """<script>
const seen = {}, canvas = document.querySelector('canvas'), box = canvas.getBoundingClientRect();
const text = (id) => document.getElementById(id).textContent;
const mouse = (type, share, row) => canvas.dispatchEvent(
    new MouseEvent(type, {clientX: box.left + share * box.width, clientY: box.top + 18 * row + 9}));
const key = (key) => document.getElementById('graph').dispatchEvent(new KeyboardEvent('keydown', {key}));
const pointAt = (share, row) => (mouse('mousemove', share, row), text('detail'));
const search = document.getElementById('search');
seen.before = pointAt(0.7, 2);
seen.painted = canvas.getContext('2d').getImageData(5, 40, 1, 1).data[3];
mouse('click', 0.1, 2);
seen.zoomed = pointAt(0.7, 3);
key('Escape');
seen.reset = pointAt(0.7, 2);
key('ArrowDown');
seen.keyed = text('detail');
search.value = 'WALK|^hash';
search.dispatchEvent(new Event('input'));
seen.matched = text('matched');
seen.images = document.images.length;
document.body.dataset.seen = JSON.stringify(seen);
</script>"""


def use_page(store, scratch, *arguments):
    page = store.ctl("query", "--format", "html", *arguments).stdout
    assert not re.search(r"https?:|\b(href|src)=[\"']", page), "the page is not self-contained"
    (scratch / "page.html").write_text(page.replace("</body>", PAGE_SCRIPT + "</body>"))
    dom = run("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
              "--disable-background-networking", "--disable-component-update", f"--user-data-dir={scratch}/browser",
              *(["--no-sandbox"] if os.geteuid() == 0 else []), "--dump-dom", scratch / "page.html").stdout
    return json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', dom)[1]))


@slow
def test_the_flame_graph_zooms_and_searches_in_a_browser(known, scratch):
    lookup = "Total 250.0 ms (25.0%), self 0 (0.0%): lookup"
    assert use_page(known, scratch, *RANGE) == {
        "before": lookup, "painted": 255, "zoomed": "Total 400.0 ms (40.0%), self 400.0 ms (40.0%): parse",
        "reset": lookup, "keyed": "Total 250.0 ms (25.0%), self 250.0 ms (25.0%): hash",
        "matched": "Matched 400.0 ms (40.0%)", "images": 0}
    seen = use_page(known, scratch, '{recording="odd"}', "--focus", "img")
    assert seen["images"] == 0 and seen["before"].endswith(HOSTILE[0])


def test_a_flame_graph_past_its_limit_sums_the_narrowest_frames_and_says_so(scratch):
    with Segment(scratch / "wide.db") as segment:
        segment.window(T, T + 10, (WEB, {("main", f"f{number}", "leaf"): number for number in range(1, 101)}))
    page = Store(scratch / "wide.db").ctl("query", "--format", "html", "--limit", 22).stdout
    data = json.loads(re.search(r'\{"title":.*\]\}', page)[0])
    nodes = [(depth, data["names"][name], value / WEIGHT) for depth, name, value in zip(*[iter(data["nodes"])] * 3)]
    assert nodes[:2] == [(0, "all", 5050), (1, "main", 5050)]
    assert {name: value for depth, name, value in nodes if depth == 2} == \
        {"[smaller frames]": sum(range(91)), **{f"f{number}": number for number in range(91, 101)}}
    assert "180 narrow frames" in data["quality"]


@pytest.mark.parametrize("per_block", [1, 7, 64, 100, 10000])
def test_stacks_read_the_same_however_their_nodes_are_packed(scratch, per_block):
    chance = random.Random(per_block)
    paths = [("main",)]
    for _ in range(900):
        paths.append(chance.choice([paths[-1][:30], chance.choice(paths)]) + (f"f{chance.randrange(300)}",))
    expected = {path: chance.randrange(1, 9) for path in chance.sample(paths, 60)}
    with Segment(scratch / "packed.db") as segment:
        for path in paths:
            segment.stack(path)
        segment.window(T, T + 10, (WEB, expected))
        # Some name their parent although it is the node just before.
        nodes = [varints(2 * segment.location(path[-1]) + 1, own - segment.stacks[path[:-1]])
                 if segment.stacks[path[:-1]] != own - 1 or chance.random() < 0.3
                 else varints(2 * segment.location(path[-1])) for path, own in segment.stacks.items() if own]
        segment.db.execute("DELETE FROM stack_block")
        segment.db.executemany("INSERT INTO stack_block VALUES (?, ?)",
                               [(at + 1, b"".join(nodes[at:at + per_block])) for at in range(0, len(nodes), per_block)])
    text = Store(scratch / "packed.db", SANITIZED).ctl("query", "--format", "folded").stdout
    assert sorted(text.splitlines()) == sorted(f"{';'.join(path)} {count * WEIGHT}" for path, count in expected.items())


def test_list(known):
    assert known.ctl("list", "types", "--format", "csv").stdout == "type,unit,samples\ncpu,ns,105\n"
    assert known.ctl("list", "labels").stdout.split() == ["comm", "recording", "service_name", "thread", "unit"]
    assert known.ctl("list", "values", "service_name").stdout == "db\nweb\n"
    assert known.ctl("list", "values", "thread", "--since", T + 10, "--until", T + 20).stdout == "worker-1\n"
    assert json.loads(known.ctl("list", "recordings", "--format", "json").stdout) == [
        {"name": "odd", "start_ns": T * SECOND, "duration_ns": 5 * SECOND, "samples": 5, "state": "finished"}]


@pytest.mark.parametrize("arguments, message", [
    ([], "no command"), (["qeury"], "unknown command 'qeury'"), (["query", "--frob"], "unknown flag '--frob'"),
    (["status", "--by", "comm"], "status does not take '--by'"), (["query", "--since"], "--since needs a value"),
    (["query", "--since", "15"], "'15' is not a time.*15m"), (["query", "--until", "2026-02-30"], "not a time"),
    (["query", "--since", "1m", "--until", "2m"], "not before --until"), (["query", "--limit", "0"], "--limit"),
    (["query", "--since", "2026-12-25", "03:12"], "bad selector"), (["query", "{comm=nginx}"], "value in quotes"),
    (["query", '{comm="nginx"'], "expected ',' or '}' at character 14"), (["query", "nginx"], "no profile type"),
    (["query", '{comm=~"("}'], "bad regular expression"), (["query", "--focus", "*"], "--focus: bad regular"),
    (["query", "--by", "a-b"], "not a label name"), (["query", "--format", "xml"], "one of top, tree"),
    (["query", "-o", "x.xyz"], "names no format"), (["query", "a", "b"], "unexpected argument 'b'"),
    (["query", "--focus", "x" * 70000], "longer than 65536"), (["list"], "list what"), (["list", "x"], "cannot list"),
    (["list", "values"], "needs a label"), (["status", "--format", "top"], "text, csv, json"),
    (["delete", "../x"], "no name for a recording"), (["record"], "exactly one of"),
    (["record", "make"], "put -- before"), (["record", "--pid", "x"], "no process id"),
    (["record", "--duration", "5", "--", "true"], "with a unit"),
    (["record", "--label", "a", "--", "true"], "NAME=VALUE"),
    (["record", "--label", "pid=1", "--", "true"], "already set"),
    (["record", "--sources", "x", "--", "true"], "no source"),
    (["record", "--frequency", "99999", "--", "true"], "at most 10000")])
def test_bad_usage_names_the_cause_and_exits_with_2(scratch, arguments, message):
    result = Store(scratch).ctl(*arguments, status=2)
    assert re.search(message, result.stderr) and not result.stdout


def test_a_failed_query_leaves_the_output_file_alone(known, scratch):
    (scratch / "kept.csv").write_text("precious")
    known.ctl("query", "{", "-o", scratch / "kept.csv", status=2)
    assert [path.read_text() for path in scratch.glob("kept*")] == ["precious"]
    assert "cannot write" in known.ctl("query", "-o", scratch / "none" / "x.csv", status=1).stderr


@pytest.mark.parametrize("damage, message", [
    ("PRAGMA user_version = 99", "format version 99.*upgrade"), ("PRAGMA application_id = 1", "not a profd segment"),
    ("UPDATE chunk SET entries = x'01ff'", "damaged"), ("UPDATE chunk SET total = 1", "damaged"),
    ("UPDATE chunk SET series = 99", "damaged"), ("UPDATE stack_block SET nodes = x'0163'", "damaged"),
    ("DELETE FROM function WHERE id = 1", "damaged"), ("DROP TABLE location_block", "damaged")])
def test_a_bad_segment_is_named_and_the_others_still_answer(known, damage, message):
    path = known.path / "history-2026-12-25-1.db"
    db = sqlite3.connect(path)
    db.executescript(damage)
    db.close()
    before = path.read_bytes()
    profile = known.query(*RANGE)
    assert profile.samples == 40 and profile.data["lost"] == 0
    assert re.search(f"{path}.*{message}", profile.data["notes"][0])
    assert re.search(message, Store(path, known.build).ctl("query", status=1).stderr)
    assert path.read_bytes() == before


def test_a_missing_store_is_an_error_and_is_not_created(scratch):
    for name in ("none", "none.db"):
        assert "No such file" in Store(scratch / name).ctl("query", status=1).stderr
    assert not list(scratch.iterdir())


@needs_root
def test_a_mailed_segment_opens_for_any_user_in_a_read_only_place(known, public_build, scratch):
    mailed = shutil.copy(known.path / "recording-odd.db", scratch / "from a colleague?.db")
    result = Store(mailed, public_build).ctl("query", "--format", "json", **as_user(NOBODY))
    assert json.loads(result.stdout)["samples"] == 5
