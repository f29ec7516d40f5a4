"""The socket as docs/protocol.md describes it, from a client that shares no code with profctl."""
import json
import os
import random
import socket
import sys
from contextlib import contextmanager, suppress

import pytest

from harness import NOBODY, ROOT, SANITIZED, Client, Store, as_user, needs_root, run, wait_until
from peer import Peer, frame

pytestmark = needs_root


@pytest.fixture(scope="module")
def pb(messages):
    return messages("profd")


@pytest.fixture
def daemon(start_daemon, shell):
    return start_daemon("--pid", shell.pid, build=SANITIZED)


@pytest.fixture
def connect(daemon, pb):
    return lambda: Peer(daemon.socket, pb)


def test_the_example_client_in_the_manual(daemon, shell, named, pb):
    example = (ROOT / "docs/protocol.md").read_text().split("```python\n")[1].split("```")[0]
    shell.run(f"{named('inner')} 0.2")
    result = run(sys.executable, "-B", "-c", example.replace("/run/profd/profd.sock", str(daemon.socket)),
                 cwd=os.path.dirname(pb.__file__))
    assert ";main;outer;inner " in result.stdout and "samples:" in result.stdout


def test_requests_sent_together_and_bytewise_are_answered_in_order(connect, pb):
    requests = frame(pb.Request(status={"format": "json"})) + frame(pb.Request(query={"format": "nope"})) + \
        frame(pb.Request(query={"format": "json"}))
    peer = connect()
    for byte in requests:
        peer.send(bytes([byte]))
    peer.shutdown(socket.SHUT_WR)
    assert json.loads(peer.answer()[0])["collecting"]
    assert peer.answer()[1].failure.code == pb.Failure.INVALID
    data, last = peer.answer()
    assert json.loads(data)["samples"] == last.done.quality.samples and len(last.done.quality.gaps) == 1
    assert peer.recv(1) == b""


def test_a_recording_with_a_cgroup_descriptor(connect, pb, cgroup, shell, named, daemon):
    peer, directory = connect(), os.open(cgroup, os.O_RDONLY)
    socket.send_fds(peer, [frame(pb.Request(record={"name": "x"}))], [directory])
    os.close(directory)
    assert peer.receive().started.recording == "x"
    shell.run(f"(echo $BASHPID >{cgroup}/cgroup.procs; exec {named('inner')} 0.2)")
    peer.sendall(frame(pb.Request(stop={})))
    assert peer.receive().HasField("done")
    assert daemon.query('{recording="x"}').share("inner") > 0.9

    socket.send_fds(peer, [frame(pb.Request(record={}))], [0])
    assert "not a cgroup" in peer.receive().failure.message


@pytest.mark.parametrize("sent, message", [
    (b"GET / HTTP/1.1\r\n\r\n", "over the limit of 65536"), (frame(b"\xff\xff\xff"), "not a profd.Request"),
    (frame(b""), "no command"), (frame(b"\xfa\x01\x00"), "no command"), (frame(b"abcdef")[:7], "inside a frame"),
    (frame(b"\x22\x00"), "either pids and cgroups, or all")])
def test_a_malformed_request_is_explained_and_harms_nothing(connect, pb, daemon, sent, message):
    peer = connect()
    peer.sendall(sent)
    peer.shutdown(socket.SHUT_WR)
    failure = peer.receive().failure
    assert failure.code == pb.Failure.INVALID and message in failure.message
    assert daemon.status()["collecting"]


def test_damaged_requests_and_vanishing_clients(connect, pb, daemon):
    generator = random.Random(1)
    selection = {"selector": '{a=~"b.*"}', "since_ns": 5, "until_ns": 2**62}
    valid = pb.Request(query={"selection": selection, "by": ["comm"], "focus": "x", "limit": 3}).SerializeToString()
    for round_number in range(150):
        damaged = bytearray(valid)
        damaged[generator.randrange(1, len(valid))] = generator.randrange(256)
        with connect() as peer:
            peer.sendall(frame(bytes(damaged)))
            if round_number % 3:
                assert "died" not in peer.answer()[1].failure.message
    assert daemon.status()["collecting"]


def test_clients_that_never_read_hold_nothing_up_and_too_many_are_refused(connect, pb, daemon, shell, named):
    stuck = connect()
    stuck.sendall(frame(pb.Request(query={"format": "html"})) * 40)
    idle = [connect() for _ in range(271)]
    assert connect().receive().failure.code == pb.Failure.BUSY
    for peer in idle:
        peer.close()
    shell.run(f"{named('inner')} 0.3")
    wait_until(lambda: daemon.ctl("status", status=None).returncode == 0)
    assert daemon.query().whole("inner") == pytest.approx(0.3 * 499, rel=0.1)


def test_the_group_may_only_read_and_others_nothing(daemon, public_build):
    client, details = Client(public_build, *daemon.target), daemon.socket.stat()
    assert (details.st_uid, details.st_mode & 0o777) == (0, 0o660)
    for member in (as_user(NOBODY, details.st_gid), as_user(NOBODY, groups=[details.st_gid])):
        client.ctl("query", **member)
        for command in (["record", "--", "echo", "ran"], ["delete", "x"]):
            result = client.ctl(*command, status=1, **member)
            assert "only root may" in result.stderr and result.stdout == ""

    for mode in (0o660, 0o666):
        daemon.socket.chmod(mode)
        assert "join the group profd" in client.ctl("status", status=1, **as_user(NOBODY)).stderr


@contextmanager
def acting_as(uid, gid):
    groups = os.getgroups()
    os.setgroups([])
    os.setegid(gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def test_every_kind_of_request_is_either_for_the_group_or_for_root(daemon, pb, scratch):
    """A new kind has to be added here."""
    reading = {"status": {}, "doctor": {}, "query": {}, "list": {"what": "types"}, "report": {"kind": "wakeups"},
               "counters": {}, "timeline": {"selection": {"selector": '{recording="old"}'}}, "spans": {}, "cut": {},
               "diff": {"query": {}, "baseline": {"selector": '{recording="old"}'}}, "web": {}, "outbox": b"", "ps": {},
               "explain": {}, "export": {}, "overview": {},
               "series": {"query": {}, "step_ns": 10**9}}
    writing = {"record": {"pids": [os.getpid()]}, "import": {}, "add_symbols": {}, "remove": {"name": "old"}}
    assert {*reading, *writing, "stop"} == {field.name for field in pb.Request.DESCRIPTOR.fields}
    daemon.ctl("import", "--name", "old", "-", input="main;work 7\n")
    (scratch / "input").write_text("main;other 1\n")
    daemon.socket.chmod(0o666)

    def outcome(kind, fields, gid):
        with acting_as(NOBODY, gid):
            peer = Peer(daemon.socket, pb)
        with peer, open(scratch / "input") as file:
            with suppress(BrokenPipeError):
                socket.send_fds(peer, [frame(pb.Request(**{kind: fields}))], [file.fileno()] * (kind in writing))
            return peer.receive().failure.code

    for kind, fields in {**reading, **writing}.items():
        assert outcome(kind, fields, NOBODY) == pb.Failure.DENIED, kind
        assert (outcome(kind, fields, daemon.socket.stat().st_gid) == pb.Failure.DENIED) == (kind in writing), kind
    assert daemon.ctl("list", "values", "recording").stdout == "old\n" and not (daemon.store / "symbols").exists()


def test_neither_the_group_nor_others_get_at_the_store_without_the_service(daemon, public_build):
    daemon.query()
    for gid in (NOBODY, daemon.socket.stat().st_gid):
        for path in (daemon.store, *daemon.store.glob("*.db")):
            for command in (["query"], ["status"], ["import", "-"], ["delete", "x"]):
                result = Store(path, public_build).ctl(*command, input="main 1\n", status=1, **as_user(NOBODY, gid))
                assert "Permission denied" in result.stderr and result.stdout == ""
