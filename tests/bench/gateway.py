"""What a host sends when it pushes, and how the page copes with a large profile."""
import random
import statistics
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE

from explaining import large_day
from rig import BUILD, CPUS, MB, ROOT, Group, Profd, compile_again_and_again, redis, spread

sys.path.append(str(ROOT / "tests/support"))

PUSH_INTERVAL_SECONDS = 30


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def push_cost(options, scratch):
    """Three daemons with the default settings watch the same work: redis, and gcc on every CPU."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as server, Group() as work:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ("--cgroup", work.path, "--cpu-budget", "off", "--push", f"http://127.0.0.1:{server.server_port}")
        with Profd(scratch, *flags) as pyroscope, Profd(scratch, *flags, "--push-protocol", "otlp") as otlp, \
                Profd(scratch, *flags, "--push-select", "cpu") as only_cpu, redis(scratch, work, work):
            compile_again_and_again(work)
            daemons = {"Pyroscope": pyroscope, "OTLP": otlp, "Pyroscope, only cpu": only_cpu}
            time.sleep(PUSH_INTERVAL_SECONDS + 10)
            before = {name: daemon.status() for name, daemon in daemons.items()}
            time.sleep(options.rounds * PUSH_INTERVAL_SECONDS)
            after = {name: daemon.status() for name, daemon in daemons.items()}
        server.shutdown()
    for name, last in after.items():
        first = before[name]
        sent = {key: last["push"][key] - first["push"][key] for key in ("bytes", "requests", "windows")}
        seconds = sent["windows"] * last["window_ns"] / 1e9
        own_ns = sum(last["cost"][key] - first["cost"][key] for key in ("worker_cpu_ns", "gateway_cpu_ns"))
        yield (f"Pushed to {name}", f"{sent['bytes'] / seconds:,.0f} bytes a second; "
               f"{60 * sent['requests'] / seconds:.1f} requests a minute", "")
        yield ("  workers and gateway", f"{100 * own_ns / 1e9 / seconds / CPUS:.3f}% of the machine; gateway "
               f"{last['cost']['gateway_bytes'] / MB:.1f} MB", "")


PAGE_SCRIPT = """
const view = document.getElementById('graph'), canvas = view.querySelector('canvas');
const box = canvas.getBoundingClientRect(), search = document.getElementById('search');
const mouse = (type, x, row) => canvas.dispatchEvent(
    new MouseEvent(type, {clientX: box.left + x * box.width, clientY: box.top + 20 * row + 10}));
const acts = {
    pointing: (i) => mouse('mousemove', i / 21, 3),
    'zooming in and out': (i) => mouse('click', i / 21, i % 2 ? 0 : 2),
    searching: (i) => (search.value = `f${i}`, search.dispatchEvent(new Event('input'))),
};
return Object.entries(acts).map(([name, act]) => [name, [...Array(20).keys()].map((i) => {
    const began = performance.now();
    act(i);
    view.offsetWidth;
    return performance.now() - began;
})]);
"""


def page_speed(options, scratch):
    from browser import Chromium
    from segments import Segment
    draw = random.Random(1)
    with Segment(scratch / "wide.db") as segment:
        segment.window(1798200000, 1798200010, ({"service_name": "app"}, {
            ("main", *(f"f{draw.randrange(3 + depth ** 3)}" for depth in range(14))): 1 + draw.randrange(20)
            for _ in range(6000)}))
    with Group() as group, Chromium(scratch) as browser:
        web = group.start(BUILD / "profctl", "--db", scratch / "wide.db", "web", stdout=PIPE, text=True)
        address = web.stdout.readline().strip() + "#view=flame"
        began = time.monotonic()
        browser.visit(address)
        yield "The page with 50,000 frames: loading", f"{1000 * (time.monotonic() - began):.0f} ms", ""
        assert "narrow frames" in browser["quality"].text
        for name, times in browser.execute_script(PAGE_SCRIPT):
            yield f"  {name}", f"{statistics.median(times):.1f} ms (up to {max(times):.1f})", ""


def first_screen(options, scratch):
    """The times are the page's own, from the start of its loading."""
    from browser import Chromium
    store = large_day(options, scratch)
    with Group() as group, Chromium(scratch) as browser:
        web = group.start(BUILD / "profctl", "--db", store, "web", stdout=PIPE, text=True)
        address = web.stdout.readline().strip()
        for measure, choice in (("The first screen with 64 CPUs and 300 services", ""), ("  of a day", "#range=1d")):
            drawn, explained = [], []
            for _ in range(options.rounds + 2):
                browser.visit(address + choice)
                drawn.append(int(browser["panes"].get_attribute("data-drawn")))
                explained.append(browser.execute_script(
                    "return performance.getEntriesByType('resource')"
                    ".find(({name}) => /explain/.test(name)).responseEnd"))
            yield measure, spread(drawn, 0, " ms"), "1,000 ms"
            yield "    with its findings", spread(explained, 0, " ms"), ""
