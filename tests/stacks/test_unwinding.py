"""Each kind of frame gives the callers that the workload is known to have, or an honest mark."""
import os
import re
import shutil
import signal

import pytest

from harness import SAMPLED, needs_root, run, second_try

pytestmark = needs_root
MOSTLY = 0.9  # the rest is starting and exiting


@pytest.fixture
def frames(store, compile_workload):
    return lambda case, number=0, **options: store.record(compile_workload("frames.c"), case, 0.4, number, **options)


def test_recursion_a_thousand_deep(frames):
    assert frames("deep", 1000).share("main", "deep", *["recurse"] * 1000, "leaf") > MOSTLY


def test_recursion_past_the_limit_is_marked(frames):
    profile = frames("deep", 3000)
    assert profile.count("[truncated]", *["recurse"] * 2000) > MOSTLY * profile.samples
    assert profile.whole("leaf") == 0


def test_a_large_frame_with_untouched_pages(frames):
    assert frames("large", 56000).share("main", "large", "leaf") > MOSTLY


def test_a_function_that_realigns_its_stack(frames):
    assert frames("realigned").share("main", "realigned", "leaf") > MOSTLY


def test_a_signal_handler_continues_into_the_interrupted_code(frames):
    profile = frames("signalled")
    assert profile.share("handler", "leaf") > MOSTLY
    assert profile.whole("main", "signalled", "interrupted", "raise") >= profile.count("handler")


@second_try(SAMPLED)
def test_the_vdso(frames):
    profile = frames("vdso")
    inside = sum(count for stack, count in profile.stacks if "vdso" in stack and len(stack) > stack.index("vdso") + 2)
    assert profile.share("main", "vdso") > MOSTLY
    assert inside > 0.3 * profile.samples
    assert profile.data["whole"] > 0.99


@pytest.mark.parametrize("flags", [["-fuse-ld=bfd"], ["-fuse-ld=gold"], ["-fuse-ld=lld"],
                                   ["-fcf-protection", "-Wl,-z,ibtplt"]], ids=" ".join)
def test_the_plt(store, compile_workload, flags):
    profile = store.record(compile_workload("frames.c", *flags), "plt", 0.4, status=signal.SIGPROF)
    assert profile.share("main", "plt", "getpgrp@plt") > MOSTLY


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@second_try(SAMPLED)
def test_lazy_binding(store, compile_workload, linker):
    program = compile_workload("frames.c", f"-fuse-ld={linker}", "-Wl,-z,lazy")
    profile = store.record("env", "LD_BIND_NOT=1", program, "library_calls", 0.4)
    binding = sum(count for stack, count in profile.stacks
                  if re.search(";library_calls;(_dl_runtime_resolve|ld-linux)", ";".join(stack)))
    assert binding > 0.5 * profile.samples
    assert profile.share("main", "library_calls") > MOSTLY
    assert profile.data["whole"] > 0.99


def test_kernel_frames_follow_the_system_call(frames):
    profile = frames("system_calls")
    in_kernel = sum(count for stack, count in profile.stacks if "getppid" in stack and stack[-1].endswith("_[k]"))
    assert profile.share("main", "system_calls") > MOSTLY
    assert in_kernel > 0
    assert profile.count("do_syscall_64_[k]") > 0


def test_a_fault_at_the_start_of_a_function_is_not_taken_for_a_system_call(frames):
    profile = frames("faults")
    assert profile.whole("main", "faults", "fault_once", "on_next_page") > 20
    assert profile.count("before") == 0


@second_try(SAMPLED)
def test_vfork(frames):
    profile = frames("vforks")
    assert profile.whole("main", "vforks", "vfork_once", "vfork") == profile.count("vfork") > 0
    assert profile.data["whole"] > 0.99
    assert profile.count("[exit]") > 0


@second_try(SAMPLED)
def test_starting_threads(frames):
    profile = frames("threads")
    assert profile.whole("main", "threads", "start_thread_once", "pthread_create") > 0
    assert profile.data["whole"] > 0.99, profile


def test_a_function_that_ends_in_a_call_that_never_returns(store, compile_workload):
    profile = store.record(compile_workload("frames.c", "-falign-functions=1"), "ends_in_call", 0.4)
    assert profile.share("main", "ends_in_call", "never_returns", "leaf") > MOSTLY


def test_anonymous_code_with_a_frame_pointer(frames):
    assert frames("generated").share("main", "generated", "[anon]") > MOSTLY


def test_code_that_has_moved_without_a_record_is_found(store, compile_workload):
    assert store.record(compile_workload("frames.c"), "moved", 1.5).share("main", "moved", "[anon]") > MOSTLY


def test_an_unknown_address_just_before_the_end_costs_no_other_samples(store, compile_workload):
    profile = store.record(compile_workload("frames.c"), "moved", 0.1, 1)
    assert profile.share("main", "moved", "leaf") > MOSTLY, profile


@second_try(SAMPLED)
def test_a_symbol_without_a_size_does_not_claim_the_code_after_its_own(store, compile_workload):
    profile = store.record(compile_workload("frames.c", "-fno-omit-frame-pointer"), "bare", 0.4)
    unnamed = sum(count for stack, count in profile.stacks if stack[-2:-1] == ["bare"] and "frames+0x" in stack[-1])
    assert unnamed > MOSTLY * profile.samples
    assert profile.count("sizeless") < 0.02 * profile.samples


NO_EH_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


@pytest.mark.parametrize("flags", [[*NO_EH_FRAME, "-fno-omit-frame-pointer"], [*NO_EH_FRAME, "-g"],
                                   [*NO_EH_FRAME, "-g", "-gz"], ["-Wl,--no-eh-frame-hdr"]],
                         ids=["frame pointers", ".debug_frame", "compressed .debug_frame", "no .eh_frame_hdr"])
def test_other_sources_of_unwind_data(store, named, flags):
    assert store.record(named("inner", *flags), 0.3).share("main", "outer", "inner") > MOSTLY


def test_debug_frame_in_a_separate_file(store, named, scratch):
    run("objcopy", "--only-keep-debug", named("inner", *NO_EH_FRAME, "-g"), scratch / "apart.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={scratch}/apart.debug", named("inner", *NO_EH_FRAME, "-g"),
        scratch / "apart")
    assert store.record(scratch / "apart", 0.3).share("main", "outer", "inner") > MOSTLY


def test_a_file_without_section_headers(store, named, scratch):
    image = bytearray(named("inner").read_bytes())
    image[0x28:0x30] = bytes(8)
    image[0x3c:0x40] = bytes(4)
    (scratch / "headless").write_bytes(image)
    (scratch / "headless").chmod(0o755)
    assert store.record(scratch / "headless", 0.3).share("__libc_start_main") > MOSTLY


def test_three_million_unwind_rows_in_one_file(store, named, scratch):
    rows = ".rept 500\npush %rax\n.cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8\n.endr\n"
    (scratch / "rows.s").write_text(f'.text\n.rept 3000\n.cfi_startproc\n{rows}ret\n.cfi_endproc\n.endr\n'
                                    '.section .note.GNU-stack,"",@progbits\n')
    assert store.record(named("inner", str(scratch / "rows.s")), 0.5).share("main", "outer", "inner") > MOSTLY


def test_five_hundred_libraries_in_one_stack(store, compile_workload, scratch):
    library = compile_workload("library.c", "-shared", "-fPIC")
    paths = [scratch / f"lib{number}.so" for number in range(500)]
    for path in paths:
        shutil.copy(library, path)
        with path.open("ab") as file:
            file.write(os.urandom(8))
    profile = store.record(compile_workload("lifecycle.c"), "chain", 0.5, *paths, frequency=199)
    assert profile.count("inner") == profile.whole("main", *["enter"] * 500, "inner") > 80
