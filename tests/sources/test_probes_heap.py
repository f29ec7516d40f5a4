"""The source heap. The right answers are in the workloads' sources."""
import pytest

from harness import SAMPLED, needs_root, second_try
from probing import Server, record, recording

pytestmark = needs_root


@pytest.fixture(scope="module")
def probed(compile_workload):
    return compile_workload("probed.c", "-fcf-protection=none")


def record_heap(store, *command):
    return record(store, "--sources", "heap", "--", *command)


@second_try(SAMPLED)
def test_a_leak_is_found_among_churn_through_the_same_wrapper_and_freed_memory_is_not(store, probed):
    result = record_heap(store, probed, "heap", 30000)
    live, space, objects = (result.profile(kind) for kind in ("inuse_space", "alloc_space", "alloc_objects"))
    assert live.value("leak", "allocate", "malloc") == pytest.approx(3000 * 1000, rel=0.1), live
    assert live.count("churn_small") == live.count("churn_large") == live.count("hoard") == 0, live

    heaps = result.heaps()
    row, = heaps["rows"]
    thread_bytes = space.value("pthread_create")
    assert heaps["lost"] == row["failures"] == row["reused_while_live"] == 0
    assert objects.total == row["allocations"] == 66000 + objects.value("pthread_create")
    assert space.total == row["allocated_bytes"] == 30000 * 3100 + 3000 * 6000 + thread_bytes
    assert live.total == row["live_bytes"] == 3000 * 1000 + thread_bytes

    assert space.samples < objects.total / 2
    assert space.value("churn_large") == pytest.approx(30000 * 3000, rel=0.1)
    assert space.value("hoard") == pytest.approx(3000 * 5000, rel=0.15)
    assert objects.value("churn_small") == pytest.approx(30000, rel=0.5)
    assert "a hit" in result.summary


@pytest.mark.parametrize("flags", [("-fcf-protection=none",), ("-static",)], ids=["dynamic", "static"])
def test_each_function_of_the_family_counts_once(checked, compile_workload, flags):
    with Server(compile_workload("probed.c", *flags)) as server:
        server.ask("often")
        with recording(checked, "--pid", server.pid, "--sources", "heap") as result:
            server.ask("every-kind")
    heaps = result.heaps()
    expected = {"allocations": 11, "allocated_bytes": 2047, "live_bytes": 2035, "releases": 2, "failures": 1,
                "unknown_releases": 0}
    assert heaps["rows"][0].items() >= expected.items() and heaps["lost"] == 0
    assert result.profile("inuse_space").value("every_kind") == 2035


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_new_counts_once_and_may_throw(store, compile_workload, flags):
    result = record_heap(store, compile_workload("throwing.cc", "-std=c++17", *flags, compiler="g++"))
    assert result.output == "26 3825 100\n"
    assert result.profile("alloc_objects").value("make_objects") == 7
    assert result.profile("inuse_space").value("make_objects") == 4360
    heaps = result.heaps()
    assert (heaps["rows"][0]["failures"], heaps["lost"]) == (1, 0)


def test_each_program_of_a_process_has_its_own_heap_even_if_it_ends_paused(store, probed):
    result = record_heap(store, "sh", "-c", f"exec {probed} every-kind 0 pause 0")
    rows = {row["comm"]: row for row in result.heaps()["rows"]}
    assert rows["sh"]["pid"] == rows["probed"]["pid"] and rows["probed"]["live_bytes"] == 2035
    assert result.profile("inuse_space").value("every_kind") == 2035
