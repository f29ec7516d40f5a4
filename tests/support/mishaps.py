"""Injecting faults with fakes/mishaps.c, and reading what is left of a store without profd."""
import os
import shutil
import sqlite3
import tempfile
from collections import namedtuple
from contextlib import closing
from pathlib import Path

from harness import ROOT, run

CLOSED, OPEN, ROLLUP, THINNED = range(4)
FOREVER = 10**9

Row = namedtuple("Row", "start end kind samples serial recording rollup id level segment")

SAMPLES = "SELECT coalesce(sum(samples), 0) FROM chunk WHERE id >= w.id << 20 AND id < (w.id + 1) << 20"
# A roll-up has these from its last window alone.
LEVELS = "SELECT series.id FROM series JOIN string ON string.id = type WHERE text = 'resident'"


class Mishaps:
    def __init__(self, directory):
        self.library, self.file = directory / "mishaps.so", directory / "mishaps"
        run("gcc", "-O1", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/fakes/mishaps.c", "-o", self.library)

    def variables(self, program, kind, first, count):
        return {"LD_PRELOAD": str(self.library), "MISHAP": f"{program} {kind} {first} {count} {self.file}"}

    def switch(self, is_on):
        self.file.write_text("") if is_on else self.file.unlink(missing_ok=True)

    def environment(self, program, kind="kill", first=0, count=0):
        """Switched on from the start. Without a count, nothing fails."""
        self.switch(True)
        return {**os.environ, **self.variables(program, kind, first, count)}

    @property
    def has_struck(self):
        return "failed" in self.file.read_text()

    @property
    def calls(self):
        """Of a program that has exited."""
        return int(self.file.read_text().split("calls ")[-1])


def sound_rows(store):
    """The windows and roll-ups of segments that must all be whole. Opening one repairs it, so this opens copies."""
    rows = []
    with tempfile.TemporaryDirectory(dir="/dev/shm") as copies:
        for path in store.glob("*.db*"):
            shutil.copy(path, copies)
        for path in sorted(Path(copies).glob("*.db")):
            with closing(sqlite3.connect(path)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], path.name
                if db.execute("PRAGMA user_version").fetchone() != (0,):
                    rows += [Row(*row, path.name) for row in db.execute(
                        f"SELECT start_ns, end_ns, kind, ({SAMPLES} AND series NOT IN ({LEVELS})), serial, recording,"
                        f" rollup, id, ({SAMPLES} AND series IN ({LEVELS})) FROM time_window w ORDER BY id")]
    for rollup in (row for row in rows if row.kind == ROLLUP):
        members = [row for row in rows if (row.segment, row.rollup) == (rollup.segment, rollup.id)]
        assert rollup.samples == sum(row.samples for row in members), rollup
        assert rollup.level == [0, *(row.level for row in members if row.level)][-1], rollup
    return sorted(row for row in rows if row.kind != ROLLUP)
