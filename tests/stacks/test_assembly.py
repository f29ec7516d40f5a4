"""Code with neither tables nor frame pointers gives the callers that it is known to have, or an honest mark."""
import pytest

from harness import SAMPLED, WORKLOADS, needs_root, run, second_try

pytestmark = needs_root
FOLLOWED = ["pushes", "realigns", "with_helper", "dispatches", "calls_back", "ends_in_jump"]


@pytest.fixture
def assembled(compile_workload):
    return compile_workload("assembled.c", WORKLOADS / "assembly.S", "-fno-omit-frame-pointer")


def test_each_function_has_its_own_caller(store, assembled):
    profile = store.record(assembled, 0.1)
    for name in FOLLOWED:
        assert profile.whole("main", f"to_{name}", name) == profile.count(name) > 80, profile
    assert profile.whole("to_with_helper", "with_helper", "helper") == profile.count("helper") > 80
    assert profile.whole("to_calls_back", "calls_back", "called_back") > 80


@second_try(SAMPLED)
def test_a_caller_that_cannot_be_trusted_is_left_out(store, assembled):
    profile = store.record(assembled, 0.1)
    for name in "misled", "computes_its_frame":
        assert profile.count("[truncated]", name) >= profile.count(name) - 2, profile
    assert profile.count("misled") > 80 and profile.count("misleads", "misled") == 0
    assert profile.data["whole"] == pytest.approx(6 / 8, abs=0.03)


def test_a_stripped_library_has_a_frame_for_each_function(store, compile_workload, scratch):
    (scratch / "exports").write_text("{ global: *; local: helper; misled; };")
    run("gcc", "-shared", "-s", f"-Wl,--version-script={scratch}/exports", WORKLOADS / "assembly.S",
        "-o", scratch / "libasm.so")
    program = scratch / "assembled"
    run("gcc", "-O2", "-rdynamic", WORKLOADS / "assembled.c", scratch / "libasm.so", "-o", program)
    profile = store.record(program, 0.1)
    for name in FOLLOWED:
        assert profile.whole("main", f"to_{name}", name) == profile.count(name) > 80, profile
    helpers = {frames[frames.index("with_helper") + 1] for frames, count in profile.stacks
               if "with_helper" in frames[:-1] and count > 2}
    assert len(helpers) == 1 and helpers.pop().startswith("libasm.so+0x")
