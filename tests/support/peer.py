"""A client of the socket that shares no code with profctl."""
import socket
import struct


def frame(payload):
    payload = payload if isinstance(payload, bytes) else payload.SerializeToString()
    return struct.pack(">I", len(payload)) + payload


class Peer(socket.socket):
    def __init__(self, where, messages):
        """At a path, or in place of a socket that is connected."""
        is_connected = isinstance(where, socket.socket)
        super().__init__(socket.AF_UNIX, fileno=where.detach() if is_connected else None)
        self.messages = messages
        if not is_connected:
            self.connect(str(where))
        self.settimeout(120)

    def receive_bytes(self):
        (size,) = struct.unpack(">I", self.exactly(4))
        return self.exactly(size)

    def receive(self):
        return self.messages.Response.FromString(self.receive_bytes())

    def exactly(self, size):
        data = b""
        while len(data) < size:
            data += (more := self.recv(size - len(data)))
            assert more, "the daemon closed the connection"
        return data

    def answer(self):
        data = b""
        while (response := self.receive()).WhichOneof("part") == "data":
            data += response.data
        return data, response
