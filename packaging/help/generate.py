"""generate.py PROGRAMS OUT [NAME=VALUE...]: writes the man pages and the completions of the programs in a directory.

In a template, @NAME@ stands for its VALUE.
"""
import os
import re
import sys
import time
from pathlib import Path

from man import escape, man_parts
from programs import read_program
from shells import bash_parts, fish_rules, zsh

HERE = Path(__file__).parent


def fill(template: str, **parts: str) -> str:
    return re.sub(r"@([A-Z]+)@", lambda found: parts[found[1]], (HERE / template).read_text())


def main(programs: str, out: str, *assignments: str) -> None:
    paths = {name: escape(value) for name, _, value in (word.partition("=") for word in assignments)}
    date = time.strftime("%Y-%m-%d", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    Path(out).mkdir(parents=True, exist_ok=True)
    for name, page in {"profd": "profd.8", "profctl": "profctl.1"}.items():
        program = read_program(os.path.join(programs, name))
        files = {page: fill(f"{page}.in", VERSION=program.version, DATE=date, **paths, **man_parts(program)),
                 f"{name}.bash": fill("completion.bash.in", NAME=name, **bash_parts(program)),
                 f"_{name}": "\n".join(zsh(program)) + "\n",
                 f"{name}.fish": fill(f"{name}.fish.in", RULES="\n".join(fish_rules(program)))}
        for file, text in files.items():
            Path(out, file).write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
