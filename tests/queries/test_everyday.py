"""The flags and views of query that lead people to their own code."""
import gzip
import json
import os
import pty
import re
import subprocess

import pytest

from harness import SANITIZED, Store
from known import RANGE, WEB, T
from segments import Segment


def names(output):
    """The last word of each row of a table."""
    return [line.split()[-1] for line in output.split("\n\n")[-1].splitlines()[1:]]


def folded(store, *arguments):
    lines = store.ctl("query", "--format", "folded", *arguments).stdout.splitlines()
    return dict(line.rsplit(" ", 1) for line in lines)


def test_hidden_frames_give_their_cost_to_their_callers(known):
    stacks = folded(known, '{comm="nginx"}', *RANGE, "--hide", "^(serve|vfs_write)")
    assert stacks == {"main;parse": "400000000", "main;write": "100000000"}


def test_sorting_by_total_counts_callees(known):
    assert names(known.ctl("query", *RANGE).stdout)[0] == "parse"
    assert names(known.ctl("query", *RANGE, "--sort", "total").stdout)[:3] == ["main", "serve", "parse"]
    assert "neither self nor total" in known.ctl("query", "--sort", "name", status=None).stderr


def test_a_function_has_its_callers_callees_and_lines(known):
    serve = known.table("query", *RANGE, "--function", "serve")
    assert [(row["function"], row["total_ns"]) for row in serve["callers"]] == [("main", 500 * 10**6)]
    assert [(row["function"], row["total_ns"]) for row in serve["callees"]] == \
        [("parse", 400 * 10**6), ("write", 100 * 10**6)]
    lines = known.table("query", *RANGE, "--function", "parse")["lines"]
    assert [(row["line"], row["total_ns"]) for row in lines] == [(10, 300 * 10**6), (11, 100 * 10**6)]
    walk = known.table("query", *RANGE, "--function", "walk")
    assert walk["function"]["total_ns"] == 150 * 10**6, "a recursive function counts once"


def test_lines_have_their_source_where_the_file_is_at_hand(known, scratch):
    (scratch / "app.c").write_text("".join(f"statement({number});\n" for number in range(1, 20)))
    assert "statement(10)" not in known.ctl("query", *RANGE, "--function", "parse").stdout
    assert re.search(r"300.0 ms.*10 .*statement\(10\)",
                     known.ctl("query", *RANGE, "--function", "parse", cwd=scratch).stdout)


def test_a_source_that_is_not_public_is_not_shown_through_a_link(known, scratch):
    (scratch / "work").mkdir()
    (scratch / "work/app.c").symlink_to(scratch / "secret")
    (scratch / "secret").write_text("password\n" * 20)
    for mode, is_shown in (0o600, False), (0o644, True):
        (scratch / "secret").chmod(mode)
        shown = known.ctl("query", *RANGE, "--function", "parse", cwd=scratch / "work").stdout
        assert ("password" in shown) == is_shown


@pytest.mark.parametrize("lines", [[], ["--lines"]], ids=["functions", "lines"])
def test_a_standard_library_and_packages_are_told_from_the_application_by_their_sources(checked, lines):
    frames = [("dispatch", "/venv/lib/python3.11/site-packages/flask/app.py"), ("cart", "/srv/shop.py"),
              ("dumps", "/usr/lib/python3.11/json/__init__.py")]
    checked.load_text(json.dumps({
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "shared": {"frames": [{"name": name, "file": file} for name, file in frames]},
        "profiles": [{"type": "sampled", "name": "shop", "unit": "none", "startValue": 0, "endValue": 5,
                      "samples": [[0, 1, 2]], "weights": [5]}]}))
    assert checked.folded("", "--frames", "app", *lines) == {"cart": 5}


def test_a_tree_folds_chains_of_single_callers(scratch):
    chain = tuple(f"start{number}" for number in range(30))
    with Segment(scratch / "chain.db") as segment:
        segment.window(T, T + 10, (WEB, {(*chain, "left"): 60, (*chain, "right"): 40}))
    store = Store(scratch / "chain.db", SANITIZED)
    rows = names(store.ctl("query", "--format", "tree").stdout)
    assert len(rows) <= 6 and rows[-3:] == ["start29", "left", "right"]
    assert names(store.ctl("query", "--format", "tree", "--frames", "all", "--limit", 40).stdout) == \
        [*chain, "left", "right"]


@pytest.fixture
def deployed(scratch):
    """price_cart calls ten times as much of what other functions call too, and itself takes less."""
    with Segment(scratch / "shop.db") as segment:
        for at in range(0, 200, 10):
            factor = 10 if at >= 100 else 1
            segment.window(T + at, T + at + 10, (WEB, {
                ("main", "handle", "price_cart"): 7 if at >= 100 else 8, ("main", "handle", "render", "helper0"): 200,
                **{("main", "handle", "price_cart", f"helper{number}"): 5 * factor for number in range(8)}}))
    return Store(scratch / "shop.db", SANITIZED)


def test_a_diff_names_the_deepest_function_that_explains_the_change(deployed):
    sides = "--since", T + 100, "--until", T + 200, "--base-since", T, "--base-until", T + 100
    causes = [row["function"] for row in deployed.table("diff", *sides)["causes"]]
    assert causes[0] == "price_cart" and sorted(causes[1:]) == [f"helper{number}" for number in range(8)]
    text = deployed.ctl("diff", *sides).stdout
    assert text.index("price_cart") < text.index("helper")


@pytest.mark.parametrize("typed, meant", [
    (["--unit", "web", *RANGE], ['{unit="web.service"}', *RANGE]),
    (["--service", "web", "--service", "db", *RANGE], RANGE),
    (["--since", T, "--until", "+15s"], ["--since", T, "--until", T + 15]),
    (["--around", T + 310], ["--since", T + 10, "--until", T + 610])])
def test_what_people_type_means_the_same_as_the_long_form(known, typed, meant):
    assert folded(known, *typed) == folded(known, *meant) != {}


def test_json_is_a_flag_and_a_unit_without_its_ending_gets_a_hint(known):
    assert known.ctl("query", *RANGE, "--json").stdout == known.ctl("query", *RANGE, "--format", "json").stdout
    result = known.ctl("query", '{unit="web"}', *RANGE)
    assert "web.service" in result.stdout + result.stderr


def test_a_hint_does_not_put_heap_into_the_history(known):
    result = known.ctl("query", "inuse_space", *RANGE)
    assert "record" in result.stdout + result.stderr and "setting" not in result.stdout + result.stderr


def test_answers_name_their_selector(known):
    selector = '{comm=~"ngin."}'
    assert selector in known.table("query", selector, *RANGE)["selector"]
    for name in ("html", "svg", "pprof"):
        output = known.ctl("query", selector, *RANGE, "--format", name, text=False).stdout
        assert b"ngin." in (gzip.decompress(output) if name == "pprof" else output), name


def test_on_a_terminal_a_bare_query_starts_with_the_services(known):
    ours, theirs = pty.openpty()
    subprocess.run([known.build / "profctl", *known.target, "query", *map(str, RANGE)], stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = terminal.read(1 << 16).decode()
    assert shown.index("web") < shown.index("parse") and "web" not in known.ctl("query", *RANGE).stdout


def test_a_long_id_does_not_break_a_table(scratch):
    with Segment(scratch / "ids.db") as segment:
        segment.window(T, T + 10, ({**WEB, "container": "0123456789abcdef" * 4}, {("main",): 1}))
    store = Store(scratch / "ids.db")
    text = store.ctl("query", "--by", "container", "--format", "processes").stdout
    assert "0123456789ab" in text and "0123456789abcdef" * 2 not in text
    assert "0123456789abcdef" * 4 in store.ctl("query", "--by", "container", "--json").stdout
