"""A client of the gateway, and a receiver for it to push to. Both stay on the loopback address."""
import gzip
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
QUERIER = "/querier.v1.QuerierService/"


class Site:
    def __init__(self, address, context=None):
        parts = urlsplit(address)
        assert parts.hostname == "127.0.0.1", address
        self.address, self.port, self.context = address, parts.port, context
        self.root = f"{parts.scheme}://{parts.netloc}"
        self.token = parse_qs(parts.query).get("token", [""])[0]

    def send(self, path, body=None, headers=(), method=None, **fields):
        """A header of None is left out."""
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.context) if self.context \
            else http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)
        headers = {"Authorization": f"Bearer {self.token}" if self.token else None, **dict(headers)}
        query = urlencode({name.replace("_", "-"): value for name, value in fields.items()})
        connection.request(method or ("GET" if body is None else "POST"), path + "?" * bool(query) + query, body,
                           {name: value for name, value in headers.items() if value is not None})
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, path, status=200, **fields):
        response = self.send(path, **fields)
        assert response.status == status, response.body
        return json.loads(response.body) if response.headers["Content-Type"] == "application/json" else response.body

    def call(self, method, status=200, **request):
        return self.get(method if method.startswith("/") else QUERIER + method, status, body=json.dumps(request),
                        headers={"Content-Type": "application/json"})


def stacks_in_levels(graph, side=0, sides=1):
    """Finds each node's parent by its span alone, as Grafana does."""
    stride, stacks, above = 3 * sides + 1, {}, [(0, float("inf"), ())]
    for level in graph["levels"]:
        values = [int(value) for value in (level["values"] if isinstance(level, dict) else level)]
        nodes, end = [], 0
        for at in range(0, len(values), stride):
            gap, total, own = values[at + 3 * side:at + 3 * side + 3]
            start, end = end + gap, end + gap + total
            assert gap >= 0
            if total:
                [path] = [path for first, last, path in above if first <= start and end <= last]
                nodes.append((start + own, end, (*path, graph["names"][values[at + stride - 1]])))
                stacks[nodes[-1][2]] = own
        above = nodes
    assert graph["names"][0] == "total"
    return {path[1:]: own for path, own in stacks.items() if own}


class Receiver(ThreadingHTTPServer):
    """`answer` gets a request's plain body, and gives the status, the body and the headers. It keeps those with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply, headers = self.server.answer(body)
            self.server.heads.append((self.path, self.headers))
            if status == 200:
                self.server.bodies.append(body)
            self.send_response(status)
            for name, value in {"Content-Length": len(reply), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    def __init__(self, context=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.heads, self.bodies = [], []
        self.accept_all()
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(context)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def accept_all(self):
        self.reply_with(200)

    def reply_with(self, status, body=b"", **headers):
        self.answer = lambda _: (status, body, headers)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
