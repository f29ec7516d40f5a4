"""How whole, how named and how true the stacks of Node, PHP, Ruby, Perl and .NET are, and what they cost together."""
import json
import os
import re
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import urlopen

from languages import ROOTS, WORKLOADS
from rig import BUILD, ROOT, Group, Profd, run, spread
from runtimes import perf_stacks
from services import await_port, free_port
from waiting import measure_cost

sys.path.append(str(ROOT / "tests/support"))
from language_workloads import PHP_JIT, SCRIPTS, compile_csharp, program_of, wrong_callers  # noqa: E402

WEB = Path(__file__).with_name("web")
WARM_SECONDS = 4
RUNTIMES = [("node", ()), ("node24", ()), ("php", ()), ("php8.5", PHP_JIT), ("ruby", ()), ("ruby3.4", ("--yjit",)),
            ("perl", ()), ("dotnet8", ()), ("dotnet10", ())]
WITHOUT_NAME = re.compile(r"\[(javascript|v8|php|ruby|perl|dotnet|clr|java|jvm|python|anon|unknown)[]:]"
                          "|Builtins_InterpreterEntry")
INTERPRETERS = {"execute_ex", "Perl_runops_standard", "ruby_run_node"}
TRUE_SHARE = 75

# Each prints the samples under heavy and under light.
RUBY_S_OWN = """require "stackprof"; script = ARGV.shift
frames = StackProf.run(mode: :cpu, interval: 1000) { load script }[:frames].values
puts %w[heavy light].map { |name| frames.select { _1[:name].end_with?(name) }.sum { _1[:total_samples] } }"""
PHP_S_OWN = """$profiler = new ExcimerProfiler; $profiler->setPeriod(0.001); $profiler->setEventType(EXCIMER_CPU);
$profiler->start(); array_shift($argv); require $argv[0]; $totals = $profiler->getLog()->aggregateByFunction();
echo $totals["heavy"]["inclusive"], " ", $totals["light"]["inclusive"];"""


def installed():
    return [(name, program_of(name), flags) for name, flags in RUNTIMES if program_of(name)]


def title_of(name, flags):
    return name + " with its JIT" * bool(flags)


def known_workload(program, flags, scratch, seconds):
    """Its command, and each function's callers."""
    if program.name == "node":
        callers = {"spin": {"light", "heavy"}, **dict.fromkeys(["light", "heavy", "pack"], {"mixed"})}
        return [program, WORKLOADS / "routes.js", seconds], callers
    if program.name == "dotnet":
        callers = {f"Shop.Routes.{name}": {"Shop.Routes.Mixed"} for name in ("Light", "Heavy", "Sort")}
        return [*compile_csharp(program, WORKLOADS / "Routes.cs", scratch), "mixed", seconds], callers
    routes = SCRIPTS[program.name]
    return [program, *flags, routes.script, "mixed", seconds], routes.callers()


def record(tool, pid, seconds):
    name = f"r{time.monotonic_ns()}"
    tool.ctl("record", "--name", name, "--pid", pid, "--frequency", 999, "--duration", f"{seconds}s")
    answer = json.loads(tool.ctl("query", f'{{recording="{name}"}}', "--format", "json"))
    answer["whole"] *= answer["samples"] / (answer["samples"] + answer["lost"])
    return answer, [(stack["frames"], stack["samples"]) for stack in answer["stacks"]]


def named_share(stacks):
    """Of the samples in which no frame of the language lacks its name."""
    def is_named(frames):
        return not any(map(WITHOUT_NAME.match, frames)) and not INTERPRETERS.intersection(frames)
    return sum(count for frames, count in stacks if is_named(frames)) / sum(count for _, count in stacks)


def heavy_share(stacks):
    heavy, light = (sum(count for frames, count in stacks if any(frame.lower().endswith(name) for frame in frames))
                    for name in ("heavy", "light"))
    return 100 * heavy / (heavy + light)


def own_heavy_share(name, command, scratch):
    """By the runtime's own profiler, where Debian has one that samples."""
    program, *arguments = command
    if name == "node":
        run(program, "--cpu-prof", "--cpu-prof-name", "own.json", *arguments, cwd=scratch)
        nodes = {node["id"]: node for node in json.loads((scratch / "own.json").read_text())["nodes"]}

        def total(node):
            return node["hitCount"] + sum(total(nodes[child]) for child in node.get("children", []))
        return heavy_share([([node["callFrame"]["functionName"]], total(node)) for node in nodes.values()])
    script = {"ruby": ["-e", RUBY_S_OWN], "php": ["-r", PHP_S_OWN, "--"]}.get(name)
    heavy, light = map(int, run(program, *script, *arguments).split()) if script else (0, 0)
    return script and 100 * heavy / (heavy + light)


@contextmanager
def watched(scratch, command, **options):
    """A process under a profd that has had time to meet its runtime."""
    with Group() as group, Profd(scratch, "--cgroup", group.path) as tool:
        process = group.start(*command, cwd=scratch, **options)
        yield tool, process


def measure(title, options, tool, pid):
    time.sleep(WARM_SECONDS)
    rounds = [record(tool, pid, options.seconds) for _ in range(options.rounds)]
    target = "95%" if title.startswith("dotnet") else "99%"
    yield f"{title}: whole stacks", spread([100 * answer["whole"] for answer, _ in rounds], 1, "%"), target
    yield "  named", spread([100 * named_share(stacks) for _, stacks in rounds], 1, "%"), target
    return [stack for _, stacks in rounds for stack in stacks]


def known_paths(options, scratch):
    for name, program, flags in installed():
        command, callers = known_workload(program, flags, scratch, 1e6)
        with watched(scratch, command) as (tool, process):
            stacks = yield from measure(title_of(name, flags), options, tool, process.pid)
        yield "  samples with a wrong caller", str(sum(wrong_callers(stacks, callers).values())), "0"
        yield "  heavy's share, from the truth", f"{abs(heavy_share(stacks) - TRUE_SHARE):.1f} points", "3"

        command, _ = known_workload(program, flags, scratch, min(options.seconds, 3))
        own = own_heavy_share(name, command, scratch)
        if own:
            yield "  that of its own profiler", f"{abs(own - TRUE_SHARE):.1f} points", ""
        stacks = perf_stacks(scratch, "dwarf", command)
        whole = sum(bool(ROOTS.intersection(stack)) for stack in stacks) / len(stacks)
        named = sum(any(frame.lower().endswith("heavy") for frame in stack) for stack in stacks)
        yield "  perf dwarf", f"{whole:.1%} whole, {named} samples name heavy", ""


def special_stacks(options, scratch):
    """Where a stack is not in one piece, or is too long for a usual copy."""
    java = max(Path("/usr/lib/jvm").glob("*/bin/java"), key=lambda path: run(path, "--version").split()[1])
    run(java.with_name("javac"), "-d", scratch, WORKLOADS / "Routes.java", WORKLOADS / "Virtual.java")
    cases = {"Java, virtual threads": [java, "-cp", scratch, "Virtual", 1e6],
             "Java, 1,500 interpreted frames": [java, "-Xint", "-cp", scratch, "Routes", "deep", 1e6],
             "Python with gevent": ["/usr/bin/python3", WORKLOADS / "contexts.py", "with_gevent", 1e6],
             "Python with -X perf": [BUILD / "runtimes/python3.14/bin/python3", "-X", "perf", WORKLOADS / "routes.py",
                                     "pure", 1e6]}
    for title, command in cases.items():
        with watched(scratch, command) as (tool, process):
            yield from measure(title, options, tool, process.pid)
        Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


def web_server(program, flags, scratch, port):
    """Its command and its environment."""
    if program.name == "dotnet":
        folder = scratch / str(port)
        folder.mkdir()
        return [*compile_csharp(program, WEB / "Shop.cs", folder, "Microsoft.AspNetCore.App"), port], {}
    if program.name == "php":
        settings = "-d", "opcache.enable_cli=1", "-d", "include_path=/usr/share/php", *flags
        return [program, *settings, "-q", "-S", f"127.0.0.1:{port}", WEB / "shop.php"], {}
    script = {"node": "shop.js", "ruby": "shop.rb", "perl": "shop.pl"}[program.name]
    return [program, *flags, WEB / script, port], {"NODE_PATH": "/usr/share/nodejs"}


@contextmanager
def under_load(port):
    await_port(port)
    with Group() as clients:
        clients.start("wrk", "-t1", "-c8", "-d1h", f"http://127.0.0.1:{port}/cart/7")
        yield


def servers():
    """Debian's libraries for Ruby and PHP have parts that are compiled for its own versions."""
    others = [("php", program_of("php"), PHP_JIT)]
    return [each for each in installed() if each[0] not in ("ruby3.4", "php8.5")] + others


def web_frameworks(options, scratch):
    for name, program, flags in servers():
        port = free_port()
        command, variables = web_server(program, flags, scratch, port)
        with watched(scratch, command, env=os.environ | variables) as (tool, process), \
                under_load(port):
            assert b"item 199" in urlopen(f"http://127.0.0.1:{port}/cart/7").read()
            yield from measure(title_of(name, flags), options, tool, process.pid)


def private_bytes(pid):
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def all_runtimes(options, scratch):
    """The web frameworks at once, under a profd with its default settings."""
    with Group() as group, ExitStack() as stack:
        tool = stack.enter_context(Profd(scratch, "--cgroup", group.path))
        for _, program, flags in servers():
            port = free_port()
            command, variables = web_server(program, flags, scratch, port)
            group.start(*command, cwd=scratch, env=os.environ | variables)
            stack.enter_context(under_load(port))
        time.sleep(options.seconds)
        share, parts, status = measure_cost(options, group, tool)
        helpers = sum(map(private_bytes, (tool.path / "cgroup.procs").read_text().split()))
    yield f"The default sources with {len(servers())} servers at once", share, "1%"
    yield "  of which", parts, ""
    yield "  memory", f"{status['cost']['memory_bytes'] / 1e6:.1f} MB", "50 MB"
    yield "  without BPF's maps, and with its helpers", f"{helpers / 1e6:.1f} MB", ""
