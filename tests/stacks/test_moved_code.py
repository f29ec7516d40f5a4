"""Code that a program has moved to anonymous memory, as for huge pages, keeps its names. Other code there gets none."""
import subprocess

import pytest

from harness import SAMPLED, needs_root, second_try

pytestmark = needs_root


@pytest.fixture
def relocated(compile_workload):
    return lambda *flags: compile_workload("relocated.c", "-D_GNU_SOURCE", *flags)


@pytest.mark.parametrize("case, flags", [("copy", "-fuse-ld=bfd"), ("copy", "-fuse-ld=lld"),
                                         ("copy", "-Wl,-z,noseparate-code"), ("memfd", "-fuse-ld=bfd")])
@second_try(SAMPLED)
def test_moved_code_has_its_names_and_callers(store, relocated, case, flags):
    profile = store.record(relocated(flags), case, 0.4, stdin=subprocess.DEVNULL)
    assert profile.share("main", "outer", "leaf") > 0.9, profile


@second_try(SAMPLED)
def test_code_that_was_moved_before_profd_started(start_daemon, waiting, relocated):
    process = waiting("copy", "0.4", program=relocated())
    daemon = start_daemon("--pid", process.pid)
    process.go()
    assert daemon.query("cpu").share("main", "outer", "leaf") > 0.9


@second_try(SAMPLED)
def test_other_code_in_the_same_place_does_not_get_the_file_s_names(store, relocated):
    profile = store.record(relocated(), "other", 0.4, stdin=subprocess.DEVNULL)
    assert profile.count("spare") == 0 and profile.count("[anon]") > 0.8 * profile.samples, profile


@second_try(SAMPLED)
def test_node_s_c_code_on_large_pages_is_not_taken_for_javascript(store):
    script = "const bytes = Buffer.alloc(1e6, 'text'); while (process.cpuUsage().user < 8e5) zlib.deflateSync(bytes)"
    profile = store.record("node", "--use-largepages=on", "-e", script, frequency=499)
    if "large pages" in store.result.stderr.lower():
        pytest.skip(f"this node cannot move its code: {store.result.stderr.splitlines()[0]}")
    in_javascript = sum(count for frames, count in profile.stacks if frames[-1] == "[v8]")
    assert in_javascript < 0.2 * profile.samples and profile.count("deflate") > 0.4 * profile.samples, profile
