"""Debug files that come after the samples name them: added by hand, installed, or from a debuginfod server."""
import http.server
import re
import secrets
import shutil
import subprocess
import threading

import pytest

from harness import (NOBODY, SAMPLED, SANITIZED, WORKLOADS, Store, as_user, free_port, needs_root, run, second_try,
                     wait_until)
from segments import USER, Segment

pytestmark = needs_root
PATH = ("main", "outer", "inner")


class Build:
    """A stripped program and its debug file."""

    def __init__(self, directory, linked, splitter="objcopy"):
        self.linked, self.program, self.debug = linked, directory / "stripped", directory / "apart.debug"
        if splitter == "objcopy":
            run("objcopy", "--only-keep-debug", linked, self.debug)
            run("objcopy", "--strip-all", linked, self.program)
        else:
            run("eu-strip", "-f", self.debug, "-o", self.program, linked)
            run("objcopy", "--remove-section=.gnu_debuglink", self.program)
        self.id = re.search(r"Build ID: (\w+)", run("readelf", "-n", linked).stdout)[1]


@pytest.fixture
def build(scratch, named):
    return Build(scratch, named("inner", "-g"))


def named_share(client, *arguments):
    return client.query(*arguments).share(*PATH)


@pytest.mark.parametrize("flags, splitter", [([], "objcopy"), (["-no-pie"], "objcopy"), (["-fuse-ld=lld"], "objcopy"),
                                             (["-Wl,-z,noseparate-code"], "objcopy"), ([], "eu-strip")], ids=str)
def test_an_added_file_names_a_recording_whose_program_is_gone(store, scratch, named, flags, splitter):
    build = Build(scratch, named("inner", "-g", f"-Wl,--build-id=0x{secrets.token_hex(20)}", *flags), splitter)
    before = store.record(build.program, 0.2)
    assert before.count("inner") == 0
    build.program.unlink()
    said = store.ctl("symbols", "add", build.debug).stderr
    assert f"build {build.id}" in said and "with lines" in said
    after = store.query(store.selector)
    assert after.share(*PATH) > 0.9 and (after.samples, after.total) == (before.samples, before.total)
    line = next(number for number, text in enumerate((WORKLOADS / "named.c").read_text().splitlines(), 1)
                if text.startswith("CALLER(outer"))
    assert store.query(store.selector, "--lines").share(f"outer named.c:{line}") > 0.9


def test_a_single_file_store_and_an_unstripped_binary_under_the_sanitizers(scratch, build):
    store = Store(scratch / "one.db", SANITIZED)
    store.record(build.program, 0.2)
    store.ctl("symbols", "add", build.linked, build.linked)
    assert named_share(store) > 0.9


@second_try(SAMPLED)
def test_the_history_gets_names_for_past_and_later_samples(daemon, shell, build):
    shell.run(f"{build.program} 0.3")
    assert named_share(daemon) == 0
    daemon.ctl("symbols", "add", build.debug)
    shell.run(f"{build.program} 0.3")
    assert daemon.query().whole(*PATH) == pytest.approx(0.6 * 499, rel=0.1)


def test_bad_files_are_refused_with_their_causes_and_the_others_are_added(plain, scratch, build, named):
    plain.record(build.program, 0.1)
    (scratch / "text").write_text("no ELF\n")
    (scratch / "cut").write_bytes(build.debug.read_bytes()[:3000])
    said = plain.ctl("symbols", "add", scratch / "text", build.program, named("inner", "-Wl,--build-id=none"), scratch,
                     scratch / "absent", scratch / "cut", build.debug, status=1).stderr.splitlines()
    causes = ["ELF header is unreadable", "is stripped", "no build id", "not a regular file", "No such file", "cut off",
              "added"]
    assert len(said) == len(causes) and all(cause in line for cause, line in zip(causes, said)), said
    assert named_share(plain, plain.selector) > 0.8
    assert "symbols add" in plain.ctl("symbols", status=2).stderr


def test_the_debug_file_of_other_code_with_the_same_id_is_not_used(plain, scratch, compile_workload, named):
    same = "-Wl,--build-id=0x0123456789abcdef"
    plain.record(Build(scratch, named("inner", same)).program, 0.2)
    plain.ctl("symbols", "add", compile_workload("frames.c", same, "-O0"))
    profile = plain.query(plain.selector)
    assert profile.count("main") == 0 and any("does not fit" in note for note in profile.data["notes"]), profile


def test_a_stub_that_starts_where_a_stored_function_does_proves_no_fit(scratch, compile_workload):
    other = compile_workload("frames.c", "-Wl,--build-id=0x0123456789abcdef", "-O0")
    stub = int(re.search(r"<getpgrp@plt> \(File Offset: (\w+)\):", run("objdump", "-dF", other).stdout)[1], 16)
    with Segment(scratch / "one.db") as segment:
        segment.location = lambda _: segment.add_location(segment.file(USER, "/bin/app"), stub + 4, 2 * 4)
        segment.window(10, 11, ({"comm": "app"}, {("unnamed",): 3}))
        segment.db.execute("UPDATE file SET build_id = ?", (segment.add("string", "0123456789abcdef"),))
    store = Store(scratch / "one.db")
    store.ctl("symbols", "add", other)
    profile = store.query()
    assert profile.count(f"app+{stub:#x}") == 3 and any("does not fit" in note for note in profile.data["notes"])


def test_only_root_may_add(daemon, build, public_build):
    daemon.socket.chmod(0o666)
    result = run(public_build / "profctl", *daemon.target, "symbols", "add", build.debug, status=1,
                 **as_user(NOBODY, 0))
    assert "only root" in result.stderr


def test_a_debug_package_that_is_installed_later(start_daemon, shell, build, scratch):
    daemon = start_daemon("--pid", shell.pid, build=SANITIZED)
    shell.run(f"{build.program} 0.3")
    assert named_share(daemon) == 0
    place = scratch / "debug/.build-id" / build.id[:2]
    place.mkdir(parents=True)
    shutil.move(build.debug, place / f"{build.id[2:]}.debug")
    assert named_share(daemon) > 0.9
    daemon.stop()
    shutil.rmtree(place)
    assert named_share(Store(daemon.store)) > 0.9


def test_the_real_debuginfod(start_daemon, shell, build, scratch):
    """It can only listen on every address, so it and the daemon get a network of their own."""
    (scratch / "served").mkdir()
    shutil.move(build.debug, scratch / "served")
    script = 'busybox ip link set lo up && exec debuginfod -v -p 8002 -d :memory: -F "$0"'
    with open(scratch / "log", "w") as log, \
            subprocess.Popen(["unshare", "--net", "sh", "-c", script, scratch / "served"], stderr=log,
                             env={"PATH": "/usr/bin:/bin", "HOME": scratch}) as server:
        try:
            inside = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
            wait_until(lambda: "started http server" in (scratch / "log").read_text())
            wait_until(lambda: run(*inside, "busybox", "wget", "-qO/dev/null",
                                   f"http://127.0.0.1:8002/buildid/{build.id}/debuginfo", status=None).returncode == 0)
            daemon = start_daemon("--pid", shell.pid, "--debuginfod", "http://127.0.0.1:8002/", prefix=inside,
                                  notices=scratch / "notices")
            shell.run(f"{build.program} 0.3")
            assert named_share(daemon) > 0.9
        finally:
            server.kill()


@pytest.fixture
def server():
    """Answers each path with what `files` has for it: bytes, or a status."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            answer = served.files.get(self.path, 404)
            self.send_response(200 if isinstance(answer, bytes) else answer)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else b"no")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.asked, served.url = {}, [], f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_servers_are_asked_in_turn_once_and_only_for_a_query(start_daemon, shell, build, server):
    server.files[f"/second/buildid/{build.id}/debuginfo"] = build.debug.read_bytes()
    daemon = start_daemon("--pid", shell.pid, "--debuginfod", f"{server.url}/first {server.url}/second",
                          build=SANITIZED)
    shell.run(f"{build.program} 0.3")
    assert server.asked == []
    assert named_share(daemon) > 0.9 and named_share(daemon) > 0.9
    assert len(server.asked) == len(set(server.asked)) and f"/first/buildid/{build.id}/debuginfo" in server.asked


@pytest.mark.parametrize("fault, cause", [("other", "of another build"), ("garbage", "ELF header"), ("500", "500"),
                                          ("closed", "debuginfod: ")])
def test_a_servers_fault_costs_only_the_names(start_daemon, shell, build, server, named, fault, cause):
    answer = {"other": named("other", "-g").read_bytes(), "garbage": b"<html>"}.get(fault, 500)
    server.files[f"/buildid/{build.id}/debuginfo"] = answer
    url = f"http://user:secret@127.0.0.1:{free_port()}" if fault == "closed" else server.url
    daemon = start_daemon("--pid", shell.pid, "--debuginfod", url)
    shell.run(f"{build.program} 0.3")
    profile = daemon.query()
    assert profile.samples > 100 and profile.count("outer") == 0
    problems = " ".join(daemon.status()["problems"])
    assert cause in problems and "secret" not in problems + daemon.log()
