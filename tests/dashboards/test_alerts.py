"""The alert rules, as promtool evaluates them. Each has a host for which it fires, and others for which it must not."""
import pytest
import yaml

from harness import BUILD, ROOT, run

RULES = ROOT / "packaging/grafana/alerts.yaml"
FLAT, RISING = "0x60", "0+60x60"  # a value for each minute
WEB = 'service_name="web"'


def pushes(failed, accepted):
    return {'profd_push_requests_total{result="failed"}': failed,
            'profd_push_requests_total{result="accepted"}': accepted}


def push_losses(refused=FLAT, expired=FLAT, rejected=FLAT):
    return {'profd_push_samples_total{result="refused"}': refused,
            'profd_push_samples_total{result="accepted"}': RISING,
            "profd_push_expired_windows_total{}": expired, "profd_push_rejected_profiles_total{}": rejected}


def losses(a_minute):
    return {'profd_samples_total{source="cpu"}': "0+1000x60",
            'profd_lost_samples_total{source="cpu",reason="ring_full"}': f"0+{a_minute}x60",
            'profd_lost_samples_total{source="cpu",reason="no_memory"}': f"0+{a_minute}x60"}


def headroom(values):
    return {f"profd_memory_headroom_bytes{{{WEB}}}": values, f"profd_memory_limit_bytes{{{WEB}}}": "100x60"}


def waits(reason, values):
    return {f'profd_wait_reason_seconds_total{{{WEB},reason="{reason}"}}': values}


def exits(result, values):
    return {f'profd_process_exits_total{{{WEB},result="{result}"}}': values}


# The hosts for which it fires after an hour, and those for which it does not.
CASES = {
    "ProfdDown": ([{"up{}": "1x50 0x9"}], [{"up{}": "1x57 0x2"}]),
    "ProfdHasProblems": ([{"profd_problems{}": "1x60"}], [{"profd_problems{}": "0x49 1x10"}]),
    "ProfdLosesSamples": ([losses(6)], [losses(4)]),
    "ProfdCannotPush": ([pushes(RISING, FLAT)], [pushes(RISING, RISING), pushes(FLAT, FLAT)]),
    "ProfdPushLostData": ([push_losses(**{kind: "0x55 1x4"}) for kind in ("refused", "expired", "rejected")],
                          [push_losses(), push_losses(expired="0x9 1x50")]),
    "ServiceKilledForMemory": ([exits("oom", "0x55 1x4")], [exits("oom", "1x60"), exits("failure", RISING)]),
    "ServiceNearMemoryLimit": ([headroom("4x60")], [headroom("6x60"), headroom("50x55 1x4")]),
    "ServiceThrottled": ([waits("throttled", "0+20x60")], [waits("throttled", "0+10x60"), waits("idle", RISING)]),
}


@pytest.mark.parametrize("alert", [rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"]
                                   for rule in group["rules"]])
def test_an_alert_fires_for_the_right_hosts(alert, tmp_path):
    troubled, calm = CASES[alert]
    series = [{"series": name.replace("{", f'{{job="profd",instance="{host}",'), "values": values}
              for host, metrics in enumerate(troubled + calm) for name, values in metrics.items()]
    check = {"expr": f'count by (instance) (ALERTS{{alertname="{alert}",alertstate="firing"}})', "eval_time": "60m",
             "exp_samples": [{"labels": f'{{instance="{host}"}}', "value": 1} for host in range(len(troubled))]}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    run(BUILD / "prometheus/usr/bin/promtool", "test", "rules", tmp_path / "test.yaml")
