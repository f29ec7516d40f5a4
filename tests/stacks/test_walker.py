"""Stacks that no copy can hold are walked in the kernel, and what is walked there is never wrong."""
import pytest

from harness import SAMPLED, needs_root, second_try

pytestmark = needs_root

BEYOND_A_COPY = {
    "a frame of a megabyte": (["large", 1000000], ["main", "large", "leaf"]),
    "a thousand large frames": (["deep_and_large", 1000],
                                ["main", "deep_and_large", *["recurse_widely"] * 1000, "leaf"]),
    "an alternate signal stack": (["signalled", 1], ["main", "signalled", "interrupted", "raise"]),
    "one inside the thread's own": (["signalled_nearby", 0], ["main", "signalled_nearby", "interrupted", "raise"]),
}


@pytest.mark.parametrize("case", BEYOND_A_COPY)
@second_try(SAMPLED)
def test_a_stack_beyond_a_copy_becomes_whole(daemon, shell, compile_workload, case):
    (name, number), path = BEYOND_A_COPY[case]
    shell.run(f"{compile_workload('frames.c')} {name} 1 {number}")
    profile = daemon.query("--focus", "^leaf$")
    assert profile.share(*path) == pytest.approx(profile.data["whole"]), "a whole stack has other callers"
    assert profile.share(*path) > 0.6, profile
    assert daemon.status()["walker"]["samples"] >= profile.whole(*path)


@second_try(SAMPLED)
def test_a_recording_has_a_walker_too(store, compile_workload):
    assert store.record(compile_workload("frames.c"), "large", 1, 1000000).share("main", "large", "leaf") > 0.6


@second_try(SAMPLED)
def test_without_the_walker_such_a_stack_is_marked_and_others_are_whole(start_daemon, shell, compile_workload):
    daemon = start_daemon("--pid", shell.pid, "--unwind", "copy")
    shell.run(f"{compile_workload('frames.c')} large 0.3 1000000; {compile_workload('frames.c')} deep 0.3 100")
    profile, status = daemon.query(), daemon.status()
    assert profile.count("[truncated]", "large", "leaf") == pytest.approx(0.3 * 499, rel=0.15)
    assert profile.whole("main", "deep", *["recurse"] * 100, "leaf") == pytest.approx(0.3 * 499, rel=0.15)
    assert status["walker"] is None
    assert status["truncated_by_reason"]["past_stack_copy"] >= profile.count("large", "leaf")


@second_try(SAMPLED)
def test_a_small_stack_is_left_to_the_copy_which_is_cheaper(daemon, shell, named):
    shell.run(f"{named('inner')} 0.5")
    assert daemon.query().share("main", "outer", "inner") > 0.9
    assert daemon.status()["walker"]["samples"] < 10


@second_try(SAMPLED)
def test_the_tables_of_a_library_that_was_replaced_invent_no_caller(daemon, shell, compile_workload):
    libraries = [compile_workload("library.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DROOM={room}")
                 for name, room in (("early", 200), ("later", 232))]
    places = shell.run(f"{compile_workload('lifecycle.c')} reload-below 0.25 {' '.join(map(str, libraries * 3))}")
    assert len(set(places.split())) == 1, "the loader did not reuse the address"
    for name in ("early", "later"):
        profile = daemon.query("--focus", f"^{name}$")
        assert profile.seconds == pytest.approx(0.75, rel=0.15)
        assert profile.share("main", "below_large_frame", "reload", "enter", name) == \
            pytest.approx(profile.data["whole"]), profile
        assert profile.data["whole"] > 0.5


@second_try(SAMPLED)
def test_more_tables_than_the_pool_holds_are_slower_but_right_and_do_not_thrash(start_daemon, shell, compile_workload,
                                                                                scratch):
    rows = ".rept 500\npush %rax\n.cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8\n.endr\n"
    (scratch / "rows.s").write_text(f'.text\n.rept 25\n.cfi_startproc\n{rows}ret\n.cfi_endproc\n.endr\n'
                                    '.section .note.GNU-stack,"",@progbits\n')
    program = compile_workload("frames.c", str(scratch / "rows.s")).read_bytes()
    for number in range(12):
        (scratch / f"copy{number}").write_bytes(program + bytes(number))
        (scratch / f"copy{number}").chmod(0o755)
    daemon = start_daemon("--pid", shell.pid, "--unwind-pool", "1MiB", frequency=199)
    shell.run(f"for program in {scratch}/copy*; do $program large 0.3 50000 & done; wait")
    profile, walker = daemon.query("--focus", "^leaf$"), daemon.status()["walker"]
    assert profile.share("main", "large", "leaf") == 1 and profile.seconds == pytest.approx(3.6, rel=0.15)
    assert 0 < walker["samples"] < 0.7 * profile.samples, "some of the programs should fit, and not all"
    assert walker["pool_resets"] == 0 and walker["pool_used_bytes"] <= walker["pool_bytes"]
