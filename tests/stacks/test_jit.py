"""Generated code gets its names from perf maps and jitdump: the right ones, or none."""
import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness import NOBODY, SAMPLED, WORKLOADS, needs_root, run, second_try, wait_until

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


@pytest.fixture
def node(store, scratch):
    def record(*flags, script="routes.js"):
        shutil.copy(WORKLOADS / "routes.js", scratch)
        pid = scratch / "pid"
        profile = store.record("sh", "-c", f'echo $$ >{pid}; exec node "$@" {script} 1.5', "-", *flags, cwd=scratch)
        run("rm", "-f", f"/tmp/perf-{int(pid.read_text())}.map")
        return profile
    return record


@second_try(SAMPLED)
def test_node_without_flags_has_whole_stacks_and_the_answer_names_the_flag(node):
    profile = node()
    assert profile.data["whole"] > 0.95 and profile.count("[v8]") > 0.5 * profile.samples, profile
    assert any("--perf-basic-prof" in note for note in profile.data["notes"])


@second_try(SAMPLED)
def test_node_with_the_flag_has_the_known_paths(node, store):
    """Without inlining, every function has a frame."""
    profile = node("--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining")
    assert profile.data["whole"] > 0.95 and not profile.data["notes"], profile
    light, heavy = (profile.whole("main", name, "spin") for name in ("light", "heavy"))
    assert light + heavy > 0.95 * profile.count("spin") > 300 and heavy / light == pytest.approx(3, rel=0.35), profile
    assert profile.whole("main", "pack") > 10
    line = (WORKLOADS / "routes.js").read_text().splitlines().index("function heavy() {") + 1
    assert store.query(store.selector, "--lines").count(f"heavy routes.js:{line}") >= heavy


BUSY = "for (const end = process.cpuUsage().user + %d; process.cpuUsage().user < end;) for (let i = 0; i < 1e5; i++);"


@second_try(SAMPLED)
def test_javascript_functions_of_one_name_have_rows_of_their_own(node, scratch):
    """Each is first called for no time, since a function is in the perf map from its first call."""
    microseconds = {"orders/routes.js": 100000, "users/routes.js": 200000}
    for path, spent in microseconds.items():
        (scratch / path).parent.mkdir()
        (scratch / path).write_text(f"module.exports = function handle(busy) {{ if (busy) {BUSY % spent} }}")
    (scratch / "jobs.js").write_text(
        f"class Mail {{ work(busy) {{ if (busy) {BUSY % 100000} }} }}\n"
        f"class Print {{ work(busy) {{ if (busy) {BUSY % 200000} }} }}\n"
        f"const all = [new Mail().work, new Print().work, ...{[f'./{path}' for path in microseconds]}.map(require)]\n"
        "for (const busy of [false, true]) for (const each of all) each(busy)\n"
        "setTimeout(() => {}, 200)")
    profile = node("--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining", script="jobs.js")
    expected = {"handle (orders/routes.js)": 0.1, "handle (users/routes.js)": 0.2, "work (jobs.js:1)": 0.1,
                "work (jobs.js:2)": 0.2}
    assert {name: profile.value(name) / 1e9 for name in expected} == pytest.approx(expected, rel=0.4), profile
