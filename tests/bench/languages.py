"""How whole and how named the stacks of Python, Rust, Java and assembly are, and what Python's cost."""
import collections
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

from rig import BUILD, ROOT, Group, Meter, Profd, run, spread
from runtimes import perf_stacks

WORKLOADS = ROOT / "tests/workloads"
PYTHONS = [Path("/usr/bin/python3"), *(BUILD / f"runtimes/python{version}/bin/python3" for version in ("3.9", "3.14"))]
SPY = BUILD / "runtimes/py-spy/bin/py-spy"
SPY_HZ = 100  # its default
WARM_SECONDS = 3
ROOTS = {"_start", "clone3", "__clone3", "start_thread"}
X264 = "/usr/lib/x86_64-linux-gnu/libx264.so.164"


def ctl(scratch, *arguments):
    return run(BUILD / "profctl", "--db", scratch / "store", *arguments, cwd=scratch)


def record(scratch, command):
    """Into a new store, so that nothing is known of the program."""
    shutil.rmtree(scratch / "store", ignore_errors=True)
    ctl(scratch, "record", "--name", "r", "--frequency", 999, "--", *command)
    answer = json.loads(ctl(scratch, "query", '{recording="r"}', "--format", "json"))
    answer["whole"] *= answer["samples"] / (answer["samples"] + answer["lost"])
    return answer


def frames_of(answer):
    counts = collections.Counter()
    for stack in answer["stacks"]:
        for frame in stack["frames"]:
            counts[frame] += stack["samples"]
    return counts


def python_named(answer):
    """Of the samples in the interpreter, those in which each of its calls has become Python frames with names."""
    counts = collections.Counter()
    for stack in answer["stacks"]:
        frames = stack["frames"]
        is_unnamed = "[python]" in frames or "_PyEval_EvalFrameDefault" in frames
        counts[is_unnamed] += stack["samples"] * (is_unnamed or "routes.<module>" in frames)
    return counts[False] / counts.total()


def java_named(answer):
    counts = frames_of(answer)
    named = sum(count for frame, count in counts.items() if re.fullmatch(r"[\w$.]+\.[\w$<>]+", frame))
    return named / (named + counts["[java]"] + counts["[jvm]"] + counts["[anon]"])


def compare(title, options, scratch, command, named, targets):
    figures = collections.defaultdict(list)
    for _ in range(options.rounds):
        answer = record(scratch, command)
        figures["whole stacks"].append(100 * answer["whole"])
        figures["named"].append(100 * named(answer))
    yield f"{title}: whole stacks", spread(figures["whole stacks"], 1, "%"), targets[0]
    yield f"{title}: named", spread(figures["named"], 1, "%"), targets[1]
    for mode in "fp", "dwarf":
        stacks = perf_stacks(scratch, mode, command)
        names = [name for stack in stacks for name in stack]
        whole = sum(bool(ROOTS.intersection(stack)) for stack in stacks) / len(stacks)
        known = 1 - names.count("[unknown]") / len(names)
        yield f"  perf {mode}", f"{whole:.1%} whole, {known:.1%} of frames named", ""


def shares(stacks):
    """Of the functions that each case calls."""
    counts = collections.Counter()
    for text, count in stacks:
        counts.update({name: count for name in ("light", "heavy", "pack") if re.search(rf"[;.]{name}\b", text)})
    return {name: 100 * count / counts.total() for name, count in counts.items()}


def python_stacks(options, scratch):
    for python in PYTHONS:
        for case in "pure", "packing":
            title = f"{run(python, '-V').strip()}, {case}"
            command = [python, WORKLOADS / "routes.py", case, options.seconds]
            yield from compare(title, options, scratch, command, python_named, ("99%", "99%"))
            ours = shares((";".join(stack["frames"]), stack["samples"]) for stack in record(scratch, command)["stacks"])
            # It can fail as it reaps the program, after it has written its file.
            spy = [SPY, "record", "-r", 499, "-f", "raw", "-o", scratch / "spied", "--", *command]
            subprocess.run(list(map(str, spy)), capture_output=True)
            lines = (line.rpartition(" ") for line in (scratch / "spied").read_text().splitlines())
            theirs = shares((text, int(count)) for text, _, count in lines)
            (scratch / "spied").unlink()
            yield "  shares, from py-spy's", f"{max(abs(ours[name] - theirs[name]) for name in ours):.1f} points", "3"


def python_cost(options, scratch):
    """Each tool samples at py-spy's default rate. profd's figure has the whole timer interrupt, and one query."""
    def profd(pid):
        with Profd(scratch, "--pid", pid, "--sources", "cpu", "--frequency", SPY_HZ, "--cpu-budget", "off") as tool:
            time.sleep(WARM_SECONDS)
            began_us, ticks_us = tool.cpu_us(), meter.take()[1]
            time.sleep(options.seconds)
            assert "routes.heavy" in tool.ctl("query", "--format", "folded", "--since", "1h")
            tool.stop()
            return began_us + ticks_us, tool.cpu_us() - began_us + meter.take()[1]

    def spy(*flags):
        def measure(pid):
            with Group() as tool:
                process = tool.start(SPY, "record", *flags, "-r", SPY_HZ, "-f", "raw", "-o", scratch / "spied",
                                     "-p", pid, "-d", WARM_SECONDS + options.seconds)
                time.sleep(WARM_SECONDS)
                warm_us = tool.cpu_us()
                assert process.wait() == 0
                return warm_us, tool.cpu_us() - warm_us
        return measure

    tools = {"profd": profd, "py-spy": spy(), "py-spy --native": spy("--native")}
    total, further = ({name: [] for name in tools} for _ in range(2))
    with Group() as workload, Meter(workload) as meter:
        pid = workload.start(PYTHONS[0], WORKLOADS / "routes.py", "pure", 1e6).pid
        for _ in range(options.rounds):
            for name, measure in tools.items():
                warm_us, rest_us = measure(pid)
                total[name].append((warm_us + rest_us) / (WARM_SECONDS + options.seconds) / SPY_HZ)
                further[name].append(rest_us / options.seconds / SPY_HZ)
    for title, costs in ("CPU a Python sample", total), ("Without start-up", further):
        yield f"{title}: profd", spread(costs["profd"], 1, " µs"), ""
        for name in list(tools)[1:]:
            ratios = [ours / theirs for ours, theirs in zip(costs["profd"], costs[name])]
            yield f"  {name}; profd's share", f"{spread(costs[name], 0, ' µs')}; {spread(ratios, 3)}", "0.1"


def rust_stacks(options, scratch):
    run("/usr/bin/rustc", "-O", WORKLOADS / "routes.rs", "-o", scratch / "routes")
    yield from compare("Rust", options, scratch, [scratch / "routes", options.seconds], lambda answer: answer["named"],
                       ("99%", "99%"))


def java_stacks(options, scratch):
    run("javac", "-d", scratch, WORKLOADS / "Routes.java")
    command = ["java", "-cp", scratch, "Routes", "mixed", options.seconds]
    yield from compare("Java " + run("java", "--version").split()[1], options, scratch, command, java_named,
                       ("95%", "95%"))


def size_by_objdump(start):
    """Of a function whose symbol has none: up to the first return that no jump has crossed."""
    furthest = start
    text = run("objdump", "-d", "--no-show-raw-insn", f"--start-address={start}",
               f"--stop-address={start + 8192}", X264)
    for at, name, operand in re.findall(r"^ +(\w+):\t(?:repz )?(\w+) *(\w*)", text, re.M):
        furthest = max(furthest, int(operand, 16) if name.startswith("j") and operand else 0)
        if name == "ret" and int(at, 16) >= furthest:
            return int(at, 16) + 2 - start
    return 0


def symbols_of_x264():
    listed = map(str.split, run("nm", "-DS", "--defined-only", X264).splitlines())
    return {name: (int(start, 16), int(size[0], 16) if size else size_by_objdump(int(start, 16)))
            for start, *size, _, name in listed}


def misnamed(symbols, places):
    """Of (offset, name, samples): those under a symbol whose bytes do not hold the offset."""
    wrong = sum(count for offset, name, count in places
                if name in symbols and not 0 <= offset - symbols[name][0] < symbols[name][1])
    return f"{wrong} of {sum(count for _, _, count in places)}"


def assembly_stacks(options, scratch):
    command = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i",
               f"testsrc2=s=1280x720:d={2 * options.seconds}", "-c:v", "libx264", "-f", "null", "-"]
    yield from compare("ffmpeg with x264", options, scratch, command, lambda answer: answer["named"], ("95%", ""))
    ctl(scratch, "query", '{recording="r"}', "-o", "out.pb.gz")
    raw = run("go", "tool", "pprof", "-raw", "-symbolize=none", scratch / "out.pb.gz")
    mapping = re.search(r"^(\d+): 0x0/\w+/0x0 \S*libx264", raw, re.M)[1]
    located = {number: (int(offset, 16), name)
               for number, offset, name in re.findall(rf"^ *(\d+): (0x\w+) M={mapping} ?(\S*)", raw, re.M)}
    leaves = re.findall(r"^ +(\d+) +\d+: (\d+) ", raw, re.M)
    symbols = symbols_of_x264()
    yield "Samples in x264 under a symbol that they lie outside", \
        misnamed(symbols, [(*located[leaf], int(count)) for count, leaf in leaves if leaf in located]), "0"
    text = run("perf", "script", "-G", "-F", "ip,sym,symoff,dso", "-i", scratch / "data")
    yield "  perf", misnamed(symbols, [(symbols.get(name, [0])[0] + int(into or "0", 16), name, 1) for name, into in
                                       re.findall(r" (\S+?)(?:\+(0x\w+))? \(\S*libx264", text)]), ""
