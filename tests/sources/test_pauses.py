"""profd.h and record --paused."""
import os
import socket

import pytest

from harness import ROOT, TIMED, needs_root, run, second_try


def record(store, *arguments):
    store.add("record", "--frequency", 999, *arguments)
    return store.query(store.selector)


@needs_root
@pytest.mark.parametrize("compiler", ["gcc", "g++"])
@second_try(TIMED)
def test_only_what_lies_between_resume_and_pause_is_recorded(store, compile_workload, compiler):
    program = compile_workload("paused.c", "-Wall", "-Wextra", "-Werror", compiler=compiler)
    profile = record(store, "--paused", "--", "sh", "-c", f"{program} 0.3; true")
    assert profile.count("set_up") == profile.count("between") == 0
    assert min(profile.count("first_part"), profile.count("second_part")) > 150
    assert profile.data["collected_ns"] < 0.75 * (profile.data["end_ns"] - profile.data["start_ns"])


@needs_root
def test_without_the_flag_a_recording_starts_at_once(store, compile_workload):
    profile = record(store, "--", compile_workload("paused.c"), 0.2)
    assert profile.count("set_up") > 100 and profile.count("between") == 0


@needs_root
def test_a_program_that_never_resumes_is_told_why_nothing_is_there(store, named):
    said = store.ctl("record", "--paused", "--", named("idler"), 0.1).stderr
    assert "profd_resume" in said


def test_outside_a_recording_nothing_is_sent_even_if_the_number_is_reused(compile_workload):
    program = compile_workload("paused.c")
    run(program, 0)
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs:
        ours.setblocking(False)
        inode = os.fstat(theirs.fileno()).st_ino
        run(program, 0, env={"PROFD_CONTROL": f"{theirs.fileno()}:{inode + 1}"}, pass_fds=[theirs.fileno()])
        with pytest.raises(BlockingIOError):
            ours.recv(16)
        ours.close()
        run(program, 0, env={"PROFD_CONTROL": f"{theirs.fileno()}:{inode}"}, pass_fds=[theirs.fileno()])


@pytest.mark.parametrize("compiler, language, standard", [("gcc", "c", "c99"), ("clang", "c", "c17"),
                                                          ("g++", "c++", "c++11")])
def test_the_header_compiles_strictly(compiler, language, standard):
    run(compiler, "-x", language, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only",
        f"-I{ROOT}/client", "-", input='#include "profd.h"\nint main(void) { profd_pause(); profd_resume(); }\n')
