"""Makes the seeds, and runs the fuzz targets: for some seconds each, or else the same few runs as ever."""
import argparse
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from findings import findings
from harness import ROOT, run
from seeds_elf import elf_seeds, firmware, program
from seeds_foreign import foreign_seeds
from seeds_store import store_seeds
from seeds_text import KERNEL_FILES, parts, small_seeds

# Far above what any small input should need, since a busy machine must not make a finding.
LIMITS = ["-timeout=60", "-rss_limit_mb=2560", "-malloc_limit_mb=1024", "-close_fd_mask=1"]
# The entropic schedule and the names of new functions would take more time than the targets do.
THRIFT = ["-entropic=0", "-print_funcs=0"]
REPEATABLE = ["-seed=1", "-reload=0", "-use_cmp=0", "-use_memmem=0", "-purge_allocator_interval=-1"]


def write_inputs(folder, targets, inputs):
    """`inputs` has, for some targets, a list of them or a dictionary by name."""
    for target in targets:
        (folder / target).mkdir(parents=True)
        found = inputs.get(target, [])
        for name, content in found.items() if isinstance(found, dict) else enumerate(found):
            (folder / target / str(name)).write_bytes(parts(content))


class Fuzzer:
    def __init__(self, build):
        self.build, self.made = build, build / "made"
        self.quick_runs = dict(line.split() for line in run(build / "fuzzer", env={}).stdout.splitlines())

    def make_inputs(self):
        shutil.rmtree(self.made, ignore_errors=True)
        work, fixtures = self.made / "work", self.made / "fixtures"
        work.mkdir(parents=True)
        fixtures.mkdir()
        run("protoc", f"-I{ROOT}/schema", f"--python_out={work}", *(ROOT / "schema").glob("*.proto"))
        sys.path.append(str(work))

        def messages(name):
            return importlib.import_module(f"{name}_pb2")
        for name, content in {"program": program(work), "firmware": firmware(work), **KERNEL_FILES}.items():
            (fixtures / name).write_bytes(parts(content))
        write_inputs(self.made / "seeds", self.quick_runs,
                     small_seeds() | elf_seeds(work) | foreign_seeds(work, messages) | store_seeds(fixtures, messages))
        write_inputs(self.made / "findings", self.quick_runs, findings(fixtures, messages))

    def inputs(self, kind, target):
        return sorted(str(path) for path in (self.made / kind / target).iterdir())

    def start(self, target, *arguments, **variables):
        """Gives libFuzzer's log if all went well. Otherwise it shows that."""
        (self.build / "crashes").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
            variables |= {"FUZZ_TARGET": target, "FUZZ_FIXTURES": self.made / "fixtures", "FUZZ_SCRATCH": scratch,
                          "PATH": os.environ["PATH"], "TZ": "CET-1CEST", "UBSAN_OPTIONS": "print_stacktrace=1",
                          "ASAN_OPTIONS": "quarantine_size_mb=16"}
            result = subprocess.run(
                [self.build / "fuzzer", *LIMITS, f"-artifact_prefix={self.build}/crashes/{target}-", *arguments],
                env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if result.returncode:
            said = [line[:240] for line in re.split(r"(?m)^(?:#\d|Executed).*\n", result.stderr)[-1].splitlines()]
            print(f"{target}: FAILED", *said[:150], *said[150:][-3:], sep="\n", flush=True)
        return None if result.returncode else result.stderr

    def try_seeds(self, target):
        seeds = self.inputs("seeds", target)
        if not seeds:
            print(f"{target}: FAILED, since it has no seeds")
        return bool(seeds and self.start(target, *seeds, FUZZ_SEEDS=self.made / "seeds"))

    def fuzz(self, target, seconds):
        """A long run goes on from what earlier ones have kept."""
        began, corpus = time.monotonic(), self.build / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        listing = self.made / "work" / f"{target}.inputs"
        listing.write_text(",".join(self.inputs("seeds", target) + self.inputs("findings", target)))
        how = ([f"-max_total_time={seconds}", "-len_control=20", corpus] if seconds else
               [f"-runs={self.quick_runs[target]}", *REPEATABLE])
        log = self.start(target, f"-seed_inputs=@{listing}", *THRIFT, *how)
        if log:
            runs, edges = re.search(r"#(\d+)\s+DONE +cov: (\d+)", log).groups()
            print(f"{target:14}{runs:>10} runs{edges:>7} edges{time.monotonic() - began:7.1f} s", flush=True)
        return bool(log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda text: Path(text).resolve(), help="the folder that has the fuzzer")
    parser.add_argument("targets", nargs="*", help="all, if none is named")
    parser.add_argument("--seconds", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--input", help="only replays this file, for one target")
    options = parser.parse_args()
    fuzzer = Fuzzer(options.build)
    targets = options.targets or list(fuzzer.quick_runs)
    if not set(targets) <= set(fuzzer.quick_runs):
        parser.error(f"the targets are: {' '.join(fuzzer.quick_runs)}")
    fuzzer.make_inputs()
    if options.input:
        return not fuzzer.start(targets[0], options.input)

    with ThreadPoolExecutor(options.jobs) as pool:
        # The first round makes the seeds of the second.
        seeded = [target for target in fuzzer.quick_runs if fuzzer.inputs("seeds", target)]
        results = [result for some in (seeded, [target for target in fuzzer.quick_runs if target not in seeded])
                   for result in pool.map(fuzzer.try_seeds, some)]
        results += pool.map(lambda target: fuzzer.fuzz(target, options.seconds), targets)
    if not all(results):
        print(f"To replay an input: make fuzz FUZZ_TARGETS=NAME FUZZ_INPUT={options.build}/crashes/FILE")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
