"""Checks that includes follow the layers in docs/architecture.md, and that they form no circle."""
import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each layer may also use whatever these may.
USES: dict[str, list[str]] = {
    "bpf": [],
    "schema": [],
    "base": [],
    "model": ["base"],
    "binary": ["model", "bpf"],
    "decode": ["model", "bpf"],
    "jobs": ["base"],
    "process": ["decode", "jobs"],
    "source": ["process"],
    "import": ["decode", "binary", "schema"],
    "store": ["model", "schema"],
    "query": ["store"],
    "export": ["model", "schema"],
    "server": ["source", "store", "export"],
    "worker": ["import", "query", "export", "jobs"],
    "gateway": ["query", "export", "jobs"],
    "client": ["schema", "base"],
}


def allowed(layer: str) -> set[str]:
    return {layer}.union(*(allowed(used) for used in USES[layer]))


def layer_of(include: str) -> str:
    if include.endswith(".pb-c.h"):
        return "schema"
    return "bpf" if include.endswith(".skel.h") else include.split("/")[0]


def faults_in(path: Path, layer: str) -> list[str]:
    if layer not in USES:
        return [f"{path}: the folder {layer} is in no layer"]
    return [
        f"{path}:{number}: {layer} may not include {include}"
        for number, line in enumerate((ROOT / path).read_text().splitlines(), 1)
        for include in re.findall(r'^#\s*include "([^"]+)"', line)
        if layer_of(include) not in allowed(layer)
    ]


def module_of(path: str) -> str:
    """A source file and its header are one module."""
    return path.removeprefix("daemon/").rsplit(".", 1)[0]


def circles_among(paths: list[Path]) -> list[str]:
    uses: dict[str, set[str]] = {}
    for path in paths:
        includes = re.findall(r'^#\s*include "([^"]+)"', (ROOT / path).read_text(), re.MULTILINE)
        module = module_of(str(path))
        uses.setdefault(module, set()).update({module_of(include) for include in includes} - {module})

    circles: list[str] = []
    while True:
        try:
            graphlib.TopologicalSorter({module: sorted(used) for module, used in uses.items()}).prepare()
            return circles
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            circles.append("these include each other in a circle: " + " -> ".join(circle))
            uses[circle[0]].remove(circle[1])


def main() -> int:
    paths = [found.relative_to(ROOT) for top in ("bpf", "schema", "daemon", "client")
             for found in sorted((ROOT / top).rglob("*.[ch]"))]
    faults = circles_among(paths)
    for path in paths:
        faults += faults_in(path, path.parts[1] if path.parts[0] == "daemon" else path.parts[0])
    print("\n".join(faults) or "The includes follow the layers, and form no circle.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
