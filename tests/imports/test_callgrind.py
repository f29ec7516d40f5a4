"""The callgrind format, against Valgrind's own tools."""
import re

from foreign import PERF_SCRIPT
from harness import run, slow


def annotate(path, *flags):
    """The totals, and each function's costs. It fails at any warning."""
    result = run("callgrind_annotate", "--auto=no", "--show-percs=no", "--threshold=100", *flags, path)
    assert not result.stderr and "WARNING" not in result.stdout, result.stderr
    costs = {}
    row = r"^ *((?:[\d,.]+ +)+)(PROGRAM TOTALS|\S+?:.*?)(?: \[[^]]*\])?$"
    for numbers, name in re.findall(row, result.stdout, re.MULTILINE):
        values = [int(number.replace(",", "").replace(".", "0")) for number in numbers.split()]
        # profd keeps bare addresses apart by their files, and Valgrind's tool does not.
        name = re.sub(r".*`(?=0x)", "", name.partition(":")[2] or name)
        costs[name] = [sum(pair) for pair in zip(values, costs.get(name, [0] * len(values)))]
    return costs.pop("PROGRAM TOTALS"), costs


def test_inclusive_costs_are_right_under_recursion(checked, scratch):
    checked.load_text("a;a;a 1\na;b;a;b;c 10\nb;a 100\nb 1000\n")
    checked.ctl("query", checked.selector, "-o", scratch / "callgrind.out.1")
    totals, own = annotate(scratch / "callgrind.out.1")
    assert totals == [1111] and sum(value for value, in own.values()) == 1111
    _, inclusive = annotate(scratch / "callgrind.out.1", "--inclusive=yes")
    assert inclusive.items() >= {"a": [111], "b": [1110], "c": [10], "a'2": [11], "a'3": [1]}.items()


def test_several_types_are_events_with_files_and_lines(checked, scratch):
    checked.load_text(PERF_SCRIPT + PERF_SCRIPT.replace("cpu-clock:ppp", "page-faults").replace("00000 ", " "))
    path = scratch / "both.callgrind"
    checked.ctl("query", checked.select("cpu,pmu_page_faults"), "-o", path)
    totals, inclusive = annotate(path, "--inclusive=yes")
    assert totals == [1500000, 15] and inclusive["ns::café"] == [1000000, 10]
    assert re.search(r"fl=\(\d\).*\nfn=.*\n(c.*\n)+12 1000000 10\n", path.read_text()) and " x.cc\n" in path.read_text()
    checked.load(path)
    assert checked.query(checked.selector).unit == "ns"
    assert checked.edges("pmu_page_faults", "--lines")["ns::café x.cc:12", "vfs_read_[k]"] == 10


@slow
def test_what_valgrind_records_keeps_its_costs_on_the_way_in_and_out(checked, compile_workload, scratch):
    recorded, exported = scratch / "recorded", scratch / "again.callgrind"
    run("valgrind", "--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes", "--cache-sim=yes",
        f"--callgrind-out-file={recorded}", compile_workload("probed.c", "-g"), "churn", 100, "every-kind", 0)
    assert not re.search("left out|cut off", checked.load(recorded))
    totals, own = annotate(recorded, "--show=Ir,Dr")
    checked.ctl("query", checked.select("Ir,Dr"), "-o", exported)
    assert annotate(exported)[1] == own and own["churn_small"][0] > 100
    assert [sum(checked.folded(kind).values()) for kind in ("", "Dr")] == [sum(row) for row in zip(*own.values())]
    inclusive = annotate(recorded, "--inclusive=yes", "--show=Ir")[1]["every_kind"]
    assert annotate(exported, "--inclusive=yes", "--show=Ir")[1]["every_kind"] == inclusive
    assert checked.query(checked.selector).value("every_kind") == checked.edges()["run", "every_kind"]
    assert totals[0] > 10**5
