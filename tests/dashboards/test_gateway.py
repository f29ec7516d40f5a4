"""The gateway of a running profd: Prometheus, pprof, its settings, its confinement and its restarts."""
import concurrent.futures
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from harness import (BUILD, NOBODY, ROOT, SANITIZED, Client, as_user, free_port, make_certificate, needs_root, run,
                     wait_until)
from web import Site

pytestmark = needs_root
PROMETHEUS = BUILD / "prometheus/usr/bin"
GRAFANA = ROOT / "packaging/grafana"
TOKEN = "s3same+/="


@pytest.fixture
def start(start_daemon, shell, scratch):
    def started(*flags, has_token=True, context=None, **options):
        (scratch / "token").write_bytes(f"\ufeff{TOKEN} \r\n".encode())
        guard = ["--http-token-file", scratch / "token"] if has_token else ["--http-auth", "off"]
        daemon = start_daemon("--pid", shell.pid, "--window", "1s", "--http", "127.0.0.1:0", *guard, *flags, **options)
        return daemon, Site(daemon.ctl("web").stdout.strip(), context)
    return started


def metrics(site):
    text = site.get("/metrics").decode()
    pairs = re.findall(r'^(profd_\w+(?:\{.*\})?) (\S+)(?: \d+)?$', text, re.M)
    assert len(dict(pairs)) == len(pairs) == sum(not line.startswith("#") for line in text.splitlines())
    return {name: float(value) for name, value in pairs}


def test_metrics_add_up_to_the_queries_and_promtool_accepts_them(start, shell, named, waits, scratch):
    daemon, site = start(build=SANITIZED)
    odd = scratch / 'q"uo\\te'
    odd.symlink_to(named("alpha"))
    shell.run(f"'{odd}' 0.3")
    blockings = int(shell.run(f"{waits} timer 100 1"))  # fewer than 100 if it was held up
    time.sleep(2)
    found = metrics(site)
    assert found[r'profd_cpu_seconds_total{service_name="q\"uo\\te"}'] == \
        pytest.approx(daemon.query('{service_name=~"q.*"}').seconds, abs=1e-9)
    ticks = daemon.query('wakeups{service_name="waits",cause="timer"}')
    assert found['profd_wakeups_total{service_name="waits",cause="timer"}'] == ticks.total
    assert ticks.is_exactly(blockings) and blockings > 50
    assert 0.8 < found['profd_wait_seconds_total{service_name="waits",state="blocked"}'] < 2.5
    assert found['profd_wait_reason_seconds_total{service_name="waits",reason="idle"}'] == \
        pytest.approx(daemon.query('offcpu{service_name="waits",reason="idle"}').seconds, abs=1e-9) != 0
    assert 0 <= found['profd_cpu_idle_ratio{cpu="0"}'] <= 1 and found["profd_problems"] == 0
    checked = run(PROMETHEUS / "promtool", "check", "metrics", input=site.get("/metrics").decode())
    assert checked.stdout + checked.stderr == ""


def test_services_past_the_bound_are_summed_as_other(start, shell, scratch):
    daemon, site = start()
    shell.run(f"for i in $(seq 300); do ln -s /bin/sleep {scratch}/s$i; {scratch}/s$i 0.002; done")
    time.sleep(2)
    timers = {name: value for name, value in metrics(site).items() if 'cause="timer"' in name}
    assert len(timers) == 257 and any('"other"' in name for name in timers)
    assert sum(timers.values()) == daemon.query('wakeups{cause="timer"}').total


def test_a_real_prometheus_scrapes_it_and_answers_the_dashboards_queries(start, shell, named, scratch):
    daemon, site = start()
    config = yaml.safe_load((GRAFANA / "prometheus.yaml").read_text())
    config["scrape_configs"][0].update(scrape_interval="700ms", authorization={"credentials": TOKEN},
                                       static_configs=[{"targets": [f"127.0.0.1:{site.port}"]}])
    (scratch / "prometheus.yml").write_text(yaml.safe_dump(config))
    server = Site(f"http://127.0.0.1:{free_port()}")
    shell.start(f"{named('alpha')} 100")

    def ask(expression):
        for name, value in {"instance": f"127.0.0.1:{site.port}", "service": ".+", "__rate_interval": "4s"}.items():
            expression = expression.replace("$" + name, value)
        return server.get("/api/v1/query", query=expression)["data"]["result"]
    with subprocess.Popen([PROMETHEUS / "prometheus", f"--config.file={scratch}/prometheus.yml",
                           f"--storage.tsdb.path={scratch}/tsdb", f"--web.listen-address=127.0.0.1:{server.port}"],
                          stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready to receive" in line for line in process.stderr)
            wait_until(lambda: ask("count_over_time(up[1m]) > 5"), 40)
            panels = json.loads((GRAFANA / "dashboard.json").read_text())["panels"]
            answers = {panel["title"]: [ask(target["expr"]) for target in panel["targets"] if "expr" in target]
                       for panel in panels}
            assert ask("min_over_time(up[1m])")[0]["value"][1] == "1"
        finally:
            process.kill()
    used = {row["metric"]["service_name"]: float(row["value"][1]) for row in answers.pop("CPUs in use")[0]}
    assert 0.5 < used["alpha"] < 1.1
    unmeasured = {"Power"} if Path("/proc/pressure").exists() else {"Power", "The machine's pressure"}
    assert {title for title, results in answers.items() if not all(results)} == unmeasured


def test_the_dashboards_profile_panels_get_data(start, shell, named):
    _, site = start()
    shell.run(f"{named('alpha')} 0.2")
    dashboard = json.loads((GRAFANA / "dashboard.json").read_text())
    sources = yaml.safe_load((GRAFANA / "datasource.yaml").read_text())["datasources"]
    variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}
    [target] = next(panel for panel in dashboard["panels"] if panel["type"] == "flamegraph")["targets"]
    assert [variables[name]["query"] for name in ("profiles", "metrics")] == [source["type"] for source in sources]
    graph = site.call("SelectMergeStacktraces", profileTypeID=variables["type"]["current"]["value"], start=1,
                      labelSelector=target["labelSelector"].replace("$service", variables["service"]["allValue"]),
                      end=int(time.time() * 1000) + 1000)
    assert "alpha" in graph["flamegraph"]["names"]


def test_real_pprof_fetches_just_the_seconds_that_it_asks_for(start, shell, named, scratch):
    _, site = start("--window", "10s")
    shell.run(f"{named('earlier')} 0.3")
    shell.start(f"{named('alpha')} 100")
    address = f"http://anyone:{TOKEN.replace('/', '%2F')}@127.0.0.1:{site.port}/debug/pprof/profile"
    top = run("/usr/bin/go", "tool", "pprof", "-top", "-unit=ms", "-seconds", 2, address,
              env={"HOME": str(scratch)}).stdout
    assert " alpha" in top and "earlier" not in top
    seconds, total_ms = map(float, re.search(r"Duration: ([\d.]+)s, Total samples = ([\d.]+)ms", top).groups())
    assert 1.95 < seconds < 2.3 and 0.5 < total_ms / 1000 / seconds < 1.05
    assert "from 1 to 600" in run("/usr/bin/go", "tool", "pprof", "-top", "-seconds", 601, address, status=None,
                                  env={"HOME": str(scratch)}).stderr


def test_queries_past_the_limit_are_refused_at_once_and_metrics_still_answer(start):
    _, site = start(build=SANITIZED)
    with concurrent.futures.ThreadPoolExecutor(40) as pool:
        asked = [pool.submit(site.send, "/debug/pprof/profile", seconds=3) for _ in range(36)]
        wait_until(lambda: sum(future.done() for future in asked) >= 4, 2.5)
        assert site.call("GetProfileStats", 429)["code"] == "resource_exhausted" and metrics(site)
    assert sorted(future.result().status for future in asked) == [200] * 32 + [429] * 4
    assert {future.result().headers["Content-Type"] for future in asked if future.result().status == 200} == \
        {"application/octet-stream"}


def test_without_a_token_a_foreign_host_is_refused(start):
    _, site = start("--http-host", "127.0.0.1", "--http-host", "profd.example", has_token=False)
    statuses = {host: site.send("/api/v1/status", headers={"Host": host}).status for host in (
        f"localhost:{site.port}", "PROFD.example", "evil.example", "localhost.evil.example", "192.0.2.1", "")}
    assert list(statuses.values()) == [200, 200, 403, 403, 403, 403]


def test_https(start, scratch):
    certificate, key = make_certificate(scratch, "server")
    _, site = start("--http-cert", certificate, "--http-key", key,
                    context=ssl.create_default_context(cafile=certificate))
    assert site.root.startswith("https://") and site.get("/api/v1/status")["gateway"]["restarts"] == 0


def test_the_gateway_is_confined_holds_the_only_port_and_is_started_again(start):
    daemon, site = start()
    pid = daemon.status()["gateway"]["pid"]
    for thread in Path(f"/proc/{pid}/task").iterdir():
        state = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        assert "0" not in state["Uid"].split() and (int(state["CapPrm"], 16), int(state["Seccomp"])) == (0, 2)
    assert not re.search("curl|microhttpd|ssl|tls", Path(f"/proc/{daemon.process.pid}/maps").read_text())
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: any("died of SIGKILL" in problem for problem in daemon.status()["problems"]) or
               daemon.status()["gateway"]["restarts"])
    wait_until(lambda: run("bash", "-c", f": </dev/tcp/127.0.0.1/{site.port}", status=None).returncode == 0)
    assert metrics(site)["profd_gateway_restarts_total"] == 1
    pid = daemon.status()["gateway"]["pid"]
    daemon.kill()
    wait_until(lambda: not Path(f"/proc/{pid}/fd/3").exists())


def test_a_member_of_the_group_gets_a_page_of_its_own_and_not_the_token(start, serve, public_build):
    daemon, _ = start()
    own = serve(Client(public_build, *daemon.target), **as_user(NOBODY, daemon.socket.stat().st_gid))
    assert own.token != TOKEN and own.get("/api/v1/status")["pid"] == daemon.process.pid


def test_a_setting_that_cannot_work_stops_profd_with_its_fix(start, scratch, shell):
    _, site = start()
    (scratch / "empty").write_text("\n")
    certificate, _ = make_certificate(scratch, "one")
    _, other_key = make_certificate(scratch, "two")
    waived = ["--http", "127.0.0.1:0", "--http-auth", "off"]
    push = ["--push", site.root]
    for flags, status, message in [
        (["--http", "127.0.0.1:0"], 2, "http needs a token"),
        (["--http", "4040"], 2, "no address with a port"),
        (["--http", "127.0.0.1:0", "--http-token-file", scratch / "empty"], 1, "has to hold one line"),
        (["--http", f"127.0.0.1:{site.port}", "--http-auth", "off"], 1, "Address already in use"),
        ([*waived, "--http-cert", certificate], 2, "go together"),
        ([*waived, "--http-cert", certificate, "--http-key", other_key], 1, "is the key of http-cert"),
        (["--push", "pyroscope:4040"], 2, "has to start with http://"),
        (["--push", "http://127.0.0.1:99999"], 1, "no URL"),
        ([*push, "--push-label", "comm=x"], 2, "sets the label 'comm' itself"),
        ([*push, "--push-label", "host.name=x"], 2, "sets the label 'host.name' itself"),
        ([*push, "--push-header", "no colon"], 2, "no header"),
        ([*push, "--push-select", "cpu{"], 1, "push-select: bad selector"),
        ([*push, "--push-select", "wall"], 1, "no source has the type"),
        ([*push, "--push-by", "hots"], 1, "no label 'hots'"),
    ]:
        assert message in run(BUILD / "profd", "--config", "/dev/null", "--db", scratch / "other", "--socket",
                              scratch / "other.sock", "--pid", shell.pid, *flags, status=status).stderr


def test_check_finds_the_push_settings_that_would_stop_profd_and_sends_nothing():
    with socket.create_server(("127.0.0.1", 0)) as receiver:
        check = BUILD / "profd", "--check", "--config", "/dev/null", "--push", \
            f"http://127.0.0.1:{receiver.getsockname()[1]}"
        for flags, message in [(["--push-select", "wall"], "no source has the type"),
                               (["--push-select", "cpu{"], "bad selector"),
                               (["--push-by", "hots"], "no label 'hots'"),
                               (["--push", "http://127.0.0.1:99999"], "no URL")]:
            assert message in run(*check, *flags, status=2).stderr
        assert run(*check, "--push-select", 'cpu{comm=~"a.*"}', "--push-header-file", "/missing").stderr == ""
        receiver.setblocking(False)
        with pytest.raises(BlockingIOError):
            receiver.accept()
