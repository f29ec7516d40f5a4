"""Whether profctl diff cries wolf, and whether it finds a slowdown. Each run is a new redis."""
import json
import random
import socket
import time
from contextlib import contextmanager

from rig import BUILD, Group, redis_server, run, wait_until

RUN_SECONDS = 8
SAME_DIFFS = 20
RUNS_A_SIDE = 4
PLANTED_PAIRS = 10
PLANTED_IN = "redisPopcount"
KEY_BYTES = 4000


@contextmanager
def new_redis(scratch, key_bytes):
    """Yields its group, its pid and a connection. BITCOUNT spends its time in one function, by the key's length."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Group() as group, socket.socket() as connection:
        server = group.start(redis_server(scratch), "--bind", "127.0.0.1", "--port", port, "--save", "")
        wait_until(lambda: connection.connect_ex(("127.0.0.1", port)) == 0)
        connection.sendall(f"SETRANGE key {key_bytes - 1} x\r\n".encode())
        connection.recv(100)
        yield group, server.pid, connection


def recording(scratch, name, pid):
    return (BUILD / "profctl", "--db", scratch / "runs", "record", "--name", name, "--pid", pid, "--frequency", 999,
            "--duration", f"{RUN_SECONDS}s")


def record_flat_out(scratch, name, key_bytes, *load):
    with new_redis(scratch, key_bytes) as (group, pid, connection):
        group.start("redis-benchmark", "-p", connection.getpeername()[1], "-q", "-l", "-P", 16, "-n", 10**8, *load)
        run(*recording(scratch, name, pid))


def record_side_by_side(scratch, number):
    """Both get the same requests at the same time, as a canary and its peer do."""
    with new_redis(scratch, 10 * KEY_BYTES) as usual, new_redis(scratch, 11 * KEY_BYTES) as slow:
        recorders = [group.start(*recording(scratch, f"{name}{number}", pid))
                     for name, (group, pid, _) in (("peer", usual), ("canary", slow))]
        while any(recorder.poll() is None for recorder in recorders):
            for _, _, connection in random.sample([usual, slow], 2):
                connection.sendall(b"BITCOUNT key\r\n" * 32)
                assert len(connection.recv(32 * 4, socket.MSG_WAITALL)) == 32 * 4
            time.sleep(random.random() / 2000)


def diff(scratch, compared, base):
    return json.loads(run(BUILD / "profctl", "--db", scratch / "runs", "diff", f'{{recording=~"{compared}"}}',
                          "--base", f'{{recording=~"{base}"}}', "--format", "json"))


def judge_planted(scratch, compared, base):
    tops = [diff(scratch, f"{compared}{pair}", f"{base}{pair}")["functions"][0] for pair in range(PLANTED_PAIRS)]
    found = [top for top in tops if top["function"] == PLANTED_IN and top["change_ratio"] > 0]
    errors = sorted(top["error_ns_per_s"] / top["base_ns_per_s"] for top in tops)
    return (f"{len(found)} of {PLANTED_PAIRS}; {sum(top['verdict'] == 'up' for top in found)} past errors of "
            f"{errors[0]:.0%} to {errors[-1]:.0%}")


def every_other(first):
    return "|".join(f"same{first + 2 * step}" for step in range(RUNS_A_SIDE))


def diff_errors(options, scratch):
    for number in range(SAME_DIFFS + 1):
        record_flat_out(scratch, f"same{number}", 1, "-r", 10000, "-t", "set")
    same = [diff(scratch, f"same{number + 1}", f"same{number}") for number in range(SAME_DIFFS)]
    yield ("Diffs between identical runs that report a change",
           f"{sum(result['changes'] > 0 for result in same)} of {SAME_DIFFS}", "1")
    firsts = range(SAME_DIFFS + 2 - 2 * RUNS_A_SIDE)
    several = [diff(scratch, every_other(first + 1), every_other(first)) for first in firsts]
    yield (f"  with {RUNS_A_SIDE} runs a side, turn and turn about",
           f"{sum(result['changes'] > 0 for result in several)} of {len(several)}", "")
    for pair in range(PLANTED_PAIRS):
        record_side_by_side(scratch, pair)
        record_flat_out(scratch, f"usual{pair}", KEY_BYTES, "bitcount", "key")
        record_flat_out(scratch, f"slow{pair}", KEY_BYTES * 11 // 10, "bitcount", "key")
    yield "A planted 10% ranked first: side by side", judge_planted(scratch, "canary", "peer"), "all"
    yield "  one after the other, flat out", judge_planted(scratch, "slow", "usual"), "all"
