"""Requests as bytes, and what profd answers to them, in a form that can be kept."""
import json
import socket
import subprocess
import tempfile
from contextlib import contextmanager

from google.protobuf.json_format import MessageToDict

from peer import Peer, frame


@contextmanager
def private_peer(build, store, messages):
    """A connection to a profd that only answers."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen([build / "profd", "--private-fd", str(theirs.fileno()), "--db", store],
                                   pass_fds=[theirs.fileno()])
    with Peer(ours, messages) as peer:
        yield peer
    assert process.wait(60) == 0


def exchange(peer, request, file=None):
    """Sends the text `file` as a descriptor. Sentences are left out of the answer, since their wording is free."""
    with tempfile.TemporaryFile("w+") as attached:
        attached.write(file or "")
        attached.seek(0)
        socket.send_fds(peer, [frame(request)], [attached.fileno()] if file else [])
    answer, data = {}, b""
    while not {"done", "failure"} & set(answer):
        more, response = peer.answer()
        data += more
        answer.update(MessageToDict(response, preserving_proto_field_name=True))
    for part, sentences in (("done", "summary"), ("done", "notes"), ("failure", "message")):
        answer.get(part, {}).pop(sentences, None)
    try:
        return {**answer, "json": json.loads(data, object_hook=lambda fields: {
            key: value for key, value in fields.items() if key not in ("notes", "exporter")})}
    except ValueError:
        return {**answer, "lines": data.decode().splitlines()}


def describe_fields(messages):
    """All that decides how the messages are encoded."""
    def describe(message):
        yield from (f"{field.full_name} = {field.number}, type {field.type}, label {field.label}"
                    for field in message.fields)
        yield from (f"{enum.full_name}.{value.name} = {value.number}"
                    for enum in message.enum_types for value in enum.values)
        for nested in message.nested_types:
            yield from describe(nested)
    return [line for message in messages.DESCRIPTOR.message_types_by_name.values() for line in describe(message)]
