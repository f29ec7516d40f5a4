"""The formats svg and speedscope, and inverted stacks."""
import json
from xml.etree import ElementTree

import pytest

from harness import Store
from known import HOSTILE, RANGE, WEB, T
from segments import WEIGHT, Segment

SVG = "{http://www.w3.org/2000/svg}"


def boxes(picture):
    return {group.find(f"{SVG}title").text: group.find(f"{SVG}rect").attrib
            for group in ElementTree.fromstring(picture).iter(f"{SVG}g")}


def test_an_svg_has_each_frame_at_its_place_and_width(known, scratch):
    known.ctl("query", *RANGE, "-o", scratch / "a.svg")
    found = boxes((scratch / "a.svg").read_bytes())
    whole, serve, lookup = (found[title] for title in
                            ("all (1.00 s, 100.0%)", "serve (500.0 ms, 50.0%)", "lookup (250.0 ms, 25.0%)"))
    assert float(serve["width"]) == pytest.approx(float(whole["width"]) / 2, abs=1)
    assert float(lookup["x"]) == pytest.approx(float(serve["x"]) + float(serve["width"]), abs=1.1)
    assert int(lookup["y"]) == int(serve["y"]) == int(whole["y"]) + 36


def test_names_stay_text_in_an_svg(scratch):
    names = [*HOSTILE[:4], "a&b]]>", "\uffff", "é" * 300]
    with Segment(scratch / "odd.db") as segment:
        segment.window(T, T + 1, (WEB, {(name,): 1 for name in names}))
    picture = Store(scratch / "odd.db").ctl("query", "--format", "svg").stdout
    assert {title.rsplit(" (", 1)[0] for title in boxes(picture)} == {"all", *names[:5], "\ufffd", names[6]}
    assert {node.tag.removeprefix(SVG) for node in ElementTree.fromstring(picture).iter()} == \
        {"svg", "rect", "text", "g", "title"}


def test_speedscope_has_the_same_stacks_as_folded(known, scratch):
    known.ctl("query", *RANGE, "--by", "comm", "-o", scratch / "a.speedscope.json")
    data = json.loads((scratch / "a.speedscope.json").read_text())
    [profile] = data["profiles"]
    assert (profile["type"], profile["unit"], profile["endValue"]) == ("sampled", "nanoseconds", 100 * WEIGHT)
    lines = {";".join(data["shared"]["frames"][frame]["name"] for frame in stack) + f" {weight}"
             for stack, weight in zip(profile["samples"], profile["weights"], strict=True)}
    assert lines == set(known.ctl("query", *RANGE, "--by", "comm", "--format", "folded").stdout.splitlines())


def test_inverting_turns_stacks_round_with_their_inlined_frames(known):
    result = known.ctl("query", *RANGE, "--invert", "--format", "folded")
    assert result.stdout.splitlines()[:2] == [f"parse;serve;main {40 * WEIGHT}", f"hash;lookup;main {25 * WEIGHT}"]
    assert "95.0% whole" in result.stderr
    assert "--invert is for formats that show stacks" in known.ctl("query", "--invert", status=2).stderr


def test_columns_line_up_after_wide_and_combining_characters(scratch):
    columns_of = {"plain": 5, "数据库": 6, "cafe\u0301": 4}
    with Segment(scratch / "wide.db") as segment:
        segment.window(T, T + 10, *(({"comm": name}, {("work",): 1}) for name in columns_of))
    text = Store(scratch / "wide.db").ctl("query", "--format", "processes", "--by", "comm").stdout
    for name, columns in columns_of.items():
        assert f"  {name}{' ' * (6 - columns)}  100% work\n" in text
