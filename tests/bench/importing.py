"""How long perf.data takes to import, beside perf script on the same file."""
import shutil
import subprocess
import time

from rig import BUILD, MB, Group, redis, run, spread


def seconds_of(*command):
    start = time.monotonic()
    run(*command, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def import_speed(options, scratch):
    """Each import is into a new store, so it reads the binaries' debug information and inlined frames every time."""
    perf, store = ("perf", "--buildid-dir", scratch / "perf"), scratch / "store"
    modes = {"dwarf": ("DWARF", 999), "fp": ("frame pointers", 9999)}
    with Group() as workload, redis(scratch, workload) as pid:
        for mode, (_, frequency) in modes.items():
            run(*perf, "record", "-e", "cpu-clock", "-F", frequency, "--call-graph", mode, "-p", pid, "-o",
                scratch / mode, "--", "sleep", options.seconds)
    for mode, (title, _) in modes.items():
        ours, theirs = [], []
        for _ in range(options.rounds):
            theirs.append(seconds_of(*perf, "script", "--no-inline", "-i", scratch / mode))
            ours.append(seconds_of(BUILD / "profctl", "--db", store, "import", scratch / mode))
            shutil.rmtree(store)
        yield (f"Import beside perf script: {title}, {(scratch / mode).stat().st_size / MB:.0f} MB",
               spread([slow / fast for slow, fast in zip(theirs, ours)], 1, " times as fast"), "2")
        yield "  profctl import", spread(ours, 2, " s"), ""
        yield "  perf script --no-inline", spread(theirs, 2, " s"), ""
