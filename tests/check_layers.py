"""Checks that includes follow the layers in docs/architecture.md, and that the root process stays free of parsers."""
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


def main() -> int:
    faults: list[str] = []
    for top in ("bpf", "schema", "daemon", "client"):
        for path in sorted(found.relative_to(ROOT) for found in (ROOT / top).rglob("*.[ch]")):
            faults += faults_in(path, path.parts[1] if top == "daemon" else top)
    print("\n".join(faults) or "The includes follow the layers.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
