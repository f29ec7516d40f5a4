"""Generated code gets its names from perf maps and jitdump: the right ones, or none."""
import re
import shlex
from pathlib import Path

import pytest

from harness import NOBODY, SAMPLED, needs_root, second_try, wait_until

pytestmark = needs_root


def contained(*command, before="true"):
    """With pids and a /tmp of its own, so that its files are found only through its root, and go with it."""
    return ["unshare", "--pid", "--fork", "--mount", "--mount-proc", "sh", "-c",
            f'exec 3<"$0"; mount -t tmpfs none /tmp && cd /tmp && cat <&3 >program && chmod +x program && {before} && '
            'exec ./program "$@"', *command]


@pytest.fixture
def compiler(compile_workload):
    return compile_workload("compiler.c")


def assert_never_wrong(profile):
    assert profile.count("run_red", "jit_sky") == profile.count("run_sky", "jit_red") == 0, profile


def test_a_perf_map_in_a_container_names_a_reused_address(store, compiler):
    profile = store.record(*contained(compiler, "map", 0.7, 3))
    assert_never_wrong(profile)
    assert profile.whole("main", "run_red", "jit_red") > 900 and profile.whole("main", "run_sky", "jit_sky") > 450


def test_reuse_between_two_readings_of_a_map_gives_no_wrong_name(store, compiler):
    profile = store.record(*contained(compiler, "map", 0.01, 80))
    assert_never_wrong(profile)
    assert profile.count("[anon]") > 300


@second_try(SAMPLED)
def test_a_jitdump_tells_even_such_reuse(store, compiler, scratch):
    profile = store.record(compiler, "dump", 0.01, 80, cwd=scratch)
    assert_never_wrong(profile)
    assert profile.count("jit_red") + profile.count("jit_sky") > 0.9 * profile.samples, profile


def test_a_file_that_another_user_owns_is_not_trusted(store, compiler):
    profile = store.record(*contained(compiler, "map", 0.4, 1, NOBODY))
    assert profile.count("jit_red") == 0 and profile.whole("run_red", "[anon]") > 300
    assert "does not own it" in store.result.stderr


def test_a_map_that_an_earlier_process_left_is_not_used(store, compiler):
    script = 'echo 10000000 10 stale >/tmp/perf-10.map; sleep 0.1; echo 9 >/proc/sys/kernel/ns_last_pid'
    fresh = f"{script}; (exec ./program silent 0.4 1) & echo $!; wait; exit"
    profile = store.record(*contained(compiler, before=fresh))
    assert store.result.stdout == "10\n"
    assert profile.count("stale") == 0 and profile.whole("run_red", "[anon]") > 300


@pytest.mark.parametrize("addresses, most_mib", [(1000, 24), (1_000_000, 96)])
def test_a_map_of_a_million_lines_leaves_the_memory_flat(start_daemon, shell, compiler, addresses, most_mib):
    """Their names alone are 100 MB. Replaced ones are dropped; too many live ones are given up, with a complaint."""
    daemon = start_daemon("--pid", shell.pid, frequency=49)

    def peak_mib():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1024
    before = peak_mib()
    lines = f'for (n = 0; n < 1e6; n++) printf "%x 10 %s%d\\n", 4096 + n % {addresses} * 16, "{"f" * 94}", n'
    command = contained(compiler, "append", 200, 1, before=f"awk 'BEGIN {{ {lines} }}' >perf-1.map")
    shell.run(f"{shlex.join(map(str, command))} &")
    if addresses == 1000:
        wait_until(lambda: daemon.query().count("run_red", "jit_red"), 120)
    else:
        wait_until(lambda: "past 64 MiB" in daemon.log() and daemon.query().count("run_red", "[anon]"), 120)
    assert peak_mib() - before < most_mib
