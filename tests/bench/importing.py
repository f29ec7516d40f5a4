"""How long imports take: perf.data beside perf script, and its text beside folding that in Perl and awk."""
import re
import shutil
import statistics
import subprocess
import time

from rig import BUILD, MB, ROOT, Group, redis, run, spread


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


def lengthen(text, path, size):
    """Repeats a recording's text, later each time. Returns the number of samples."""
    parts = re.split(r"(?m)^(\S.*? )(\d+)(?=\.\d+: )", text)
    times = [int(seconds) for seconds in parts[2::3]]
    length = max(times) - min(times) + 1
    with open(path, "w") as out:
        for turn in range(size // len(text) + 1):
            parts[2::3] = [str(seconds + turn * length) for seconds in times]
            out.write("".join(parts))
    return (turn + 1) * len(times)


def script_speed(options, scratch):
    """The text is that of redis's whole stacks. Ours ends in the store, and the peers' in folded lines."""
    perf, store, path = ("perf", "--buildid-dir", scratch / "perf"), scratch / "store", scratch / "script.txt"
    with Group() as workload, redis(scratch, workload) as pid:
        run(*perf, "record", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf", "-p", pid, "-o", scratch / "data",
            "--", "sleep", 10)
    text = run(*perf, "script", "--no-inline", "-i", scratch / "data")
    peers = {"Perl": ("perl", ROOT / "tests/bench/fold.pl"), "awk": ("awk", "-f", ROOT / "tests/bench/fold.awk")}
    medians = []
    for size in (200 * MB, 2000 * MB):
        samples = lengthen(text, path, int(size))
        megabytes = path.stat().st_size / MB
        command = (BUILD / "profctl", "--db", store, "import", path)
        said = subprocess.run(["/usr/bin/time", "-f", "peak %M", *command], capture_output=True, text=True).stderr
        if f" {samples} samples" not in said:
            raise RuntimeError(f"not {samples} samples:\n{said}")
        times = {name: [] for name in ("profd", *(() if medians else peers))}
        for _ in range(options.rounds):
            shutil.rmtree(store)
            for name in times:
                times[name].append(seconds_of(*((*peers[name], path) if name in peers else command)))
        shutil.rmtree(store)
        for name, seconds in times.items():
            yield (f"  folding it in {name}" if name in peers else f"Import of perf script's text, {megabytes:.0f} MB",
                   spread([megabytes / each for each in seconds], 0, " MB/s"), "" if name in peers else "100 MB/s")
        yield "  our largest process", spread([int(re.search(r"peak (\d+)", said)[1]) * 1024 / MB], 1, " MB"), "bounded"
        medians.append(statistics.median(times["profd"]) / megabytes)
    yield "  10 times the text: time", spread([10 * medians[1] / medians[0]], 1, " times"), "at most 10"
