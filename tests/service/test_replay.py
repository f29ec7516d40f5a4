"""A capture replays to the same profile, without root, and under the sanitizers."""
import random
import shutil

import pytest

from harness import BUILD, NOBODY, SANITIZED, Store, as_user, needs_root, run

pytestmark = needs_root


def stacks(client):
    """Which code is named by its inlined functions depends on when DWARF was read, so the tests use none."""
    folded = client.ctl("query", "--format", "folded", "--by", "comm,thread,user", "--since", "1h").stdout
    return sorted(folded.split("\n"))


def segment_in(store, build=BUILD):
    """A query on the directory would add the names from this machine's debug packages."""
    return Store(max(store.glob("*.db")), build)


def replay(build, scratch, capture, name, **options):
    (scratch / name).mkdir()
    (scratch / name).chmod(0o777)
    return run(build / "profd", "--config", "/dev/null", "--debug-dir", scratch / "debug", "--replay", capture,
               "--db", scratch / name, **options)


@pytest.fixture
def captured(start_daemon, shell, waiting, compile_workload, scratch):
    """An older process, forks, execs, threads, signals and the vDSO, seen live by the sanitized daemon."""
    frames, lifecycle = (shutil.copy(compile_workload(name), scratch) for name in ("frames.c", "lifecycle.c"))
    older = waiting("waits", "0.1", program=lifecycle)
    daemon = start_daemon("--pid", shell.pid, "--pid", older.pid, "--window", "300ms", "--capture", scratch / "capture",
                          build=SANITIZED)
    older.go()
    shell.run(f"for case in signalled vdso threads vforks generated bare; do {frames} $case 0.1; done; "
              f"{lifecycle} storm 0.3 500 /bin/true")
    live = stacks(daemon)
    daemon.stop()
    assert len(live) > 30 and (scratch / "capture").stat().st_mode & 0o077 == 0
    return scratch / "capture", live


def test_a_replay_gives_the_live_profile(captured, public_build, scratch):
    capture, live = captured
    replay(SANITIZED, scratch, capture, "sanitized")
    assert stacks(segment_in(scratch / "sanitized", SANITIZED)) == live

    capture.chmod(0o644)
    replay(public_build, scratch, capture, "unprivileged", **as_user(NOBODY))
    assert stacks(segment_in(scratch / "unprivileged")) == live


def test_a_cut_off_capture_keeps_what_came_before(captured, scratch):
    capture, _ = captured
    (scratch / "cut").write_bytes(capture.read_bytes()[:-100001])
    assert "cut off near byte" in replay(SANITIZED, scratch, scratch / "cut", "partial", status=1).stderr
    assert Store(scratch / "partial").query().samples > 100
    assert "not a capture" in replay(BUILD, scratch, "/etc/passwd", "none", status=1).stderr


def test_damaged_events_never_crash_a_replay(captured, scratch):
    original = captured[0].read_bytes()
    starts, at = [], 16
    while at < len(original):
        starts.append((at, size := int.from_bytes(original[at:at + 4], "little")))
        at += size
    for seed in range(4):
        generator, damaged = random.Random(seed), bytearray(original)
        for at, size in generator.sample(starts[3:], 150):
            # Past a sample's header, times and sizes: its registers and stack. In other events, anything.
            first = 104 if original[at + 4] == 1 else 16
            if size > first:
                damaged[at + generator.randrange(first, min(size, 400))] = generator.randrange(256)
        (scratch / "damaged").write_bytes(damaged)
        result = replay(SANITIZED, scratch, scratch / "damaged", f"seed{seed}", status=None)
        assert result.returncode in (0, 1) and "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
