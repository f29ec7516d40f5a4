"""The source ros2, on stand-ins for libtracetools. The right answers are in tests/workloads/nodes.c."""
import os

import pytest

from harness import ROOT, needs_root
from probing import Server, record, recording

pytestmark = needs_root
FORMS = {"humble": (), "jazzy": ("-DJAZZY", "-fcf-protection")}
SYMBOLS = {"subscription": "void (Node::*)(Scan<float, 3> const&)", "timer": "Node::tick()", "service": "Node::reset()"}


@pytest.fixture
def build(compile_workload):
    """The nodes, their library, and an environment that joins them."""
    def both(form, *flags):
        library = compile_workload(ROOT / "tests/fakes/tracetools.c", "-shared", "-fPIC", *FORMS[form], *flags,
                                   name="libtracetools.so")
        nodes = compile_workload("nodes.c", "-no-pie", *FORMS[form], f"-L{library.parent}", "-ltracetools")
        return nodes, library, {**os.environ, "LD_LIBRARY_PATH": str(library.parent)}
    return both


@pytest.mark.parametrize("form, tracer, has_symbols", [("humble", {}, True), ("jazzy", {}, False),
                                                       ("jazzy", {"TRACER": "1"}, True)])
def test_every_callback_of_launched_nodes_is_counted_and_named(checked, build, form, tracer, has_symbols):
    nodes, _, environment = build(form)
    result = record(checked, "--sources", "ros2", "--", nodes, "launch", "arm", "leg", "eye", env=environment | tracer)
    spans = result.spans()
    assert sorted((row["node"], row["kind"], row["name"], row["count"]) for row in spans["rows"]) == [
        (f"/robot/{node}", *rest) for node in ("arm", "eye", "leg")
        for rest in (("service", "/reset", 3), ("subscription", f"/{node}/scan", 1000), ("timer", "timer 5ms", 20))]
    assert len({row["pid"] for row in spans["rows"]}) == 3
    assert (spans["lost"], spans["starts_without_end"], spans["ends_without_start"]) == (0, 3, 0)
    for row in spans["rows"]:
        assert row["symbol"] == (SYMBOLS[row["kind"]] if has_symbols else None)
        assert row["kind"] != "timer" or row["min_ns"] >= 3 * 10**6
    assert {(row["name"].endswith("scan"), row["intra_process"]) for row in result.spans("--each")["rows"]} == \
        {(True, True), (False, False)}


def test_a_node_that_runs_already_is_timed_without_names(store, build):
    nodes, _, environment = build("humble")
    with Server(nodes, "late", "arm", env=environment) as node:
        with recording(store, "--pid", node.pid, "--sources", "ros2", ends_itself=True) as result:
            node.ask("go")
    assert sorted(result.counts().values()) == [3, 20, 1000]
    assert "start the recording before them" in result.summary


def test_a_library_that_was_not_probed_is_named(store, build):
    nodes, library, _ = build("jazzy")
    command = ["--sources", "ros2", "--", "env", f"LD_LIBRARY_PATH={library.parent}", nodes, "node", "arm"]
    result = record(store, *command, env=build("humble")[2])
    assert f"a process used {library}, which had no probes" in result.summary and not result.counts()
    assert record(store, "--probe", library, *command).counts()["/arm/scan"] == 1000


def test_functions_that_a_linker_has_folded_are_refused(store, build):
    nodes, library, environment = build("humble", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
    result = record(store, "--sources", "ros2", "--probe", library, "--", nodes, "node", "arm", env=environment,
                    status=1)
    assert "has one address with ros_trace_" in result.summary
