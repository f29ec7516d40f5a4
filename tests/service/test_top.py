"""profctl top, in a pipe and on a terminal."""
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pytest

from harness import BUILD, needs_root, run

pytestmark = needs_root


def test_in_a_pipe_it_prints_each_process_with_its_share_and_functions(start_daemon, shell, named):
    daemon = start_daemon("--pid", shell.pid, "--window", "500ms")
    pid = shell.run(f"{named('hot')} 30 >/dev/null & echo $!; sleep 1.6")
    tables = daemon.ctl("top", "--since", "1s", "--count", 2, "--interval", "100ms").stdout
    assert len(re.findall("CPU% +SAMPLES +PID +USER +COMM +HOTTEST FUNCTIONS", tables)) == 2
    shares = re.findall(rf"([\d.]+) +\d+ +{pid} +root +hot +(?:9\d|100)% hot", tables)
    assert len(shares) == 2 and all(30 < float(share) < 105 for share in shares), tables
    assert "\x1b" not in tables


def test_on_a_terminal_it_redraws_fits_the_screen_and_restores_it(daemon, shell, named):
    shell.run(f"{named('hot')} 30 >/dev/null &")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 12, 60, 0, 0))
    settings = termios.tcgetattr(theirs)
    process = subprocess.Popen([BUILD / "profctl", *daemon.target, "top", "--interval", "100ms"], stdin=theirs,
                               stdout=theirs, stderr=theirs, env={"TERM": "xterm"}, start_new_session=True,
                               preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    shown = ""

    def read_until(condition):
        nonlocal shown
        while not condition():
            assert select.select([ours], [], [], 20)[0], shown
            shown += os.read(ours, 65536).decode()
    read_until(lambda: shown.count("% hot") >= 3)
    os.write(ours, b"q")
    read_until(lambda: shown.endswith("\x1b[?1049l"))
    assert process.wait(20) == 0 and termios.tcgetattr(theirs) == settings
    rows = re.findall(r"\x1b\[(\d+)H\x1b\[K([^\x1b]*)", shown)
    assert max(int(row) for row, _ in rows) == 12 and max(len(text) for _, text in rows) == 60


@pytest.mark.parametrize("flags, message", [(["--interval", "2"], "--interval: '2'.*unit"),
                                            (["--count", "0"], "--count: '0'.*from 1")])
def test_bad_usage(flags, message):
    assert re.search(message, run(BUILD / "profctl", "top", *flags, status=2).stderr)
