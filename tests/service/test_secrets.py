"""Passwords and profiles reach no other user: not through the config, the process list, or a file that was planted."""
import os
import signal
import stat
from pathlib import Path

import pytest

from harness import NOBODY, ROOT, Store, needs_root, run, wait_until
from web import Receiver


@pytest.fixture
def recorded(plain):
    plain.load_text("main;work 7\n")
    return plain


@pytest.fixture
def shared(scratch):
    """A directory like /tmp."""
    (scratch / "shared").mkdir()
    (scratch / "shared").chmod(0o1777)
    return scratch / "shared"


def without_sudo(**more):
    return {**{name: value for name, value in os.environ.items() if name != "SUDO_UID"}, **more}


def plant(path):
    os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    return path


def test_the_installed_config_is_closed_to_other_users_also_in_an_upgrade(tmp_path):
    config = tmp_path / "etc/profd/profd.conf"
    run("make", "-C", ROOT, "install", f"DESTDIR={tmp_path}")
    assert stat.S_IMODE(config.stat().st_mode) == 0o600
    for upgrade in (["make", "-C", ROOT, "install", f"DESTDIR={tmp_path}"],
                    ["env", f"DPKG_ROOT={tmp_path}", "sh", ROOT / "packaging/debian/postinst", "configure", "0.1.0"]):
        config.chmod(0o644)
        run(*upgrade)
        assert not config.stat().st_mode & stat.S_IRWXO


@needs_root
def test_passwords_in_flags_are_used_and_leave_the_process_list(start_daemon, shell, named):
    with Receiver() as receiver:
        url = receiver.url.replace("://", "://user:hunter2@")
        daemon = start_daemon("--pid", shell.pid, "--window", "200ms", "--push-interval", "200ms", "--push", url,
                              "--Push_Header=X-Key: hunter2", "--debuginfod", url)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.status()["reloads"]["applied"])
        shell.run(f"{named('inner')} 0.1")
        wait_until(lambda: receiver.bodies)
        assert receiver.heads[-1][1]["X-Key"] == "hunter2"
        for pid in (daemon.process.pid, daemon.status()["gateway"]["pid"]):
            assert b"hunter2" not in Path(f"/proc/{pid}/cmdline").read_bytes()
        assert "hunter2" not in daemon.log() + daemon.ctl("status").stdout
        daemon.stop()


@needs_root
def test_roots_answer_does_not_go_to_the_user_who_made_its_file_first(recorded, shared):
    target = shared / "out.folded"
    target.touch()
    plant(target).chmod(0o666)
    with target.open() as held:
        recorded.ctl("query", recorded.selector, "-o", target, env=without_sudo())
        assert held.read() == ""
    assert (target.stat().st_uid, stat.S_IMODE(target.stat().st_mode)) == (0, 0o600)
    assert target.read_text() == "main;work 7\n"


@needs_root
def test_under_sudo_a_users_own_file_stays_theirs(recorded, shared):
    target = shared / "out.folded"
    target.touch()
    plant(target).chmod(0o640)
    recorded.ctl("query", recorded.selector, "-o", target, env=without_sudo(SUDO_UID=str(NOBODY)))
    assert (target.stat().st_uid, stat.S_IMODE(target.stat().st_mode)) == (NOBODY, 0o640)


@needs_root
@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_another_users_link_or_pipe_is_refused(recorded, shared, scratch, kind):
    target, victim = shared / "out.folded", scratch / "victim"
    victim.write_text("precious")
    target.symlink_to(victim) if kind == "link" else os.mkfifo(target)
    result = recorded.ctl("query", recorded.selector, "-o", plant(target), env=without_sudo(), status=1, timeout=20)
    assert "of another user" in result.stderr and victim.read_text() == "precious"


def test_ones_own_link_is_followed_and_inherited_descriptors_are_written_in_place(recorded, scratch):
    (scratch / "real.folded").touch()
    (scratch / "link.folded").symlink_to("real.folded")
    recorded.ctl("query", recorded.selector, "-o", scratch / "link.folded")
    assert (scratch / "link.folded").is_symlink() and (scratch / "real.folded").read_text() == "main;work 7\n"
    for path in ("/dev/stdout", "/dev/fd/1"):
        assert recorded.ctl("query", recorded.selector, "--format", "folded", "-o", path).stdout == "main;work 7\n"


@needs_root
@pytest.mark.parametrize("command", [["import", "-"], ["record", "--", "true"]], ids=["import", "record"])
def test_root_records_nothing_into_a_file_that_another_user_made_first(shared, command):
    (shared / "one.db").touch()
    result = Store(plant(shared / "one.db")).ctl(*command, input="main;work 7\n", env=without_sudo(), status=1)
    assert "belongs to another user" in result.stderr and (shared / "one.db").read_bytes() == b""
