"""A store whose contents are known."""
from segments import Segment

T = 1798168320  # 2026-12-25 03:12:00 UTC
RANGE = ["--since", T, "--until", T + 60]
WEB = {"service_name": "web", "comm": "nginx", "unit": "web.service", "thread": "worker-1"}
DB = {"service_name": "db", "comm": "postgres", "thread": "main"}
HOSTILE = ['</script><img src=x onerror="document.title=1">', "=HYPERLINK(1)", "a;b", 'q"uo,te', "\x1b[2Jesc\nline"]


def write_known(path):
    """Two segments with 100 samples in all, a gap of 20 s between them, and a recording."""
    path.mkdir()
    with Segment(path / "history-2026-12-25-1.db") as segment:
        segment.window(T, T + 10, (WEB, {("main", "serve", "parse#10"): 20, ("main", "serve", "parse#11"): 10}),
                       (DB, {("main", "walk", "walk", "walk"): 15,
                             ("[truncated]", 0x1a25): 4, ("[truncated]", 0x1a77): 1}))
        segment.window(T + 10, T + 20, (WEB, {("main", "serve", "write", "vfs_write_[k]"): 10}), lost=7)
    with Segment(path / "history-2026-12-25-2.db") as segment:
        segment.window(T + 40, T + 60, (DB, {("main", "hash#3<<lookup#9"): 25, ("[exec]", "load_[k]"): 5}),
                       (WEB, {("main", "serve", "parse#10"): 10}))
    with Segment(path / "recording-odd.db") as segment:
        segment.window(T, T + 5, ({"recording": "odd", "comm": HOSTILE[0]}, {("main", name): 1 for name in HOSTILE}),
                       recording=segment.recording("odd"))
    return path
