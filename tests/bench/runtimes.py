"""How whole and how named the stacks of other languages are."""
import json
import os
import re

from rig import BUILD, ROOT, run, spread

ROUTES = ("inlined", "clock", "system", "signal", "cgo", "callback")
GO_ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack", "runtime.rt0_go", "clone3"}


def perf_stacks(scratch, mode, command):
    """The names of each sample's user frames, from the leaf."""
    run("perf", "record", "-q", "-e", "cpu-clock:u", "-F", 999, "--call-graph", mode, "-o", scratch / "data", *command)
    text = run("perf", "script", "--no-inline", "-F", "ip,sym", "-i", scratch / "data")
    return [re.findall(r"[0-9a-f]+ (.*)", sample) for sample in text.split("\n\n") if sample.strip()]


def go_stacks(options, scratch):
    """Without symbols, perf's stacks cannot be told to be whole, so for that figure alone it gets them.

    Linking with -s gives another build id, so the debug file is added for a stripped copy of the full program."""
    for name, flags in ("full", ""), ("stripped", "-s -w"):
        run("go", "build", "-buildvcs=false", f"-ldflags={flags}", "-o", scratch / name,
            cwd=ROOT / "tests/workloads/routes", env={**os.environ, "GOCACHE": BUILD / "go-cache"})
    run("strip", scratch / "full", "-o", scratch / "copy")
    arguments = [options.seconds / len(ROUTES), *ROUTES]
    ctl = [BUILD / "profctl", "--db", scratch / "store"]
    figures = {}

    def add(measure, share):
        figures.setdefault(measure, []).append(100 * share)

    def record(name, program, *routes):
        run(*ctl, "record", "--name", name, "--sources", "cpu", "--frequency", 999, "--", scratch / program,
            arguments[0], *routes)
        return ask(name)

    def ask(name):
        return json.loads(run(*ctl, "query", f'{{recording="{name}"}}', "--format", "json"))

    for number in range(options.rounds):
        answer = record(f"r{number}", "stripped", *ROUTES)
        add("whole stacks", answer["whole"])
        add("frames named", answer["named"])
        add("named without cgo's routes", record(f"go{number}", "stripped", *ROUTES[:-2])["named"])
        record(f"copy{number}", "copy", *ROUTES)
        for mode in "fp", "dwarf":
            stacks = perf_stacks(scratch, mode, [scratch / "full", *arguments])
            add(f"perf {mode}, whole with symbols",
                sum(any(name.removesuffix(".abi0") in GO_ROOTS for name in stack) for stack in stacks) / len(stacks))
            names = [name for stack in perf_stacks(scratch, mode, [scratch / "stripped", *arguments]) for name in stack]
            add(f"perf {mode}, frames named", 1 - names.count("[unknown]") / len(names))
    run(*ctl, "symbols", "add", scratch / "full")
    for number in range(options.rounds):
        add("named after symbols add", ask(f"copy{number}")["named"])
    version = run("go", "version").split()[2]
    for measure, values in figures.items():
        yield f"Stripped {version}: {measure}", spread(values, 1, "%"), "" if "perf" in measure else "99%"
