"""The CPU time of importing a trace and writing its CSV files, beside that of Babeltrace for decoding it alone."""
import re
import shutil
import statistics
import subprocess
import sys

from rig import BUILD, ROOT, Group, run, spread

sys.path.append(str(ROOT / "tests/support"))
from tracer import Tracer  # noqa: E402

EVENTS = 2_000_000

# The mode of the workload, the command that writes the files, the lines of heading in each, and the target.
KINDS = {"Callback": ("timers", ["spans"], 3, "5, and 10 as the aim"),
         "Allocator": ("blocks", ["report", "heap"], 1, "3")}


def cpu_ms(group, *command):
    """Of every process that it starts."""
    before = group.cpu_us()
    group.run(*command)
    return (group.cpu_us() - before) / 1e3


class Conversion:
    """Into a new store, and from there into a new folder."""

    def __init__(self, kind, trace, scratch):
        _, answer, self.heading_lines, _ = KINDS[kind]
        self.store, self.folder = scratch / "store", scratch / "csv"
        profctl = (BUILD / "profctl", "--db", self.store)
        self.commands = [(*profctl, "import", "--name", "trace", trace),
                         (*profctl, *answer, '{recording="trace"}', "--format", "ros2-csv", "-o", self.folder)]

    def clear(self):
        for path in (self.store, self.folder):
            shutil.rmtree(path, ignore_errors=True)

    def cpu_ms(self, group):
        self.clear()
        return [cpu_ms(group, *command) for command in self.commands]

    def checked_peak_mb(self, group, events):
        """The largest process. It fails unless every event was read, and every call or allocation has its row."""
        self.clear()
        said = ""
        for command in self.commands:
            process = group.start("/usr/bin/time", "-f", "peak %M", *command, stderr=subprocess.PIPE, text=True)
            said += process.communicate()[1]
        peaks = [int(kib) * 1024 / 1e6 for kib in re.findall(r"peak (\d+)", said)]
        rows = sum(int(run("wc", "-l", path).split()[0]) - self.heading_lines
                   for path in self.folder.iterdir() if "metadata" not in path.name)
        read = re.search(r"(\d+) events, 0 lost; (\d+) ", said)
        if not read or not 0.999 < int(read[1]) / events < 1.001 or not events / 2 <= rows == int(read[2]):
            raise RuntimeError(f"{rows} rows of {events} events:\n{said}")
        return max(peaks)


def measure(kind, events, tracer, rounds, scratch):
    """For each round, the CPU time of Babeltrace, of the import and of the files; and our peak of memory."""
    trace = tracer.record(KINDS[kind][0], events // 2)
    conversion = Conversion(kind, trace, scratch)
    with Group() as group:
        peak = conversion.checked_peak_mb(group, events)
        times = [(cpu_ms(group, "babeltrace2", trace, "-c", "sink.utils.dummy"), *conversion.cpu_ms(group))
                 for _ in range(rounds)]
    conversion.clear()
    shutil.rmtree(trace)
    return times, peak


def trace_speed(options, scratch):
    with Tracer() as tracer:
        for kind, (*_, target) in KINDS.items():
            ours_ms, peaks_mb = [], []
            for events in (EVENTS, 10 * EVENTS):
                times, peak = measure(kind, events, tracer, options.rounds, scratch)
                yield (f"{kind} events to CSV beside Babeltrace: {events // 10**6} million",
                       spread([theirs / sum(ours) for theirs, *ours in times], 1, " times as fast"), target)
                for name, column in zip(("babeltrace2 -c sink.utils.dummy", "profctl import", "--format ros2-csv"),
                                        zip(*times)):
                    yield f"  {name}", spread(column, 0, " ms of CPU"), ""
                yield "  our largest process", spread([peak], 1, " MB"), ""
                ours_ms.append(statistics.median(sum(ours) for _, *ours in times))
                peaks_mb.append(peak)
            yield "  10 times the events: time", spread([ours_ms[1] / ours_ms[0]], 1, " times"), "10"
            yield "  10 times the events: memory", spread([peaks_mb[1] / peaks_mb[0]], 2, " times"), "about 1"
