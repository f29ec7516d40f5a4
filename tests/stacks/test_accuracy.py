"""The numbers and the stacks are right, on a known workload and on Debian's own programs."""
import json
import random
import shutil

import pytest

from harness import BUILD, ROOT, SAMPLED, needs_root, run, second_try

pytestmark = needs_root


def children_seconds(times_output):
    """From the second line of the shell's `times`."""
    return sum(60 * int(minutes) + float(seconds[:-1])
               for minutes, seconds in (word.split("m") for word in times_output.split()[-2:]))


@second_try(SAMPLED)
def test_a_known_split_is_reported_within_three_points_and_its_total_within_ten_percent(store):
    profile = store.record(BUILD / "workloads" / "split", 2, frequency=499)
    shares = [profile.share("main", "read_request", "parse"), profile.share("main", "write_response", "compress"),
              profile.share("main", "write_response", "checksum")]
    print(shares, profile.seconds, store.result.stdout)
    assert shares == pytest.approx([0.5, 0.3, 0.2], abs=0.03)
    assert profile.seconds == pytest.approx(float(store.result.stdout), rel=0.1)


@second_try(SAMPLED)
def test_the_history_gives_the_same_at_the_default_rate(start_daemon, shell):
    daemon = start_daemon("--pid", shell.pid, "--window", "1s", frequency=19)
    seconds = float(shell.run(f"{BUILD}/workloads/split 20"))  # on a shared CPU, fewer samples scatter too much
    profile = daemon.query()
    assert profile.seconds == pytest.approx(seconds, rel=0.1)
    assert profile.share("main") > 0.97


@pytest.mark.parametrize("lifetime_ms, runs", [(5, 300), (50, 30), (500, 3)])
@second_try(SAMPLED)
def test_short_processes_have_whole_named_stacks_and_the_right_total(store, named, lifetime_ms, runs):
    loop = f"for i in $(seq {runs}); do {named('brief')} {lifetime_ms / 1000}; done; times"
    profile = store.record("bash", "-c", loop)
    assert profile.whole_counting_lost >= 0.99
    assert profile.count("brief") == profile.whole("main", "outer", "brief")
    assert profile.count("brief") / 999 == pytest.approx(runs * lifetime_ms / 1000, rel=0.15)
    own = store.query(f'{{recording="{store.name}",comm="brief"}}')
    assert own.seconds == pytest.approx(children_seconds(store.result.stdout), rel=0.1)


@second_try(SAMPLED)
def test_a_hundred_runs_of_a_new_binary_that_lives_ten_milliseconds(daemon, shell, named):
    shell.run(f"for i in $(seq 100); do {named('unseen')} 0.01; done")
    profile = daemon.query('{comm="unseen"}')
    assert profile.whole_counting_lost >= 0.99, profile
    assert profile.count("unseen") == profile.whole("main", "outer", "unseen") > 0.8 * 499


@pytest.fixture
def real_programs(scratch):
    """Shell commands that keep Debian's stripped, optimised programs busy for a few seconds each."""
    (scratch / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
    words = [random.Random(number).randbytes(3).hex() for number in range(5000)]
    (scratch / "text").write_text(" ".join(random.Random(1).choices(words, k=600000)))
    sources = " ".join(str(path) for path in sorted((ROOT / "daemon" / "base").glob("*.c")))
    redis = f"-s {scratch}/redis.sock"
    return {
        "redis": f"""{scratch}/redis-server --port 0 --unixsocket {scratch}/redis.sock --save '' >/dev/null &
                     until redis-cli {redis} ping >/dev/null 2>&1; do sleep 0.05; done
                     redis-benchmark {redis} -q -P 16 -n 150000 -t set,get,incr,lpush,sadd,hset,zadd >/dev/null
                     redis-cli {redis} shutdown; wait""",
        "gcc": f"cd {scratch} && gcc -O2 -g -D_GNU_SOURCE -I{ROOT}/daemon -shared -fPIC {sources} -o base.so",
        "xz": f"xz -T2 --block-size=2MiB -c {scratch}/text >/dev/null",
    }


@pytest.mark.parametrize("program", ["redis", "gcc", "xz"])
@second_try(SAMPLED)
def test_real_programs_have_whole_stacks_on_which_walker_copy_and_libdw_agree(start_daemon, shell, scratch,
                                                                              real_programs, program):
    daemon = start_daemon("--pid", shell.pid, "--capture", scratch / "capture", "--unwind", "both", frequency=999)
    shell.run(real_programs[program])
    profile = daemon.query()
    daemon.stop()
    result = run(BUILD / "tests" / "compare_unwinders", scratch / "capture")
    comparison = json.loads(result.stdout)
    print(profile.samples, profile.whole_counting_lost, comparison)

    assert profile.samples > 500
    assert profile.whole_counting_lost >= 0.99
    assert comparison["different"] == comparison["walked_differently"] == 0, result.stderr
    assert comparison["walked"] >= (50 if program == "gcc" else 0.7 * profile.samples), "brief processes are copied"
    assert comparison["identical"] >= 0.9 * profile.samples
