"""profd beside the OpenTelemetry Collector's receiver, and beside Pyroscope's own client and Push service."""
import collections
import json
import socket
import subprocess
import time

import pytest

from harness import BUILD, free_port, needs_root, run, wait_until
from known import RANGE, T
from segments import WEIGHT
from dashboards.test_push import catch_up
from web import CPU, stacks_in_levels

PEER = BUILD / "interop/peer"


class Peer:
    def __init__(self, protocol, log):
        self.protocol, self.log, self.port = protocol, log, free_port()
        self.starts = 0

    def __enter__(self):
        with self.log.open("a") as file:
            self.process = subprocess.Popen([PEER, self.protocol, f"127.0.0.1:{self.port}"], stdout=file)
        self.starts += 1
        wait_until(lambda: self.log.read_text().splitlines().count("ready") == self.starts)

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait() == 0

    def profiles(self):
        return [json.loads(line) for line in self.log.read_text().splitlines() if line != "ready"]


@needs_root
@pytest.mark.parametrize("protocol, service, host", [("otlp", "service.name", "host.name"),
                                                     ("pyroscope", "service_name", "host")])
def test_the_receiver_has_the_stores_stacks_across_an_outage_and_sigkills(start_daemon, shell, compile_workload, waits,
                                                                          scratch, protocol, service, host):
    peer = Peer(protocol, scratch / "received")
    work = f"{compile_workload('split.c')} 1 & {waits} timer 50 1; wait"

    def start():
        return start_daemon("--pid", shell.pid, "--window", "400ms", "--push", f"http://127.0.0.1:{peer.port}",
                            "--push-protocol", protocol, "--push-interval", "300ms")
    with peer:
        daemon = start()
        shell.run(work)
        shell.start(work)
        time.sleep(0.5)
        daemon.query()
        daemon.kill()
        daemon = start()
        shell.finish()
    shell.run(work)
    wait_until(lambda: any("cannot push" in problem for problem in daemon.status()["problems"]))
    daemon.kill()
    daemon = start()
    shell.run(work)
    with peer:
        time.sleep(1)
        status = catch_up(daemon)
    assert (status["refused_requests"], status["rejected_profiles"], status["expired_windows"]) == (0, 0, 0)

    # A request that was under way at a SIGKILL comes again, the same as before.
    profiles = {}
    for profile in peer.profiles():
        assert profiles.setdefault(profile["id"], profile) == profile and profile["labels"][host] == \
            socket.gethostname()
    for kind in ("cpu", "wakeups", "wakers", "timers"):
        values = collections.Counter()
        for profile in profiles.values():
            for stack in profile["stacks"] if profile["type"] == kind else ():
                values[profile["labels"][service], tuple(stack["frames"])] += stack["value"]
        assert values == daemon.query(kind, "--by", "service_name").values() != {}


@pytest.mark.parametrize("encoding", ["proto", "json"])
def test_pyroscopes_own_client_reads_the_data_source(known, serve, encoding):
    site = serve(known)
    span = {"start": T * 1000, "end": (T + 60) * 1000}
    of_cpu = {"profileTypeID": CPU, "labelSelector": '{service_name=~".+",}', **span}
    stacks = {tuple(frames): count * WEIGHT for frames, count in known.query(*RANGE).stacks}

    def call(method, token=site.token, status=0, **request):
        result = run(PEER, encoding, site.root, token, method, json.dumps(request), status=status)
        return result.stderr if status else json.loads(result.stdout)
    assert call("ProfileTypes", start=1000, end=4000) == {}
    assert call("ProfileTypes", **span)["profileTypes"] == [{
        "ID": CPU, "name": "process_cpu", "sampleType": "cpu", "sampleUnit": "nanoseconds", "periodType": "cpu",
        "periodUnit": "nanoseconds"}]
    assert "unit" in call("LabelNames", **span, matchers=["{}"])["names"]
    assert call("LabelValues", **span, name="comm", matchers=['{unit="web.service"}'])["names"] == ["nginx"]
    assert len(call("Series", **span, labelNames=["service_name", "__profile_type__"])["labelsSet"]) == 2
    assert call("GetProfileStats")["newestProfileTime"] == str(span["end"])

    [series] = call("SelectSeries", **of_cpu, step=20, groupBy=["comm"], limit=1)["series"]
    assert series == {"labels": [{"name": "comm", "value": "nginx"}], "points": [
        {"value": 40 * WEIGHT, "timestamp": str((T + 20) * 1000)}, {"value": 10 * WEIGHT,
                                                                    "timestamp": str(span["end"])}]}
    assert stacks_in_levels(call("SelectMergeStacktraces", **of_cpu)["flamegraph"]) == stacks
    assert "other" in call("SelectMergeStacktraces", **of_cpu, maxNodes=2)["flamegraph"]["names"]
    assert call("SelectMergeStacktraces", **of_cpu, format="PROFILE_FORMAT_PPROF")["pprof"]["profile"] == \
        call("SelectMergeProfile", **of_cpu)
    walked = call("SelectMergeProfile", **of_cpu, stackTraceSelector={"callSite": [{"name": "main"}, {"name": "walk"}]})
    assert [sample["value"] for sample in walked["sample"]] == [[str(15 * WEIGHT)]]
    both = call("Diff", left={**of_cpu, "labelSelector": '{comm="nginx"}'}, right=of_cpu)["flamegraph"]
    assert (int(both["leftTicks"]), stacks_in_levels(both, 1, 2)) == (50 * WEIGHT, stacks)

    assert "unauthenticated: the token" in call("ProfileTypes", token="wrong", status=1)
    assert "invalid_argument: max_nodes" in call("SelectMergeStacktraces", **of_cpu, maxNodes=-1, status=1)
    assert "unimplemented" in call("SelectMergeSpanProfile", status=1)
